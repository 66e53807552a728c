"""Runs the program of bench.c, times PyTorch on the same work, and prints a table of both."""

import argparse
import subprocess
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

Work = Callable[[], object]
HEAD_WIDTH = 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program")
parser.add_argument("elements", type=int)
parser.add_argument("side", type=int, help="of the matrices")
parser.add_argument("seconds", type=float, help="the least time that each piece is measured for")
parser.add_argument("--device", default="cuda", help="PyTorch's; cpu is for trying this script")
options = parser.parse_args()


def time_when_finished() -> float:
    getattr(torch, options.device).synchronize()
    return time.perf_counter()


def measure(work: Work) -> float:
    work()
    runs, seconds = 1, 0.0
    while seconds < options.seconds:
        runs *= 2
        start = time_when_finished()
        for _ in range(runs):
            work()
        seconds = time_when_finished() - start
    return seconds / runs


def adam_step(model: nn.Module, forward: Callable[[], torch.Tensor], count: int) -> Work:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    labels = torch.randint(10, (count,))

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(forward(), labels).backward()
        optimizer.step()

    return step


def transformer_step(batch: int, length: int, dtype: torch.dtype) -> Work:
    width = batch * HEAD_WIDTH
    layer = nn.TransformerEncoderLayer(width, batch, 4 * width, 0, "gelu", batch_first=True)
    layer.to(dtype)
    x = torch.randn(batch, length, width, dtype=dtype)
    mask = nn.Transformer.generate_square_subsequent_mask(length, x.device, dtype)
    return adam_step(layer, lambda: layer(x, mask, is_causal=True).flatten(0, 1), batch * length)


def convnet_step(image: torch.Tensor) -> Work:
    few = len(image)
    model = nn.Sequential(
        nn.Conv2d(few, few, 3, padding=1), nn.GELU(), nn.MaxPool2d(2),
        nn.Conv2d(few, few, 3, padding=1), nn.GELU(), nn.AvgPool2d(2),
        nn.Flatten(), nn.Linear(few * (few // 4) ** 2, 10),
    ).to(image.dtype)
    return adam_step(model, lambda: model(image), few)


def work_for(name: str, dtype: torch.dtype) -> tuple[Work, float]:
    """PyTorch's form of the work, with the sizes of bench.c, and the target for our speed."""
    side = options.side
    length, few, batch = side // 4, max(side // 64, 4), max(side // 512, 1)
    if name in ("x + y", "sum", "logistic"):
        x, y = torch.randn(2, options.elements)
        if name == "logistic":
            return lambda: 1 / (1 + torch.exp(-(x * y + 2))), 4
        return x.sum if name == "sum" else lambda: x + y, 0.9
    if name == "sort":
        x = torch.randn(options.elements // 10)
        return lambda: x.argsort(stable=True), 0.5
    if name == "product":
        x, y = torch.randn(2, side, side, dtype=dtype)
        return lambda: x @ y, 0.95
    if name == "4-bit product":  # against weights in float16
        x = torch.randn(2 * side, 2 * side, dtype=torch.float16)
        return lambda: F.linear(x[:1], x), 1.5
    if name == "attention":
        x, y = torch.randn(2, batch, batch, length, HEAD_WIDTH, dtype=dtype)
        return lambda: F.scaled_dot_product_attention(x, y, y, is_causal=True), 0.5
    if name == "transformer step":
        return transformer_step(batch, length, dtype), 0.7
    if name.startswith("conv"):
        x = torch.randn(few, few, few, few, dtype=dtype).to(memory_format=torch.channels_last)
        y = torch.randn(few, few, 3, 3, dtype=dtype)
        if name == "convnet step":
            return convnet_step(x), 0.7
        return lambda: F.conv2d(x, y, padding=1), 0.9
    x, y = torch.randn(4 * side, side, dtype=dtype), torch.randint(10, (4 * side,))
    by_rows = {
        "softmax": lambda: x.softmax(1),
        "layer norm": lambda: F.layer_norm(x, (side,)),
        "cross entropy": lambda: F.cross_entropy(x, y),
    }
    return by_rows[name], 0.8


def main() -> None:
    command = [options.program, str(options.elements), str(options.side), str(options.seconds)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    torch.set_default_device(options.device)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    print(f"PyTorch {torch.__version__}\n")
    print("| Work | ctensor, ms | PyTorch | Speed | Target |\n| --- | --- | --- | --- | --- |")
    for title, seconds in (line.split("\t") for line in lines.splitlines()):
        name, dtype = title.split(", ")
        work, target = work_for(name, getattr(torch, dtype))
        ours, theirs = float(seconds), measure(work)
        verdict = f"{target}x" + (", missed" if theirs / ours < target else "")
        times = f"{1000 * ours:.3g} | {1000 * theirs:.3g}"
        print(f"| {title} | {times} | {theirs / ours:.2f}x | {verdict} |")


main()
