"""Evaluates one PyTorch expression per line for tools/record_pytorch.R, and answers in R code."""

import sys
import warnings
from typing import Any

import torch

# Functions whose one result is a position.
GIVE_POSITIONS = {"argmax", "argmin", "argsort", "nonzero", "searchsorted", "bucketize"}
GIVE_POSITIONS |= {"tril_indices", "triu_indices"}
HOMES = (torch, torch.Tensor, torch.nn.functional, torch.special, torch.linalg)
# Names that an older or internal function has too.
CHOSEN_HOMES = dict.fromkeys(["solve", "qr", "svd", "lstsq", "cholesky", "slogdet"], torch.linalg)
CHOSEN_HOMES["binary_cross_entropy_with_logits"] = torch.nn.functional
CHOSEN_HOMES |= dict.fromkeys(["eig", "lu_solve", "cond", "matrix_rank"], torch.linalg)
CHOSEN_HOMES |= {name: torch.fft for name in dir(torch.fft) if "fft" in name}
CHOSEN_HOMES |= dict.fromkeys(["kl_div", "threshold"], torch.nn.functional)
CHOSEN_HOMES |= {
    name: torch.nn.functional
    for name in dir(torch.nn.functional)
    if "pool" in name or name in ("batch_norm", "group_norm")
}
PARTS = {"Re": torch.real, "Im": torch.imag, "Mod": abs, "Arg": torch.angle, "Conj": torch.conj}


def from_one(value: Any) -> Any:
    if isinstance(value, list):
        return [from_one(item) for item in value]
    if isinstance(value, torch.Tensor):
        return value - 1 if value.dtype != torch.bool else value
    return value - 1 if value is not None and value > 0 else value


def text(value: str) -> Any:
    dtype = getattr(torch, value, None)
    return dtype if isinstance(dtype, torch.dtype) else value


def to_one(name: str, result: Any) -> Any:
    if hasattr(result, "n_fields"):
        fields = {field: getattr(result, field) for field in type(result).__match_args__}
        return {key: value + 1 if key == "indices" else value for key, value in fields.items()}
    if name not in GIVE_POSITIONS:
        return result
    return [part + 1 for part in result] if isinstance(result, tuple) else result + 1


def function(name: str, /, *values: Any, **named: Any) -> Any:
    home = CHOSEN_HOMES.get(name) or next(home for home in HOMES if hasattr(home, name))
    return to_one(name, getattr(home, name)(*values, **named))


def method(name: str, tensor: torch.Tensor, /, *values: Any, **named: Any) -> Any:
    return to_one(name, getattr(tensor, name)(*values, **named))


def grad(compute: Any, x: torch.Tensor) -> torch.Tensor:
    x.requires_grad_()
    y = compute()
    counts = torch.arange(y.numel()).double().reshape(y.shape)
    seed = ((1j * counts).exp() if y.is_complex() else counts.cos()).to(y.dtype)
    return torch.autograd.grad(y, x, seed)[0]


def train(make_optimizer: Any, x: torch.Tensor, labels: torch.Tensor, *starts: Any) -> Any:
    parameters = first, bias, second = [start.double().requires_grad_() for start in starts]
    optimizer = make_optimizer(parameters)
    for _ in range(20):
        optimizer.zero_grad()
        hidden = torch.nn.functional.linear(x, first, bias).tanh()
        torch.nn.functional.cross_entropy(hidden @ second, labels - 1).backward()
        optimizer.step()
    return parameters


def minimise(start: torch.Tensor, steps: int, **settings: Any) -> Any:
    p = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([p], **settings)
    losses = []

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        loss = (10 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2).sum().log1p()
        loss.backward()
        losses.append(loss.detach())
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return [p.float(), torch.stack(losses).float()]


def scheduled(make_schedules: Any, metrics: Any = (None,) * 14) -> torch.Tensor:
    groups = [{"params": torch.ones(1), "lr": lr} for lr in (0.5, 0.02)]
    optimizer = torch.optim.SGD(groups)
    schedules = make_schedules(optimizer, torch.optim.lr_scheduler)
    rates = []
    for metric in metrics:
        rates += [group["lr"] for group in optimizer.param_groups]
        for schedule in schedules:
            schedule.step(metric)
    return torch.tensor(rates, dtype=torch.float64)


def cycled(kind: str, make_schedule: Any) -> torch.Tensor:
    optimizer = getattr(torch.optim, kind)([{"params": torch.ones(1)} for _ in range(2)])
    schedule = make_schedule(optimizer, torch.optim.lr_scheduler)
    values = []
    for n in range(15):
        if n > 0:
            schedule.step()
        for group in optimizer.param_groups:
            values += [group["lr"], *(group.get("betas") or [group["momentum"]])]
    return torch.tensor(values, dtype=torch.float64)


def described(make: Any, starts: list[Any], value: torch.Tensor, names: str) -> list[Any]:
    results = []
    for name in names.split():
        parameters = [start.double().requires_grad_() for start in starts]
        result = getattr(make(torch.distributions, *parameters), name)
        if callable(result):
            result = result() if name == "entropy" else result(value.double())
        slopes = torch.autograd.grad(result.sin().sum(), parameters, materialize_grads=True)
        results.append([result, *slopes])
    return results


def r_numbers(x: torch.Tensor) -> str:
    values = x.detach().resolve_neg().double().numpy().ravel(order="F")
    numbers = ", ".join(float(value).hex() for value in values)
    return f"c({numbers})".replace("inf", "Inf").replace("nan", "NaN")


def r_code(result: Any) -> str:
    if isinstance(result, dict):
        return f"list({', '.join(f'{key} = {r_code(value)}' for key, value in result.items())})"
    if isinstance(result, (list, tuple)):
        return f"list({', '.join(map(r_code, result))})"
    numbers = r_numbers(result.real)
    if result.is_complex():
        numbers = f"complex(real = {numbers}, imaginary = {r_numbers(result.imag)})"
    dtype, shape = str(result.dtype).split(".")[1], ", ".join(map(str, result.shape))
    return f'list(dtype = "{dtype}", shape = c(0, {shape or "NULL"})[-1], values = {numbers})'


def read_input(line: str) -> tuple[str, torch.Tensor]:
    name, dtype, sizes, numbers = line.rstrip("\n").split("\t")
    shape = [int(size) for size in sizes.split(",")]
    values = torch.tensor([float.fromhex(n) for n in numbers.split(",") if n], dtype=torch.float64)
    if dtype.startswith("complex"):
        values = torch.complex(*values.chunk(2))
    values = values.reshape(shape[::-1]).permute(*reversed(range(len(shape))))
    return name, values.contiguous().to(text(dtype))


def main() -> None:
    warnings.simplefilter("ignore")
    with open(sys.argv[1]) as lines:
        inputs = dict(map(read_input, lines))
    names = {"Inf": float("inf"), "NaN": float("nan"), "NULL": None, "F": torch.nn.functional}
    for code in sys.stdin:
        scope = globals() | names | {name: value.clone() for name, value in inputs.items()}
        try:
            print(r_code(eval(code, scope)))
        except Exception as error:
            print(f"{code}    {error}", file=sys.stderr)


main()
