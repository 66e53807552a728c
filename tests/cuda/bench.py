"""Runs the program of bench.c, times PyTorch on the same work, and prints a table of both."""

import argparse
import subprocess
import time
from collections.abc import Callable

import torch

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


def main() -> None:
    command = [options.program, str(options.elements), str(options.side)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    ours = {name: float(seconds) for name, seconds in (x.split("\t") for x in lines.splitlines())}
    torch.set_float32_matmul_precision("highest")
    x, y, spare = (torch.randn(options.elements, device=options.device) for _ in range(3))
    per_array = measure(lambda: spare.copy_(x)) / 2
    print(f"PyTorch {torch.__version__}; a copy moves {x.nbytes / per_array / 1e9:.0f} GB/s\n")
    print("| Work | ctensor, ms | PyTorch | Speed | Target |\n| --- | --- | --- | --- | --- |")
    report("`x + y`", ours["x + y"], measure(lambda: x + y), 3 * per_array, 0.85)
    report("`sum(x)`", ours["sum"], measure(x.sum), per_array, 0.85)
    eager = measure(lambda: 1 / (1 + torch.exp(-(x * y + 2))))
    report("`1 / (1 + exp(-(x * y + 2)))`", ours["logistic"], eager, None, 4)
    for dtype in ("float16", "float32", "float64"):
        a, b = torch.randn(2, options.side, options.side, device=options.device).to(getattr(torch, dtype))
        report(f"matrix product, {dtype}", ours[dtype], measure(lambda: a @ b), None, 0.95)


main()
