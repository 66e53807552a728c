"""Runs the program of bench.c, times PyTorch on the same work, and prints a table of both."""

import argparse
import subprocess
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program")
parser.add_argument("--device", default="cuda", help="PyTorch's; cpu is for trying this script")
parser.add_argument("--elements", type=int, default=10**8)
parser.add_argument("--side", type=int, default=4096, help="of the matrices")
options = parser.parse_args()


def time_when_finished() -> float:
    getattr(torch, options.device).synchronize()
    return time.perf_counter()


def measure(work: Callable[[], object]) -> float:
    work()
    runs, seconds = 1, 0.0
    while seconds < 0.5:
        runs *= 2
        start = time_when_finished()
        for _ in range(runs):
            work()
        seconds = time_when_finished() - start
    return seconds / runs


def report(name: str, ours: float, theirs: float, floor: float | None, target: float) -> None:
    """`floor` is the time that the bytes would take at the speed of a copy."""
    speed = (floor or theirs) / ours
    against = "of the copy bandwidth" if floor else "of PyTorch's speed"
    verdict = f"{target}x" + (", missed" if speed < target else "")
    print(f"| {name} | {1000 * ours:.3g} | {1000 * theirs:.3g} | {speed:.2f}x {against} | {verdict} |")


def report_layers(ours: dict[str, float]) -> None:
    """The sizes are those of bench.c."""
    width, few = options.side // 4, max(options.side // 64, 1)
    with torch.device(options.device):
        x, y = torch.randn(2, width, width)
        weights = [(0.01 * torch.randn(width, width)).requires_grad_() for _ in range(2)]
        image = torch.randn(few, few, few, few).contiguous(memory_format=torch.channels_last)
        filters = torch.randn(few, few, 3, 3)
        query, key = torch.randn(2, 8, 8, width, 64)
    optimizer = torch.optim.Adam(weights, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        F.mse_loss((x @ weights[0]).relu() @ weights[1], y).backward()
        optimizer.step()

    report(f"Adam step, two layers of {width}", ours["step"], measure(step), None, 1)
    theirs = measure(lambda: F.conv2d(image, filters, padding=1))
    report(f"3 x 3 convolution, {few} channels", ours["convolution"], theirs, None, 0.9)
    theirs = measure(lambda: F.scaled_dot_product_attention(query, key, key, is_causal=True))
    report(f"causal attention, {width} tokens", ours["attention"], theirs, None, 0.5)


def main() -> None:
    command = [options.program, str(options.elements), str(options.side)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    ours = {name: float(seconds) for name, seconds in (x.split("\t") for x in lines.splitlines())}
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    x, y, spare = (torch.randn(options.elements, device=options.device) for _ in range(3))
    per_array = measure(lambda: spare.copy_(x)) / 2
    print(f"PyTorch {torch.__version__}; a copy moves {x.nbytes / per_array / 1e9:.0f} GB/s\n")
    print("| Work | ctensor, ms | PyTorch | Speed | Target |\n| --- | --- | --- | --- | --- |")
    report_layers(ours)
    report("`x + y`", ours["x + y"], measure(lambda: x + y), 3 * per_array, 0.85)
    report("`sum(x)`", ours["sum"], measure(x.sum), per_array, 0.85)
    eager = measure(lambda: 1 / (1 + torch.exp(-(x * y + 2))))
    report("`1 / (1 + exp(-(x * y + 2)))`", ours["logistic"], eager, None, 4)
    for dtype in ("float16", "float32", "float64"):
        a, b = torch.randn(2, options.side, options.side, device=options.device).to(getattr(torch, dtype))
        report(f"matrix product, {dtype}", ours[dtype], measure(lambda: a @ b), None, 0.95)


main()
