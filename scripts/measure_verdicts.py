#!/usr/bin/env python3
"""Measures how often `--compare` raises a false alarm, and how often it sees a true one.

It needs the test build (`make test`) and an otherwise idle Linux machine, and prints a table.
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

REGRESSION = 3
SLOWED_CASE = "matmul/q4_0-2048x2048-t32"  # tests/support/faulty_runtime.cc slows Q4_0 products.
CASES = [
    "attention/prefill-f16-h8-kv8-d128-n128",
    "norm/rms-4096-t1",
    SLOWED_CASE,
    "lora/r2-q4_k-4096x4096-t1",
]
# The slowed matmuls are nearly all of this model's work.
BENCH = ["bench", "synthetic:SmolLM2-135M:Q4_0:layers=4:vocabulary=512", "-p", "64", "-n", "32"]
BURST_SECONDS = (0.02, 0.5)

Document = dict[str, Any]


@dataclass
class Trial:
    code: int
    document: Document
    seconds: float


class Dyno:
    def __init__(self, build: Path, home: Path, command: list[str], percent: int) -> None:
        self.program = build / "bin/llm-dyno"
        self.environment = os.environ | {"LLM_DYNO_HOME": str(home), "DYNO_FAULT": "slow"}
        # The trials are of the statistics alone, so no sample is repeated or verdict withheld.
        self.environment["LLM_DYNO_MAX_LOAD"] = "10000"
        self.environment["DYNO_SLOWER_PERCENT"] = str(percent)
        self.command = command

    def run(self, *arguments: str) -> Trial:
        started = time.monotonic()
        outcome = subprocess.run(
            [self.program, *arguments, "--json"], env=self.environment, capture_output=True
        )
        if outcome.returncode not in (0, REGRESSION):
            sys.exit(f"llm-dyno exited with {outcome.returncode}: {outcome.stderr.decode()}")
        return Trial(outcome.returncode, json.loads(outcome.stdout), time.monotonic() - started)

    def compare(self, title: str, count: int) -> list[Trial]:
        trials = []
        for number in range(1, count + 1):
            trials.append(self.run(*self.command, "--compare"))
            print(f"{title}, {number} of {count}: exit {trials[-1].code}", file=sys.stderr)
        return trials


def load_in_bursts(cpu: int) -> None:
    """Copies memory for a random while, rests for another, and so on."""
    os.sched_setaffinity(0, {cpu})
    draw = random.Random(1)
    source, target = bytearray(32 << 20), bytearray(32 << 20)
    parent = os.getppid()
    while os.getppid() == parent:
        until = time.monotonic() + draw.uniform(*BURST_SECONDS)
        while time.monotonic() < until:
            target[:] = source
        time.sleep(draw.uniform(*BURST_SECONDS))


@contextmanager
def bursty_load() -> Iterator[None]:
    process = multiprocessing.Process(target=load_in_bursts, args=(max(os.sched_getaffinity(0)),))
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


@contextmanager
def slowed_runtime(build: Path, home: Path) -> Iterator[None]:
    """A user's runtime is chosen before the built one of the same version."""
    link = home / "data/runtimes/faulty"
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(build.resolve() / "tests/faulty-runtime")
    try:
        yield
    finally:
        link.unlink()


def verdicts(trials: list[Trial], slowed: bool) -> str:
    """Of the slowed case alone if there is one, and otherwise of all."""
    rows = [row for trial in trials for row in trial.document["comparisons"]]
    rows = [row for row in rows if slowed and row["test"] == SLOWED_CASE] or rows
    counts = Counter(row["verdict"] for row in rows)
    cells = [str(counts[verdict]) for verdict in ("slower", "faster", "same", "inconclusive")]
    return " | ".join([*cells, f"{statistics.median(row['ratio'] for row in rows):.3f}"])


def print_row(title: str, trials: list[Trial], slowed: bool = False) -> None:
    alarms = sum(trial.code == REGRESSION for trial in trials)
    seconds = statistics.median(trial.seconds for trial in trials)
    print(
        f"| {title} | {len(trials)} | {alarms} | {verdicts(trials, slowed)} | {seconds:.1f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--same", type=int, default=100, help="comparisons of a build with itself")
    parser.add_argument("--slowed", type=int, default=20, help="comparisons with a slowed kernel")
    parser.add_argument("--percent", type=int, default=10, help="how much slower that kernel is")
    parser.add_argument("--idle", action="store_true", help="leave out the trials under load")
    parser.add_argument(
        "command",
        nargs="*",
        help="after --, what to compare: bench, or kernels with its flags (default: four cases)",
    )
    options = parser.parse_args()
    command = options.command or ["kernels", *(f"--case={case}" for case in CASES)]
    if command[0] == "bench":
        command = BENCH + command[1:]

    print("| Trial | Runs | Exit 3 | Slower | Faster | Same | Inconclusive | Ratio | Seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        dyno = Dyno(options.build, home, command, options.percent)
        dyno.run(*command, "--save-baseline")
        for condition, load in (("idle", nullcontext), ("bursty load", bursty_load)):
            if options.idle and condition != "idle":
                break
            with load():
                if options.slowed > 0:
                    with slowed_runtime(options.build, home):
                        title = f"{options.percent}% slower, {condition}"
                        print_row(title, dyno.compare(title, options.slowed), slowed=True)
                if options.same < 2:
                    continue
                title = f"Same build, {condition}"
                trials = dyno.compare(title, options.same)
            print_row(title, trials)
            runs = [trial.document["run"]["id"] for trial in trials]
            print_row(f"{title}, unpaired", [dyno.run("compare", *pair) for pair in pairwise(runs)])


if __name__ == "__main__":
    main()
