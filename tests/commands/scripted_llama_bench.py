"""Stands in for llama-bench: LOG NAME BEHAVIOUR, then llama-bench's own flags.

BEHAVIOUR is a word, or several between commas for successive calls; the last one repeats.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

log, name, behaviours = Path(sys.argv[1]), sys.argv[2], sys.argv[3].split(",")
if "--help" in sys.argv:
    print("-o, --output <csv|json|jsonl|md>\n-d, --n-depth <n>\n-fa, --flash-attn <0|1>")
    print("--list-devices\n-t, --threads <n>\n-ub, --ubatch-size <n>\n-ctk, --cache-type-k <t>")
    sys.exit()
if "--list-devices" in sys.argv:
    print("Available devices:\n  BLAS: OpenBLAS (0 MiB, 0 MiB free)")
    if "offload" in behaviours:
        print("  CUDA0: Card (R) (400000 MiB, 399000 MiB free)")
    sys.exit()

flags = dict(zip(sys.argv[4::2], sys.argv[5::2], strict=True))
earlier = log.read_text().count(f'"name": "{name}"') if log.exists() else 0
behaviour = behaviours[min(earlier, len(behaviours) - 1)]
print(f"{name} is about to {behaviour}", file=sys.stderr, flush=True)
processes = [os.getpid()]
if behaviour == "hang":
    processes.append(subprocess.Popen(["sleep", "900"]).pid)
with log.open("a") as file:
    print(json.dumps({"name": name, "flags": flags, "processes": processes}), file=file)

if behaviour == "hang":
    time.sleep(900)
if behaviour == "crash" or (behaviour == "mind-settings" and flags.get("-ub") == "64"):
    os.abort()
if behaviour == "babble":
    print("| a | table |")
    sys.exit()
if behaviour == "dawdle":
    time.sleep(1)

speed = {"crawl": 2, "stall": 0}.get(behaviour, 1e6 + earlier)
if behaviour == "mind-settings" and flags.get("-ub") == "128":
    speed *= 2
device = (
    {"backends": "CUDA", "gpu_info": "Card"} if behaviour == "offload" else {"cpu_info": "Chip"}
)
if "GGML_BACKEND_PATH" in os.environ:
    if behaviour == "decline":
        print("llm-dyno plug-in: not loaded: another ggml", file=sys.stderr)
    else:
        device = {"backends": "dyno", "cpu_info": "Chip, llm-dyno's CPU kernels"}
for depth in flags.get("-d", "0").split(","):
    for flag, column in (("-p", "n_prompt"), ("-n", "n_gen")):
        for size in filter(None, map(int, flags[flag].split(","))):
            row = {column: size, "n_depth": int(depth), "n_threads": int(flags.get("-t", 1))}
            print(json.dumps(row | device | {"avg_ts": speed}))
