"""Pads the tests' F16 model with zeros, until its rows hold blocks of 256 weights.

The padded model computes the same function. Its new heads attend to zeros, and its norms make up
for taking their mean over a wider row.
"""

import argparse
import math
from pathlib import Path

import gguf
import numpy as np

BLOCK = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    reader = gguf.GGUFReader(arguments.source)
    width = int(reader.fields["llama.embedding_length"].contents())
    heads = int(reader.fields["llama.attention.head_count"].contents())
    kv_heads = int(reader.fields["llama.attention.head_count_kv"].contents())
    epsilon = float(reader.fields["llama.attention.layer_norm_rms_epsilon"].contents())
    wide = math.ceil(width / BLOCK) * BLOCK
    if heads * wide % width or kv_heads * wide % width:
        raise SystemExit(f"a width of {wide} holds no whole number of this model's heads")
    changed = {
        "llama.embedding_length": wide,
        "llama.attention.head_count": heads * wide // width,
        "llama.attention.head_count_kv": kv_heads * wide // width,
        "llama.attention.layer_norm_rms_epsilon": epsilon * width / wide,
    }
    padded_sizes = {size: size * wide // width for size in (width, width * kv_heads // heads)}

    writer = gguf.GGUFWriter(arguments.output, "llama")
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, changed.get(key, field.contents()), *field.types)
    for tensor in reader.tensors:
        is_norm = tensor.data.ndim == 1
        values = tensor.data * np.float32(math.sqrt(width / wide)) if is_norm else tensor.data
        margins = [(0, padded_sizes.get(size, size) - size) for size in values.shape]
        writer.add_tensor(tensor.name, np.pad(values, margins))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
