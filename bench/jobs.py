"""The twins, for PyTorch and NumPy, of the functions in bench/*.R."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F


def minibatches[Array: (torch.Tensor, np.ndarray)](x: Array, i: Array) -> Callable:
    batches = list(i)

    def step() -> Array:
        for rows in batches:
            batch = x.index_select(0, rows) if isinstance(x, torch.Tensor) else x.take(rows, 0)
        return batch

    return step


def transforms[Array: (torch.Tensor, np.ndarray)](x: Array, y: Array, dims: int) -> Callable:
    z, library = x + 1j * y, torch.fft if isinstance(x, torch.Tensor) else np.fft
    return lambda: library.fft(z) if dims == 1 else library.fft2(z)


def case_gradients(x: torch.Tensor, y: torch.Tensor, *weights: torch.Tensor) -> Callable:
    def loss_of(weights: tuple, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(F.linear(F.linear(x[None], weights[0]).relu(), weights[1]), y[None])

    gradients = torch.func.vmap(torch.func.grad(loss_of), in_dims=(None, 0, 0))
    return lambda: gradients(weights, x, y)[1]


def network(x: torch.Tensor, y: torch.Tensor, *weights: torch.Tensor) -> Callable:
    first, second = (weight.requires_grad_() for weight in weights)
    biases = [torch.zeros(len(weight), requires_grad=True) for weight in weights]
    optimizer = torch.optim.Adam([first, second, *biases])
    loss_of = F.mse_loss if y.is_floating_point() else F.cross_entropy

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(F.linear(F.linear(x, first, biases[0]).relu(), second, biases[1]), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def likelihood(x: torch.Tensor, y: torch.Tensor, b: torch.Tensor) -> Callable:
    b.requires_grad_()

    def step() -> torch.Tensor:
        value = F.binary_cross_entropy_with_logits(x @ b, y, reduction="sum")
        return torch.cat([value.detach()[None], *torch.autograd.grad(value, b)])

    return step


def k_means_torch(x: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    for _ in range(10):
        labels = torch.cdist(x, centres).argmin(1)
        totals = torch.zeros_like(centres).index_add_(0, labels, x)
        centres = totals / torch.bincount(labels, minlength=len(centres))[:, None]
    return centres


def k_means_numpy(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    for _ in range(10):
        labels = ((centres**2).sum(1) - 2 * (x @ centres.T)).argmin(1)
        centres = np.stack([x[labels == k].mean(0) for k in range(len(centres))])
    return centres


def heat[Array: (torch.Tensor, np.ndarray)](u: Array, steps: int = 50) -> Array:
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


# PyTorch runs these as they are.
compiled_network = network


def compiled_heat(x: torch.Tensor, steps: int) -> Callable:
    return lambda: heat(x.clone(), steps)


def ten_operations[Array: (torch.Tensor, np.ndarray)](x: Array, y: Array) -> Callable:
    own = torch if isinstance(x, torch.Tensor) else np
    return lambda: (own.tanh(x * y + 1) - own.exp(-abs(x))) / (y * y + 2)
