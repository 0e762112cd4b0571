"""Stands in for the cpu runtime, with the invented times of the script.json beside it.

Its "times" map a part of a case's name, or "pp" and "tg", to seconds, to "crash" or "unknown", or
to a list of those for successive processes, whose last one repeats. Under "probe" may be "flood"
or "babble".
"""

import json
import os
import sys
from pathlib import Path

executable = Path(__file__).resolve()
script = json.loads(executable.with_name("script.json").read_text())
log = Path(script["log"])
earlier = log.read_text().splitlines() if log.exists() else []
process = sum(json.loads(line) == [script["name"], "hello"] for line in earlier)
case = ""


def note(event):
    with log.open("a") as file:
        print(json.dumps([script["name"], event]), file=file)


def timed(test):
    time = next((value for part, value in script["times"].items() if part in test), 0.001)
    if isinstance(time, list):
        time = time[min(process, len(time) - 1)]
    if time == "crash":
        os.abort()
    if time == "unknown":
        return {"type": "failure", "status": "unavailable", "reason": "no such case"}
    return {"type": "measured", "seconds": time}


def probed():
    if fault := script["times"].get("probe"):
        print(f"about to {fault}", file=sys.stderr, flush=True)
        while fault == "flood":
            print("x" * 65536, end="")
        return "nonsense"
    common = {"id": "", "kind": "probe", "backend": "cpu", "label": "cpu", "device": "Chip"}
    common |= {"model": "", "depth": 0, "settings": {}, "basis": "measured", "status": "ok"}
    common |= {"unit": "", "value": 15, "samples": [10, 20], "warnings": []}
    results = [common | {"test": test} for test in ("bandwidth", "fp32", "int8")]
    return {"type": "probed", "results": results}


note("hello")
print(json.dumps({"type": "hello", "protocol": 1}), flush=True)
for request in map(json.loads, sys.stdin):
    note(request["type"])
    case = request.get("name", case)
    if request["type"] == "describe":
        answer = {
            "type": "described",
            "device": "Chip",
            "instruction_set": "invented",
            "on_cpu": True,
            "gpus": [],
            "compiler": "none",
            "build_type": script["build_type"],
            "optimized": script["build_type"] == "Release",
            "executable": str(executable),
            "libraries": [],
        }
    elif request["type"] == "probe":
        answer = probed()
    elif request["type"] == "load":
        answer = {"type": "loaded", "load_ms": 1, "upload_ms": 1, "first_forward_ms": 1}
    elif request["type"] == "count_plans":
        answer = {"type": "plans_used", "measured": 0, "heuristic": 1, "warnings": []}
    elif request["type"] == "measure":
        answer = timed("pp" if request["prefill"] else "tg")
    else:
        answer = timed(case)
    print(json.dumps(answer), flush=True)
