"""The twins, for PyTorch and ONNX Runtime, of the functions in bench/networks.R.

As a script, `networks.py INPUTS SET_UP THREADS` prints the growth of peak memory for one of them.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET = "timm/resnet18.a1_in1k"


def warmed(step: Callable) -> Callable:
    for _ in range(3):
        step()
    return step


def compiled(step: Callable) -> Callable:
    """PyTorch runs the step eagerly."""
    return step


def pooled(tokens: Tensor, mask: Tensor) -> Tensor:
    return F.normalize((tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def minilm(ids: Tensor, mask: Tensor) -> Callable:
    from transformers import BertModel  # takes seconds, which other rows should not pay

    model, mask = BertModel.from_pretrained(MINILM), mask.long()
    return torch.inference_mode()(lambda: pooled(model(ids, mask).last_hidden_state, mask))


def onnx_minilm(ids: Tensor, mask: Tensor, path: Path | None = None) -> Callable:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path or hf_hub_download(*ONNX_MINILM), options)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    arrays = {name: values.long().numpy() for name, values in inputs.items()}
    return lambda: pooled(torch.from_numpy(session.run(None, arrays)[0]), mask)


def generating(prompt: Tensor, dtype: str, count: int = 16) -> Callable:
    from transformers import LlamaForCausalLM

    model = LlamaForCausalLM.from_pretrained(SMOLLM, dtype=dtype)
    settings = {"attention_mask": torch.ones_like(prompt)[None], "max_new_tokens": count}
    return torch.inference_mode()(
        lambda: model.generate(prompt[None], do_sample=False, **settings)[0, len(prompt) :]
    )


def smollm(prompt: Tensor, _weights: str, _mode: str) -> Callable:
    """PyTorch in float32 is a peer of every such row."""
    return generating(prompt, "float32")


def resnet(images: Tensor) -> Callable:
    from huggingface_hub import hf_hub_download

    w = load_file(hf_hub_download(RESNET, "model.safetensors"))

    def unit(x: Tensor, conv: str, norm: str, stride: int = 1) -> Tensor:
        kernel = w[f"{conv}.weight"]
        parts = (w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2), *parts)

    @torch.inference_mode()
    def step() -> Tensor:
        x = F.max_pool2d(unit(images, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)):
            stride = 2 if f"{block}.downsample.0.weight" in w else 1
            y = unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu_()
            if stride == 2:
                x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            x = unit(y, f"{block}.conv2", f"{block}.bn2").add_(x).relu_()
        return F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), w["fc.weight"], w["fc.bias"])

    return step


def attention(q: Tensor, k: Tensor, v: Tensor) -> Callable:
    return torch.inference_mode()(lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.qkv, self.out = nn.LayerNorm(128), nn.Linear(128, 384), nn.Linear(128, 128)
        self.mlp = nn.Sequential(
            nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128)
        )

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.first(x)).unflatten(2, (3, 4, 32)).transpose(1, 3).unbind(2)
        y = F.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt_training(ids: Tensor, targets: Tensor, noise: Tensor) -> Callable:
    tokens, positions = nn.Embedding(256, 128), nn.Embedding(ids.shape[1], 128)
    layers = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(128))
    parameters = dict(nn.ModuleList([tokens, positions, layers]).named_parameters())
    for name, parameter in parameters.items():
        if parameter.ndim == 2:
            parameter.data.copy_(noise[: parameter.numel()].view_as(parameter))
            noise = noise[parameter.numel() :]
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    optimizer = torch.optim.AdamW(parameters.values(), lr=1e-3)

    def step() -> Tensor:
        optimizer.zero_grad()
        x = layers(tokens(ids) + positions.weight)
        loss = F.cross_entropy(F.linear(x, tokens.weight).flatten(0, 1), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def fashion_network() -> nn.Module:
    def block(first: int, last: int) -> list[nn.Module]:
        convolution = nn.Conv2d(first, last, 3, padding=1)
        return [convolution, nn.BatchNorm2d(last), nn.ReLU(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*block(1, 16), *block(16, 32), *head)


def dense_network() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def epoch(model: nn.Module, file: str) -> Callable:
    given = {name: values.clone() for name, values in load_file(file).items()}
    x, y = given.pop("x"), given.pop("y")
    model.load_state_dict({name.removeprefix("model."): part for name, part in given.items()})

    def train(order: Tensor) -> Tensor:
        optimizer, total = torch.optim.Adam(model.train().parameters()), torch.zeros(())
        for rows in order.split(128):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
            total += loss.detach() * len(rows)
        return total / len(order)

    def checked(count: int) -> Tensor:
        """The mean loss over the first rows in order, and then the outputs for one batch."""
        loss = train(torch.arange(count))
        return torch.cat([loss[None], model.eval()(x[:128]).detach().flatten()])

    def step() -> Tensor:
        return train(torch.randperm(len(x)))

    step.checked = checked
    return step


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 976.6


def peak_growth(file: str, set_up: str, threads: str) -> float:
    from transformers import BertModel, LlamaForCausalLM  # noqa: F401, their code is not counted

    torch.set_num_threads(int(threads))
    # Integers are ids, which the file counts from 1.
    inputs = {name: x - int(not x.is_floating_point()) for name, x in load_file(file).items()}
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes()
    eval(set_up, globals() | inputs)()
    return peak_megabytes() - before


if __name__ == "__main__":
    print(peak_growth(*sys.argv[1:]))
