"""Stands in for a runtime on two invented GPUs. The cpu runtime does the work."""

import json
import subprocess
import sys
from pathlib import Path

script = json.loads(Path(__file__).with_name("script.json").read_text())
choice = sys.argv[1] if len(sys.argv) > 1 else ""
# CUDA puts the fastest first, whatever its address.
gpus = [
    {"name": script["prefix"] + "0", "description": "NVIDIA Fast", "bus": "0000:08:00.0"},
    {"name": script["prefix"] + "1", "description": "NVIDIA Slow", "bus": "0000:07:00.0"},
]
gpus = [gpu | {"memory_bytes": 1 << 30, "unified": False} for gpu in gpus]
own = gpus[choice.endswith("1")]
worker = subprocess.Popen([script["cpu"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def probed():
    speed = 900 if own is gpus[0] else 300
    common = {"id": "", "kind": "probe", "backend": "cuda", "label": "", "device": "", "model": ""}
    common |= {"depth": 0, "settings": {"runtime_device": own["name"]}, "basis": "measured"}
    common |= {"status": "ok", "unit": "", "value": speed, "samples": [speed], "warnings": []}
    rated = {"test": "bandwidth", "ceiling": 1000, "metrics": {"share_of_rated": speed / 1000}}
    return {"type": "probed", "results": [common | rated, common | {"test": "fp16-tensor"}]}


print(worker.stdout.readline(), end="", flush=True)
for line in sys.stdin:
    kind = json.loads(line)["type"]
    with Path(script["log"]).open("a") as log:
        print(json.dumps([choice, kind]), file=log)
    if kind == "probe":
        print(json.dumps(probed()), flush=True)
        continue
    print(line, end="", file=worker.stdin, flush=True)
    answer = {"type": "text"}
    while answer["type"] in ("text", "tuning"):
        answer = json.loads(worker.stdout.readline())
        if answer["type"] == "described":
            answer |= {"device": own["description"], "on_cpu": False}
            answer["gpus"] = [own] if choice else gpus
        print(json.dumps(answer), flush=True)
worker.stdin.close()
sys.exit(worker.wait())
