"""Usage: record_models.py. Writes tiny random checkpoints to models/inst/tiny, and sample
images and the results of transformers to models/tests/testthat/fixtures/tasks."""

import json
import shutil
import string
from pathlib import Path

import numpy as np
import torch
import transformers as tf
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers.image_utils import load_image

TINY = Path("models/inst/tiny")
FIXTURES = Path("models/tests/testthat/fixtures/tasks")
TEXTS = ["The cat sleeps.", "A dog", "the dog runs, and a cat eats 2 fish!", " Hello ", "a"]
LABELS = {0: "low", 1: "middle", 2: "high"}
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES["intermediate_size"] = 24
CHAT = (
    "{% for m in messages %}{{ '<s>' + m['role'] + '\n' + m['content'] + '</s>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<s>assistant\n' }}{% endif %}"
)
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "dog", *".,!?"]
WORDS += [mark + letter for mark in ("", "##") for letter in string.ascii_lowercase]
BYTES = ["<s>", "<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]


def write_json(path: Path, value) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def write_tokenizer(folder: Path, kind: str) -> None:
    if kind in ("bert", "distilbert"):
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
        write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
        return
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(BYTES)}, []))
    tokenizer.add_special_tokens(BYTES[:3])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    if kind == "roberta":
        tokenizer.post_processor = processors.RobertaProcessing(
            ("</s>", 2), ("<s>", 0), True, False
        )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "<pad>",
        "eos_token": "</s>",
    }
    config |= {"chat_template": CHAT} if kind == "llama" else {}
    write_json(folder / "tokenizer_config.json", config)


def randomise(model):
    """Every tensor is far from its usual start, so that a misplaced one changes the output."""
    for name, x in model.state_dict().items():
        if x.ndim == 1 and name.endswith(("weight", "running_var")):
            x.uniform_(0.5, 1.5)
        elif x.is_floating_point():
            x.normal_(0, 1.2 / x[0].numel() ** 0.5 if x.ndim > 1 else 0.2)
    return model.eval()


def save(name: str, model_class, dtype=torch.float32, shard="1GB", **settings):
    folder = TINY / name
    model = randomise(model_class(model_class.config_class(**settings)))
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    if "vocab_size" in settings:
        write_tokenizer(folder, model.config.model_type)
    return model_class.from_pretrained(folder, dtype=torch.float32)


def rename(name: str, new_name) -> None:
    file = TINY / name / "model.safetensors"
    save_file({new_name(key): x.clone() for key, x in load_file(file).items()}, file)


def text_results(name: str, model) -> dict:
    """The output for a padded batch, of which only the second text's last token is kept in full."""
    tokenizer = tf.AutoTokenizer.from_pretrained(TINY / name)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    output = model(input_ids=batch.input_ids, attention_mask=batch.attention_mask)[0]
    if output.ndim == 3:
        return {"last": output[1, batch.attention_mask[1].sum() - 1]}
    ranked = tf.pipeline("text-classification", model, tokenizer=tokenizer)(TEXTS)
    return {"logits": output, "best": ranked}


def embedding_results(name: str, pooling: dict, steps: list[str]) -> dict:
    kinds = ["Transformer", "Pooling", *steps]
    modules = [
        {"idx": i, "name": str(i), "path": f"{i}_{kind}" if i else ""}
        | {"type": f"sentence_transformers.models.{kind}"}
        for i, kind in enumerate(kinds)
    ]
    write_json(TINY / name / "modules.json", modules)
    write_json(TINY / name / "1_Pooling/config.json", {"word_embedding_dimension": 16} | pooling)
    write_json(TINY / name / "sentence_bert_config.json", {"max_seq_length": 48})
    model = SentenceTransformer(str(TINY / name))
    return {"embeddings": model.encode([*TEXTS, "a cat " * 40])}


def generated(name: str, model, count: int) -> dict:
    tokenizer = tf.AutoTokenizer.from_pretrained(TINY / name)
    texts = []
    for text in TEXTS[:3]:
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        ids = tokenizer(text, return_tensors="pt").input_ids
        new = model.generate(ids, max_new_tokens=count, do_sample=False)[0, ids.shape[1] :]
        # R's strings cannot hold a zero byte.
        texts.append(tokenizer.decode(new, skip_special_tokens=True).replace("\0", ""))
    return {"generated": texts, "count": count}


def encoders() -> dict:
    results = {}
    bert = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 50}
    model = save("bert", tf.BertModel, **bert)
    results["bert"] = text_results("bert", model) | embedding_results(
        "bert", {"pooling_mode_mean_tokens": True}, ["Normalize"]
    )
    ids, types = torch.tensor([[2, 5, 3, 6, 3]]), torch.tensor([[0, 0, 0, 1, 1]])
    results["bert"]["paired"] = model(ids, token_type_ids=types)[0][0]

    model = save(
        "bert-legacy",
        tf.BertForSequenceClassification,
        torch.float16,
        **bert,
        id2label=LABELS,
        problem_type="multi_label_classification",
        hidden_act="relu",
    )
    results["bert-legacy"] = text_results("bert-legacy", model)
    rename(
        "bert-legacy",
        lambda key: key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"),
    )

    model = save(
        "distilbert",
        tf.DistilBertForSequenceClassification,
        vocab_size=len(WORDS),
        dim=16,
        n_layers=2,
        n_heads=4,
        hidden_dim=24,
        max_position_embeddings=50,
    )
    results["distilbert"] = text_results("distilbert", model)

    roberta = SIZES | {
        "vocab_size": len(BYTES),
        "max_position_embeddings": 52,
        "type_vocab_size": 1,
    }
    model = save(
        "roberta", tf.RobertaForSequenceClassification, torch.float16, **roberta, num_labels=1
    )
    results["roberta"] = text_results("roberta", model)

    model = save("roberta-dense", tf.RobertaForMaskedLM, torch.float16, **roberta)
    folder = TINY / "roberta-dense"
    write_json(folder / "2_Dense/config.json", {"in_features": 96, "out_features": 5})
    dense = {"linear.weight": torch.randn(5, 96) / 20, "linear.bias": torch.randn(5)}
    save_file(dense, folder / "2_Dense/model.safetensors")
    prompts = {"prompts": {"query": "q: "}, "default_prompt_name": "query"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", config | {"dtype": "float32"})
    modes = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
    results["roberta-dense"] = text_results("roberta-dense", model.roberta) | embedding_results(
        "roberta-dense", {"pooling_mode": modes}, ["Dense"]
    )
    return results


def decoders_of_text() -> dict:
    results = {}
    ids = {"vocab_size": len(BYTES), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    gpt2 = ids | {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64}
    model = save(
        "gpt2", tf.GPT2LMHeadModel, torch.float16, **gpt2, scale_attn_by_inverse_layer_idx=True
    )
    results["gpt2"] = text_results("gpt2", model) | generated("gpt2", model, 12)
    rename("gpt2", lambda key: key.removeprefix("transformer."))
    model = save("gpt2-classes", tf.GPT2ForSequenceClassification, torch.float16, **gpt2, n_inner=8)
    results["gpt2-classes"] = text_results("gpt2-classes", model)

    llama = SIZES | ids | {"num_attention_heads": 4, "max_position_embeddings": 200}
    model = save(
        "llama",
        tf.LlamaForCausalLM,
        torch.bfloat16,
        **llama,
        num_key_value_heads=2,
        tie_word_embeddings=True,
    )
    results["llama"] = text_results("llama", model) | generated("llama", model, 100)

    rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0}
    rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    model = save(
        "llama-shards",
        tf.LlamaForCausalLM,
        torch.bfloat16,
        "15KB",
        **llama,
        head_dim=8,
        num_key_value_heads=1,
        attention_bias=True,
        mlp_bias=True,
        rope_parameters=rope,
    )
    model.generation_config.update(repetition_penalty=1.3, eos_token_id=[2, 40])
    model.generation_config.save_pretrained(TINY / "llama-shards")
    results["llama-shards"] = text_results("llama-shards", model) | generated(
        "llama-shards", model, 12
    )

    rope = {"rope_type": "linear", "rope_theta": 500.0, "factor": 3.0}
    model = save("llama-bare", tf.LlamaModel, torch.bfloat16, **llama, rope_parameters=rope)
    results["llama-bare"] = text_results("llama-bare", model)
    return results


def write_images() -> list[Path]:
    bands = [Image.effect_mandelbrot((75, 46), (-2, -0.6, 1, 1), depth) for depth in (5, 12, 40)]
    image = Image.merge("RGB", bands)
    small = image.resize((16, 11))
    samples = {
        "wide.jpg": image,
        "tall.png": image.transpose(Image.Transpose.ROTATE_90),
        "grey.jpg": image.convert("L"),
        "grey-alpha.png": small.convert("LA"),
        "cmyk.jpg": Image.merge("CMYK", [*bands, bands[0].point(lambda value: value // 3)]),
        "palette.png": small.convert("P"),
        "alpha.png": Image.merge("RGBA", [*bands, bands[1]]).resize((20, 20)),
        "dot.png": image.resize((1, 1)),
    }
    for name, sample in samples.items():
        sample.save(FIXTURES / name)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif.update({0x010F: "camera", 0x0112: orientation})
        small.save(
            FIXTURES / f"turned-{orientation}.{'jpg' if orientation % 3 == 0 else 'png'}", exif=exif
        )
    return sorted(FIXTURES.iterdir())


def timm_name(key: str) -> str:
    parts = key.removeprefix("resnet.").split(".")
    is_norm = parts[-2] == "normalization"
    if parts[0] == "classifier":
        return f"fc.{parts[-1]}"
    if parts[0] == "embedder":
        return f"{'bn' if is_norm else 'conv'}1.{parts[-1]}"
    if parts[5] == "shortcut":
        step = f"downsample.{int(is_norm)}"
    else:
        step = f"{'bn' if is_norm else 'conv'}{int(parts[6]) + 1}"
    return f"layer{int(parts[2]) + 1}.{parts[4]}.{step}.{parts[-1]}"


def timm_pixels(image: Image.Image, settings: dict) -> np.ndarray:
    """The steps of timm's transform for evaluation."""
    kept = settings["input_size"][1]
    size = [int(int(kept / settings["crop_pct"]) * side / min(image.size)) for side in image.size]
    left, top = (round((side - kept) / 2) for side in size)
    image = image.resize(size, Image.Resampling.BICUBIC).crop((left, top, left + kept, top + kept))
    x = (np.asarray(image) / 255 - settings["mean"]) / settings["std"]
    return x.transpose(2, 0, 1).astype(np.float32, order="C")


def image_models(files: list[Path]) -> dict:
    images = [load_image(str(file)) for file in files]

    def results_of(name: str, model, processor) -> dict:
        processor.save_pretrained(TINY / name)
        return {"logits": model(**processor(images, return_tensors="pt")).logits}

    results = {}
    resnet = {"embedding_size": 4, "id2label": LABELS}
    model = save(
        "resnet",
        tf.ResNetForImageClassification,
        **resnet,
        hidden_sizes=[8, 16],
        depths=[2, 1],
        downsample_in_bottleneck=True,
        downsample_in_first_stage=True,
    )
    results["resnet"] = results_of(
        "resnet", model, tf.ConvNextImageProcessorPil(size={"shortest_edge": 24})
    )
    model = save(
        "resnet-basic",
        tf.ResNetForImageClassification,
        **resnet,
        hidden_sizes=[4, 6],
        depths=[1, 2],
        layer_type="basic",
    )
    processor = tf.ViTImageProcessorPil(size={"height": 20, "width": 30}, resample=1)
    results["resnet-basic"] = results_of("resnet-basic", model, processor)
    model = save(
        "vit", tf.ViTForImageClassification, **SIZES, image_size=16, patch_size=4, id2label=LABELS
    )
    results["vit"] = results_of(
        "vit", model, tf.ViTImageProcessorPil(size={"height": 16, "width": 16})
    )

    # A ResNeXt is the same network as that of transformers, but for its groups and its names.
    config = tf.ResNetConfig(**resnet, hidden_sizes=[16] * 4, depths=[1, 2, 1, 1])
    model = tf.ResNetForImageClassification(config)
    for block in (block for stage in model.resnet.encoder.stages for block in stage.layers):
        stride = block.layer[1].convolution.stride
        block.layer[1].convolution = torch.nn.Conv2d(4, 4, 3, stride, 1, groups=2, bias=False)
    settings = {
        "input_size": [3, 33, 33],
        "crop_pct": 0.9,
        "mean": [0.4, 0.5, 0.6],
        "std": [0.2] * 3,
    }
    config = {"architecture": "resnext17_2x2d", "num_classes": 3, "pretrained_cfg": settings}
    write_json(TINY / "timm/config.json", config | {"label_names": list(LABELS.values())})
    tensors = {timm_name(key): x for key, x in randomise(model).state_dict().items()}
    save_file(tensors, TINY / "timm/model.safetensors")
    pixels = np.stack([timm_pixels(image, settings) for image in images])
    results["timm"] = {"logits": model(torch.from_numpy(pixels)).logits}
    return results


@torch.no_grad()
def main() -> None:
    torch.manual_seed(1)
    for folder in (TINY, FIXTURES):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    files = write_images()
    results = encoders() | decoders_of_text() | image_models(files)
    expected = {"texts": TEXTS, "images": [file.name for file in files], "models": results}
    text = json.dumps(expected, default=lambda x: np.asarray(x, float).round(6).tolist())
    (FIXTURES / "expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
