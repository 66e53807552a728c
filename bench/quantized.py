"""The peers of bench/quantized.R: SmolLM2 in llama.cpp's format, and MiniLM in other forms.

As a script, `quantized.py TYPE FILE` writes SmolLM2 with matrices of that type, such as Q8_0.
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import networks
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn


def write_gguf(kind: str, file: str) -> None:
    """The file has no tokenizer, since llama-bench feeds it random ids."""
    import gguf

    config = json.loads(Path(hf_hub_download(networks.SMOLLM, "config.json")).read_text())
    writer = gguf.GGUFWriter(file + ".part", "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, x in load_file(hf_hub_download(networks.SMOLLM, "model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates adjacent elements of a head
            x = x.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
        stored = gguf.GGMLQuantizationType[kind if x.ndim == 2 else "F32"]
        data = gguf.quantize(x.float().numpy(), stored)
        writer.add_tensor(names.get_name(name, (".weight",)), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path(file + ".part").rename(file)


def sentence_embeddings(file: str) -> Callable:
    from sentence_transformers import SentenceTransformer

    model, sentences = SentenceTransformer(networks.MINILM), json.loads(Path(file).read_bytes())
    return lambda: model.encode(sentences)


def torch_minilm_int8(ids: Tensor, mask: Tensor) -> Callable:
    from transformers import BertModel

    with warnings.catch_warnings(action="ignore"):
        model = BertModel.from_pretrained(networks.MINILM)
        model = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    mask = mask.long()
    return torch.inference_mode()(lambda: networks.pooled(model(ids, mask).last_hidden_state, mask))


def onnx_minilm_int8(ids: Tensor, mask: Tensor) -> Callable:
    from onnxruntime.quantization import quantize_dynamic

    path = Path("build/minilm-int8.onnx")
    if not path.exists():
        quantize_dynamic(hf_hub_download(*networks.ONNX_MINILM), path, ["MatMul"])
    return networks.onnx_minilm(ids, mask, path)


if __name__ == "__main__":
    write_gguf(*sys.argv[1:])
