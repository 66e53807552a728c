"""The twins, for jax.jit, of the functions in bench/models.R. Loops are jax's own."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln


def eight_schools(p: Array, y: Array, sigma: Array) -> Array:
    tau, eta = jnp.exp(p[1]), p[2:]
    z = (y - p[0] - tau * eta) / sigma
    squares = (z**2).sum() + (eta**2).sum() + (p[0] / 5) ** 2
    return 0.5 * squares + jnp.log1p((tau / 5) ** 2) - p[1]


def negative_binomial(p: Array, x: Array, y: Array) -> Array:
    eta, size = x @ p[:-1], jnp.exp(p[-1])
    total = jnp.log(size + jnp.exp(eta))
    counts = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return -(counts + size * (p[-1] - total) + y * (eta - total)).sum()


def kalman(p: Array, y: Array) -> Array:
    noise, drift = jnp.exp(p)

    def observe(state: tuple, value: Array) -> tuple:
        level, variance, total = state
        error, spread = value - level, variance + noise
        gain = variance / spread
        total += 0.5 * (jnp.log(spread) + error**2 / spread)
        return (level + gain * error, variance * (1 - gain) + drift, total), None

    return jax.lax.scan(observe, (0.0, 10.0, 0.0), y)[0][2]


def compiled_model(model: Callable, p: Array, **data: Array) -> Callable:
    @jax.jit
    def both(p: Array) -> Array:
        value, gradient = jax.value_and_grad(model)(p, **data)
        return jnp.concatenate([value[None], gradient])

    return lambda: both(p).block_until_ready()


def compiled_network(x: Array, y: Array, *weights: Array) -> Callable:
    def loss_of(params: list[Array], x: Array, y: Array) -> Array:
        first, second, first_bias, second_bias = params
        scores = jax.nn.relu(x @ first.T + first_bias) @ second.T + second_bias
        if jnp.issubdtype(y.dtype, jnp.floating):
            return ((scores - y) ** 2).mean()
        return -jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], 1).mean()

    def adam(state: tuple, x: Array, y: Array) -> tuple:
        params, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(params, x, y)
        count += 1
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads)]
        squares = [0.999 * s + 0.001 * g * g for s, g in zip(squares, grads)]
        rate, scale = 1e-3 / (1 - 0.9**count), 1 / jnp.sqrt(1 - 0.999**count)
        moves = [rate * m / (jnp.sqrt(s) * scale + 1e-8) for m, s in zip(means, squares)]
        return ([p - move for p, move in zip(params, moves)], means, squares, count), loss

    params = [*map(jnp.copy, weights), *(jnp.zeros(len(w), w.dtype) for w in weights)]
    means, squares = ([jnp.zeros_like(p) for p in params] for _ in range(2))
    state = (params, means, squares, jnp.zeros((), x.dtype))
    compiled = jax.jit(adam, donate_argnums=0)

    def step() -> Array:
        nonlocal state
        state, loss = compiled(state, x, y)
        return loss.block_until_ready()

    return step


def heat(x: Array, steps: int) -> Array:
    def step(_: int, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1]))

    return jax.lax.fori_loop(0, steps, step, x)


def compiled_heat(x: Array, steps: int) -> Callable:
    solver = jax.jit(lambda x: heat(x, steps))
    return lambda: solver(x).block_until_ready()


def ten_operations(x: jax.Array, y: jax.Array) -> Callable:
    compiled = jax.jit(lambda x, y: (jnp.tanh(x * y + 1) - jnp.exp(-abs(x))) / (y * y + 2))
    return lambda: compiled(x, y).block_until_ready()
