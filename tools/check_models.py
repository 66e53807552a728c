"""Usage: check_models.py FOLDER. Reads the cases that tools/check_models.R put there, and
writes expected.json, with what transformers or sentence-transformers gives for them."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers as tf
from huggingface_hub import hf_hub_download
from PIL import Image
from record_models import timm_pixels
from sentence_transformers import SentenceTransformer
from transformers.image_utils import load_image

sys.path.append(str(Path(__file__).parents[1] / "bench"))
import networks  # noqa: E402


def embed(name: str, cases: dict):
    model = SentenceTransformer(name, processor_kwargs={"split_special_tokens": True})
    return model.encode(cases["sentences"])


def encode(name: str, cases: dict):
    batch = tf.AutoTokenizer.from_pretrained(name)(cases["prompts"][0], return_tensors="pt")
    return tf.AutoModel.from_pretrained(name)(**batch)[0][0]


def classify(name: str, cases: dict):
    return tf.pipeline("text-classification", name)(cases["prompts"])


def generate(name: str, cases: dict) -> dict:
    tokenizer = tf.AutoTokenizer.from_pretrained(name)
    model = tf.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    texts = []
    for prompt in cases["prompts"]:
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        batch = tokenizer(prompt, return_tensors="pt")
        ids = model.generate(**batch, max_new_tokens=24, do_sample=False)
        texts.append(tokenizer.decode(ids[0, batch.input_ids.shape[1] :], skip_special_tokens=True))
    logits = model(**tokenizer(cases["prompts"][0], return_tensors="pt")).logits[0, -1]
    return {"texts": texts, "log_chances": logits.log_softmax(0)}


def see(name: str, cases: dict) -> dict:
    bands = [Image.effect_mandelbrot((640, 427), (-2, -1, 1, 1), depth) for depth in (10, 30, 90)]
    image = Image.merge("RGB", bands)
    files = [f"{cases['folder']}/{name}" for name in ("wide.jpg", "tall.png", "small.png")]
    samples = image, image.transpose(Image.Transpose.ROTATE_90), image.resize((61, 47))
    for sample, file in zip(samples, files):
        sample.save(file)
    images = [load_image(file) for file in files]
    if name == networks.RESNET:
        config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
        pixels = np.stack([timm_pixels(image, config["pretrained_cfg"]) for image in images])
        return {"files": files, "logits": networks.resnet(torch.from_numpy(pixels))()}
    processor = tf.ViTImageProcessorPil if "vit" in name else tf.ConvNextImageProcessorPil
    pixels = processor.from_pretrained(name)(images, return_tensors="pt")
    model = tf.AutoModelForImageClassification.from_pretrained(name)
    return {"files": files, "logits": model(**pixels).logits}


@torch.inference_mode()
def main(folder: Path) -> None:
    cases = json.loads((folder / "cases.json").read_bytes())
    kinds = {kind.__name__: kind for kind in (embed, encode, classify, generate, see)}
    expected = {name: kinds[kind](name, cases) for name, kind in cases["models"].items()}
    (folder / "expected.json").write_text(json.dumps(expected, default=lambda x: x.tolist()))


main(Path(sys.argv[1]))
