#!/usr/bin/env python3
"""Prints the table of our engine against the fastest of the given llama-bench commands.

    scripts/compare_with_peers.py LLAMA_CPP/llama-bench IK/llama-bench 'IK/llama-bench -rtr 1'

Each model is one interleaved `llm-dyno bench` run. The peers must be compiled on this machine, and
nothing else may run meanwhile.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]

NEAR_ROOF = 0.9
DENSE_TYPES = ["Q4_K_M", "Q4_0", "Q8_0", "IQ4_XS"]
OTHER_TYPES = ["F32", "F16", "BF16", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K_M", "Q5_K_M", "Q6_K"]
OTHER_TYPES += ["IQ4_NL", "MXFP4"]


@dataclass
class Case:
    group: str
    model: str
    flags: str
    prefill_target: float
    decode_target: float


def cases(layers: int, deep_layers: int) -> list[Case]:
    large = f"layers={layers}"
    deep = "-p 128 -n 32 -d 8192"
    deep_model = f"Llama-3.2-1B:Q4_K_M:layers={deep_layers}"
    return [
        *(Case("dense", f"Llama-3.2-1B:{q}", "-p 512 -n 32", 1.3, 1.15) for q in DENSE_TYPES),
        *(
            Case("large", f"Llama-3.1-8B:{q}:{large}", "-p 512 -n 16", 1.3, 1.15)
            for q in DENSE_TYPES
        ),
        Case("steps", "Llama-3.2-1B:Q4_K_M", "-p 2-8 -n 0", 1.3, 0),
        Case("depth", deep_model, deep, 1.3, 2),
        Case("depth-q8", deep_model, f"{deep} --kv-type q8_0", 1.3, 2),
        Case("experts", f"Qwen3-30B-A3B:Q4_K_M:{large}", "-p 512 -n 32", 1.3, 1.25),
        Case("experts", f"gpt-oss-20b:MXFP4:{large}", "-p 512 -n 32", 1.3, 1.25),
        Case("small", "SmolLM2-135M:Q4_K_M", "-p 512 -n 128", 1, 1),
        *(Case("types", f"Qwen3-0.6B:{q}:layers=8", "-p 256 -n 16", 1, 1) for q in OTHER_TYPES),
    ]


def ratio_cell(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def row(case: Case, ours: Result, peers: list[Result]) -> list[str]:
    best = max(peers, key=lambda result: float(result["value"]))
    ratios = [a / b for a, b in zip(ours["samples"], best["samples"], strict=False)]
    ratio = statistics.median(ratios)
    share = ours["value"] / ours["ceiling"]
    is_decode = ours["test"].startswith("tg")
    target = case.decode_target if is_decode else case.prefill_target
    needs_roof = is_decode and case.group in ("dense", "large")
    # A roof that a peer beats, or that we pass, has moved since it was probed.
    is_at_roof = NEAR_ROOF <= share <= 1.05 and ratio >= 1
    is_met = is_at_roof or (ratio >= target and (share >= NEAR_ROOF or not needs_roof))
    test = ours["test"] + (
        f" at {ours['depth']}, {ours['settings']['kv_type']}" if ours["depth"] else ""
    )
    return [
        case.model,
        test,
        f"{ours['value']:.4g}",
        f"{share:.0%}",
        f"{best['value']:.4g} ({best['label'].removeprefix('llama-bench').strip('-') or 1})",
        ratio_cell(ratios),
        f"{target:g}" + (" and 90%" if needs_roof else ""),
        "yes" if is_met else "**no**",
    ]


def run_case(case: Case, arguments: argparse.Namespace) -> list[Result]:
    command = [str(arguments.program), "bench", f"synthetic:{case.model}", *case.flags.split()]
    command += ["-r", str(arguments.rounds), "--json", "--backend", "cpu"]
    command += [word for peer in arguments.peers for word in ("--backend", f"llama-bench={peer}")]
    # A virtual machine's bandwidth moves, so each model gets a fresh roof.
    subprocess.run([arguments.program, "probe", "--force"], check=True, capture_output=True)
    output = subprocess.run(command, check=False, stdout=subprocess.PIPE).stdout
    results: list[Result] = json.loads(output)["results"]
    for result in results:
        if result["status"] in ("error", "timeout"):
            print(f"{case.model}, {result['label']}: {result['reason']}", file=sys.stderr)
    return [result for result in results if result["unit"] == "tok/s" and "value" in result]


def load_row(arguments: argparse.Namespace) -> list[str]:
    """Whole processes that load and run a token. The last peer, which repacks, is the bar."""
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.gguf"
        commands = [
            [arguments.program, "model", "synth", "Llama-3.2-1B:Q4_K_M", "-o", model],
            [arguments.program, "generate", model, "-p", "a", "-n", "1"],
            [
                *shlex.split(arguments.peers[-1]),
                "-m",
                model,
                "-p",
                "0",
                "-n",
                "1",
                "-r",
                "1",
                "-t",
                str(os.cpu_count()),
            ],
        ]
        seconds = []
        for command in commands[:1] + commands[1:] * 2 * arguments.rounds:
            start = time.monotonic()
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.monotonic() - start)
    ours, theirs = seconds[1::2], seconds[2::2]
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    times = [f"{statistics.median(side):.2f} s" for side in (ours, theirs)]
    is_met = "yes" if statistics.median(ratios) >= 1 else "**no**"
    return ["Llama-3.2-1B:Q4_K_M", "load", times[0], "", times[1], ratio_cell(ratios), "1", is_met]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("peers", nargs="+", metavar="LLAMA_BENCH_COMMAND")
    parser.add_argument("--program", type=Path, default=Path("build/bin/llm-dyno"))
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--layers", type=int, default=8, help="of the large models")
    parser.add_argument("--deep-layers", type=int, default=16, help="of the model at depth")
    parser.add_argument(
        "--only", action="append", choices=sorted({case.group for case in cases(1, 1)} | {"load"})
    )
    arguments = parser.parse_args()
    print("| Model | Test | tok/s | Of roof | Best peer (which) | Ratio (range) | Target | Met |")
    print("|---|---|--:|--:|--:|--:|---|---|")
    for case in cases(arguments.layers, arguments.deep_layers):
        if arguments.only and case.group not in arguments.only:
            continue
        results = run_case(case, arguments)
        for ours in (result for result in results if result["backend"] == "cpu"):
            peers = [r for r in results if r["backend"] != "cpu" and r["test"] == ours["test"]]
            cells = row(case, ours, peers) if peers else [case.model, ours["test"], "no peer ran"]
            print("| " + " | ".join(cells) + " |", flush=True)
    if not arguments.only or "load" in arguments.only:
        print("| " + " | ".join(load_row(arguments)) + " |")


if __name__ == "__main__":
    main()
