"""Evaluates one PyTorch expression per line for tools/record_pytorch.R, and answers in R code."""

import sys
import warnings
from typing import Any

import torch

# Functions whose one result is a position.
GIVE_POSITIONS = {"argmax", "argmin", "argsort", "nonzero", "searchsorted"}
# Names that torch.linalg has taken over from older functions.
LINALG = {"solve", "qr", "svd", "lstsq", "cholesky", "slogdet"}
HOMES = (torch, torch.Tensor, torch.nn.functional, torch.special, torch.linalg)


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
    homes = (torch.linalg,) if name in LINALG else HOMES
    home = next(home for home in homes if hasattr(home, name))
    return to_one(name, getattr(home, name)(*values, **named))


def method(name: str, tensor: torch.Tensor, /, *values: Any, **named: Any) -> Any:
    return to_one(name, getattr(tensor, name)(*values, **named))


def r_code(result: Any) -> str:
    if isinstance(result, dict):
        return f"list({', '.join(f'{key} = {r_code(value)}' for key, value in result.items())})"
    if isinstance(result, (list, tuple)):
        return f"list({', '.join(map(r_code, result))})"
    values = result.detach().double().numpy().ravel(order="F")
    numbers = ", ".join(float(value).hex() for value in values)
    numbers = numbers.replace("inf", "Inf").replace("nan", "NaN")
    dtype, shape = str(result.dtype).split(".")[1], ", ".join(map(str, result.shape))
    return f'list(dtype = "{dtype}", shape = c(0, {shape or "NULL"})[-1], values = c({numbers}))'


def read_input(line: str) -> tuple[str, torch.Tensor]:
    name, dtype, sizes, numbers = line.rstrip("\n").split("\t")
    shape = [int(size) for size in sizes.split(",")]
    values = torch.tensor([float.fromhex(n) for n in numbers.split(",") if n], dtype=torch.float64)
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
