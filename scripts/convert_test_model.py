"""Turns a SmolLM2 of Hugging Face into an F16 GGUF, for the tests."""

import argparse
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def read_json(repository: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, name)).read_text(encoding="utf-8"))


def read_safetensors(path: Path) -> Iterator[tuple[str, Floats]]:
    """The safetensors package cannot give BF16 to NumPy, and PyTorch is a large download."""
    content = path.read_bytes()
    (header_bytes,) = struct.unpack_from("<Q", content)
    data = memoryview(content)[8 + header_bytes :]
    for name, entry in json.loads(content[8 : 8 + header_bytes]).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}, and this script reads only BF16")
        start, end = entry["data_offsets"]
        bits = np.frombuffer(data[start:end], dtype="<u2").astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def pair_adjacent_rows(matrix: Floats, heads: int) -> Floats:
    """Hugging Face's RoPE turns the two halves of a head together; GGUF's llama, neighbours."""
    by_half = matrix.reshape(heads, 2, -1, matrix.shape[1])
    return by_half.transpose(0, 2, 1, 3).reshape(matrix.shape)


def add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer: gguf.GGUFWriter, config: dict[str, Any], repository: str) -> None:
    tokenizer = read_json(repository, "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.get)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(read_json(repository, "tokenizer_config.json")["chat_template"])


def add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], repository: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    for name, stored in read_safetensors(Path(hf_hub_download(repository, "model.safetensors"))):
        heads = rotated_heads.get(name.split(".")[-2])
        values = pair_adjacent_rows(stored, heads) if heads else stored
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise SystemExit(f"{name} has no name in GGUF")
        writer.add_tensor(gguf_name, values.astype(np.float16) if values.ndim == 2 else values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--repository", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    output: Path = arguments.output
    repository: str = arguments.repository
    partial = output.with_suffix(".partial")

    config = read_json(repository, "config.json")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_name(repository.split("/")[1])
    add_dimensions(writer, config)
    add_vocabulary(writer, config, repository)
    add_tensors(writer, config, repository)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(output)


if __name__ == "__main__":
    main()
