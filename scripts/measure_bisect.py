#!/usr/bin/env python3
"""Measures how often `bisect` names a planted slowdown, on real timings of our engine.

Each trial makes a repository of 64 commits after a good one. From a random commit on, the build
gives a runtime whose matmuls take longer. It needs the test build (`make test`).
"""

import argparse
import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMITS = 64
# tests/support/faulty_runtime.cc slows Q4_0 matmuls, which are most of this test, so 7% on
# them is 5% on the whole. The table gives the ratio that was measured.
MODEL = "synthetic:SmolLM2-135M:Q4_0:layers=1:vocabulary=512"
TESTS = ["-p", "32", "-n", "0", "-t", "1"]
BUILD_COMMAND = "mkdir -p build/lib/llm-dyno/runtimes && cp -r cpu build/lib/llm-dyno/runtimes"


def write_runtime(folder: Path, faulty: Path, percent: int) -> None:
    manifest = json.loads((faulty / "manifest.json").read_text())
    program = faulty / manifest["executable"]
    script = f"#!/bin/sh\nDYNO_FAULT=slow DYNO_SLOWER_PERCENT={percent} exec '{program}'\n"
    folder.mkdir(exist_ok=True)
    (folder / "run").write_text(script)
    (folder / "run").chmod(0o755)
    manifest |= {"executable": "run", "files": {"run": hashlib.sha256(script.encode()).hexdigest()}}
    (folder / "manifest.json").write_text(json.dumps(manifest))


def plant(repository: Path, faulty: Path, culprit: int, percent: int) -> list[str]:
    """Gives the commits, from the good one to the bad one."""

    def git(*arguments: str) -> str:
        who = ["-c", "user.name=Trial", "-c", "user.email=trial@example.org"]
        return subprocess.check_output(["git", *who, *arguments], cwd=repository, text=True)

    repository.mkdir()
    git("init", "-q", "-b", "main")
    for number in range(COMMITS + 1):
        if number in (0, culprit):
            write_runtime(repository / "cpu", faulty, percent if number == culprit else 0)
            git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", f"Change {number}")
    return git("rev-list", "--reverse", "main").split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--percent", type=int, default=7, help="how much longer a matmul takes")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    build = options.build.resolve()
    draw = random.Random(options.seed)
    outcomes, ratios, rounds, seconds = [], [], [], []
    for trial in range(1, options.trials + 1):
        with tempfile.TemporaryDirectory() as folder:
            repository = Path(folder) / "repository"
            culprit = draw.randint(1, COMMITS)
            line = plant(repository, build / "tests/faulty-runtime", culprit, options.percent)
            command = [str(build / "bin/llm-dyno"), "bisect", MODEL, *TESTS, "--json"]
            command += ["--repo", str(repository), "--good", line[0], "--bad", line[-1]]
            command += ["--build", BUILD_COMMAND, "--backend", "cpu"]
            started = time.monotonic()
            environment = os.environ | {"LLM_DYNO_HOME": folder}
            outcome = subprocess.run(command, env=environment, capture_output=True, text=True)
            seconds.append(time.monotonic() - started)
        if not outcome.stdout:
            sys.exit(outcome.stderr)
        document = json.loads(outcome.stdout)
        named = document["bisect"].get("first_slower")
        outcomes.append({line[culprit]: "right", None: "none"}.get(named, "wrong"))
        ratios.append(document["comparisons"][0]["ratio"])
        rounds.append(sum(one["rounds"] for one in document["comparisons"]))
        print(
            f"Trial {trial}: commit {culprit}, {outcomes[-1]}, ends' ratio {ratios[-1]:.3f}, "
            f"{rounds[-1]} rounds, {seconds[-1]:.0f} s",
            file=sys.stderr,
        )
    print("| Trials | Right | Wrong | None named | Ends' ratio | Rounds | Seconds |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    counts = " | ".join(str(outcomes.count(kind)) for kind in ("right", "wrong", "none"))
    print(
        f"| {options.trials} | {counts} | {statistics.median(ratios):.3f} "
        f"| {statistics.median(rounds):.0f} | {statistics.median(seconds):.0f} |"
    )


if __name__ == "__main__":
    main()
