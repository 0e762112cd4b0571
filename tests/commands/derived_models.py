"""KIND SOURCE TARGET: a random "adapter" for a llama GGUF, or its weights as architecture KIND."""

import sys

import gguf
import numpy as np

RANK = 8

kind, source, target = sys.argv[1:]
reader = gguf.GGUFReader(source)
writer = gguf.GGUFWriter(target, "llama" if kind == "adapter" else kind)
if kind == "adapter":
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK)
    random = np.random.default_rng(1)
    for tensor in reader.tensors:
        if tensor.name.startswith("blk.") and len(tensor.shape) == 2:
            columns, rows = tensor.shape
            for name, shape in (("a", (RANK, columns)), ("b", (rows, RANK))):
                values = random.normal(0, 0.06, shape).astype(np.float16)
                writer.add_tensor(f"{tensor.name}.lora_{name}", values)
else:
    for key, field in reader.fields.items():
        if key.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(key.replace("llama.", f"{kind}."), field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
