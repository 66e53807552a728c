"""Usage: check_models.py FOLDER. Reads the cases that tools/check_models.R put there, and adds
sample images and expected.json, with what transformers, Pillow and PyTorch give."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.append(str(Path(__file__).parents[1] / "bench"))
import networks  # noqa: E402


def minilm(texts: list[str], sentences: list[str]) -> dict:
    tokenizer = AutoTokenizer.from_pretrained(networks.MINILM, split_special_tokens=True)
    limit = {"truncation": True, "max_length": 256}
    batch = tokenizer(sentences, padding=True, return_tensors="pt", **limit)
    return {
        "ids": tokenizer(texts, **limit).input_ids,
        "embeddings": networks.minilm(batch.input_ids, batch.attention_mask)().tolist(),
    }


def smollm(texts: list[str], question: str) -> dict:
    published = Tokenizer.from_file(hf_hub_download(networks.SMOLLM, "tokenizer.json"))
    published.encode_special_tokens = True
    encodings = published.encode_batch(texts)
    tokenizer = AutoTokenizer.from_pretrained(networks.SMOLLM)
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(networks.SMOLLM, dtype="float32")
    answer = model.generate(**prompt, max_new_tokens=40, do_sample=False)
    answer = answer[0, prompt.input_ids.shape[1] :]
    return {
        "ids": [encoding.ids for encoding in encodings],
        "decoded": [published.decode(encoding.ids) for encoding in encodings],
        "prompt": prompt.input_ids[0].tolist(),
        "logits": model(**prompt).logits[0, -1].tolist(),
        "answer": tokenizer.decode(answer, skip_special_tokens=True),
    }


def write_images(folder: Path) -> list[Path]:
    bands = [Image.effect_mandelbrot((640, 427), (-2, -1, 1, 1), depth) for depth in (10, 30, 90)]
    image = Image.merge("RGB", bands)
    samples = {
        "wide.jpg": image,
        "tall.png": image.transpose(Image.Transpose.ROTATE_90),
        "small.png": image.resize((61, 47)),
        "grey.jpg": image.convert("L"),
        "cmyk.jpg": Image.merge("CMYK", [*bands, bands[0].point(lambda value: value // 3)]),
        "palette.png": image.convert("P"),
        "alpha.png": Image.merge("RGBA", [*bands, bands[1]]),
    }
    for name, sample in samples.items():
        sample.save(folder / name)
    return [folder / name for name in samples]


def resnet(path: Path) -> dict:
    """The steps of timm's transform for evaluation, and the logits of the result."""
    settings = json.loads(Path(hf_hub_download(networks.RESNET, "config.json")).read_text())
    settings = settings["pretrained_cfg"]
    image, kept = Image.open(path).convert("RGB"), settings["input_size"][1]
    size = [int(int(kept / settings["crop_pct"]) * side / min(image.size)) for side in image.size]
    left, top = (round((side - kept) / 2) for side in size)
    image = image.resize(size, Image.Resampling.BICUBIC).crop((left, top, left + kept, top + kept))
    x = (np.asarray(image) / 255 - settings["mean"]) / settings["std"]
    x = x.transpose(2, 0, 1)[None].astype(np.float32, order="C")
    np.save(f"{path}.npy", x)
    return {"file": str(path), "logits": networks.resnet(torch.from_numpy(x))()[0].tolist()}


@torch.inference_mode()
def main(folder: Path) -> None:
    cases = json.loads((folder / "cases.json").read_bytes())
    expected = {
        "minilm": minilm(cases["texts"], cases["sentences"]),
        "smollm": smollm(cases["texts"], cases["question"]),
        "images": [resnet(path) for path in write_images(folder)],
    }
    (folder / "expected.json").write_text(json.dumps(expected))


main(Path(sys.argv[1]))
