"""The twins, for PyTorch and ONNX Runtime, of the functions in bench/networks.R.

As a script, `networks.py INPUTS SET_UP THREADS` prints the growth of peak memory for one of them.
"""

import os
import itertools
import re
import sys
import warnings
from collections import OrderedDict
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
    """Eager PyTorch runs the step as it is."""
    return step


def pooled(tokens: Tensor, mask: Tensor) -> Tensor:
    return F.normalize((tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def inductor(work: Callable) -> Callable:
    """torch.compile() at its best on a CPU: weights that are only read are folded and packed."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path("build/inductor").resolve())
    return torch.compile(work, options={"freezing": True})


def onnx_session(path: Path | str):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(path, options)


def minilm(ids: Tensor, mask: Tensor, compiler: Callable = compiled) -> Callable:
    from transformers import BertModel  # takes seconds, which other rows should not pay

    model, mask = compiler(BertModel.from_pretrained(MINILM)), mask.long()
    return torch.inference_mode()(lambda: pooled(model(ids, mask).last_hidden_state, mask))


def onnx_minilm(ids: Tensor, mask: Tensor, path: Path | None = None) -> Callable:
    from huggingface_hub import hf_hub_download

    session = onnx_session(path or hf_hub_download(*ONNX_MINILM))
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


class Residual(nn.Module):
    def __init__(self, given: int, width: int) -> None:
        super().__init__()
        stride = width // given
        self.conv1 = nn.Conv2d(given, width, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(given, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet_model() -> nn.Module:
    from huggingface_hub import hf_hub_download

    with torch.device("meta"):
        parts = OrderedDict(conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64))
        parts.update(relu=nn.ReLU(True), pool=nn.MaxPool2d(3, 2, 1))
        for stage, width in enumerate((64, 128, 256, 512), 1):
            blocks = Residual(max(width // 2, 64), width), Residual(width, width)
            parts[f"layer{stage}"] = nn.Sequential(*blocks)
        parts.update(mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    model = nn.Sequential(parts).eval()
    model.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")), assign=True)
    return model


def resnet(images: Tensor, compiler: Callable = compiled) -> Callable:
    model = compiler(resnet_model())
    return torch.inference_mode()(lambda: model(images))


def onnx_resnet(images: Tensor) -> Callable:
    path = Path("build/resnet18.onnx")
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(resnet_model(), (images,), path, input_names=["x"], dynamo=False)
    session, arrays = onnx_session(path), {"x": images.numpy()}
    return lambda: session.run(None, arrays)[0]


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


def gpt_training(
    ids: Tensor, targets: Tensor, noise: Tensor, compiler: Callable = compiled
) -> Callable:
    tokens, positions = nn.Embedding(256, 128), nn.Embedding(ids.shape[1], 128)
    layers = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(128))
    parameters = dict(nn.ModuleList([tokens, positions, layers]).named_parameters())
    for name, parameter in parameters.items():
        if parameter.ndim == 2:
            parameter.data.copy_(noise[: parameter.numel()].view_as(parameter))
            noise = noise[parameter.numel() :]
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    optimizer = torch.optim.AdamW(parameters.values(), lr=1e-3, fused=compiler is inductor)

    @compiler
    def forward() -> Tensor:
        x = layers(tokens(ids) + positions.weight)
        return F.cross_entropy(F.linear(x, tokens.weight).flatten(0, 1), targets)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def lstm_training(x: Tensor, lengths: Tensor, noise: Tensor) -> Callable:
    model = nn.LSTM(x.shape[3], 128, batch_first=True, bidirectional=True)
    nn.utils.vector_to_parameters(noise, model.parameters())
    batches = itertools.cycle(zip(x, lengths.long()))

    def step() -> Tensor:
        model.zero_grad()
        packed = nn.utils.rnn.pack_padded_sequence(*next(batches), True, False)
        nn.utils.rnn.pad_packed_sequence(model(packed)[0], True)[0].square().mean().backward()
        return 1000 * model.weight_hh_l0_reverse.grad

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
