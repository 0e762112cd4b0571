"""Measures the timing error of `traffic` itself, against a scripted server's own clock.

256 users stream about 20,000 tokens a second between them. Run it on an idle machine.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/llm-dyno")
    parser.add_argument("--step-ms", default="10", help="the time between a stream's tokens")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "server.log")
        server = [sys.executable, str(ROOT / "tests/commands/scripted_chat.py"), "--log", str(log)]
        server += ["--step-ms", arguments.step_ms, "--first-ms", "50", "--reply-tokens", "256"]
        command = [str(arguments.program), "traffic", "synthetic:SmolLM2-135M:layers=1", "--json"]
        command += ["--backend", "llama-server=" + shlex.join([*server, "-np", "256"])]
        command += ["--workload", "chat", "--users", "256", "--context", "3k", "--no-memory-check"]
        variables = os.environ | {"LLM_DYNO_HOME": folder}
        output = subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout
        entries = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
    results = json.loads(output)["results"]
    ours = {(result["test"], result["settings"].get("turns")): result for result in results}
    counts = ours["goodput", None]["metrics"]
    served = entries[-counts["requests"] :]
    later = [entry for entry in served if len(entry["body"]["messages"]) > 2]
    print(f"{counts['requests']} requests, {counts['failed']} failed")
    print(f"{ours['throughput', None]['value']:.0f} tokens a second")
    for name, result, theirs in (
        ("ttft", ours["ttft", "later"], [entry["ttft_ms"] for entry in later]),
        ("latency", ours["latency", None], [entry["latency_ms"] for entry in served]),
    ):
        median_error = result["value"] - statistics.median(theirs)
        mean_error = result["metrics"]["mean"] - statistics.mean(theirs)
        print(
            f"{name}: the median is {median_error:+.2f} ms off, and the mean {mean_error:+.2f} ms"
        )
    gaps = ours["inter-token", None]
    print(f"gaps: median {gaps['value']:.2f} ms, p99 {gaps['metrics']['p99']:.2f} ms")


if __name__ == "__main__":
    main()
