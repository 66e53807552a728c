"""Records PyTorch's results for tests/testthat/fixtures/module-cases.tsv, as R code on stdout."""

import csv
import warnings
from typing import Any

import torch
from torch import nn


def r_code(value: Any) -> str:
    if isinstance(value, dict):
        return f"list({', '.join(f'`{key}` = {r_code(part)}' for key, part in value.items())})"
    if isinstance(value, (list, tuple)):
        return f"list({', '.join(map(r_code, value))})"
    if not isinstance(value, torch.Tensor):
        return "NULL" if value is None else str(value).upper()
    numbers = ", ".join(float(n).hex() for n in value.detach().numpy().ravel(order="F"))
    dtype, shape = str(value.dtype).split(".")[1], ", ".join(map(str, value.shape))
    return f'list(dtype = "{dtype}", shape = c(0, {shape or "NULL"})[-1], values = c({numbers}))'


def leaves(value: Any) -> list[torch.Tensor]:
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def mask(*shape: int) -> torch.Tensor:
    forbidden = torch.rand(shape) < 0.4
    forbidden[..., 0] = False
    return forbidden


INPUTS = {
    "x": lambda *shape: torch.randn(shape),
    "p": lambda *shape: torch.rand(shape),
    "labels": lambda count, *shape: torch.randint(count, shape),
    "mask": mask,
    # R gets these as they are, where it counts `labels` from 1.
    "counts": lambda *values: torch.tensor(values, dtype=torch.int32),
}


# These two have twins in tests/testthat/helper-module.R.


def on_packed(module: nn.Module, lengths: list[int]) -> nn.Module:
    rnn, first = nn.utils.rnn, module.batch_first
    module.register_forward_pre_hook(
        lambda _, args: (rnn.pack_padded_sequence(args[0], lengths, first, False), *args[1:])
    )
    module.register_forward_hook(lambda _, __, y: (rnn.pad_packed_sequence(y[0], first)[0], y[1]))
    return module


def on_logits(module: nn.Module) -> nn.Module:
    module.register_forward_pre_hook(lambda _, args: (args[0].log_softmax(-1), *args[1:]))
    return module


NAMES = vars(nn) | {"torch": torch, "on_packed": on_packed, "on_logits": on_logits}


def record(case: dict[str, str]) -> dict[str, Any]:
    torch.manual_seed(1)
    module = eval(case["python"], NAMES)
    inputs = eval(f"({case['inputs']},)", dict(INPUTS))
    fresh = [eval(case["python"], NAMES).state_dict() for _ in range(500)]
    drawn = {key: torch.stack([state[key] for state in fresh]).double() for key in fresh[0]}
    for value in module.state_dict().values():
        value.copy_(torch.rand(value.shape) + (0.2 if value.ndim == 1 else -0.5))
    before = {key: value.clone() for key, value in module.state_dict().items()}
    tracked = [inputs[0].requires_grad_()] if inputs[0].is_floating_point() else []
    outputs = leaves(module(*inputs))
    total = sum(y.sin().sum() for y in outputs)
    return {
        "start": {key: torch.stack([x.mean(), x.std()]) for key, x in drawn.items()},
        "before": before,
        "inputs": [x + 1 if getattr(x, "dtype", None) == torch.int64 else x for x in inputs],
        "outputs": outputs,
        "gradients": torch.autograd.grad(total, tracked + list(module.parameters())),
        "after": dict(module.state_dict()),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.float64)
    with open("tests/testthat/fixtures/module-cases.tsv") as file:
        cases = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        print(r_code({case["r"]: record(case) for case in cases}))


main()
