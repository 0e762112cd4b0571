"""Each limit, under a cap on memory and processor time: a refusal past it, and an answer within.

The caps are several times what is needed, and far below what growth with the square would take.
What each command used is printed.
"""

import json
import os
import socket
import struct
import subprocess
from pathlib import Path

from harness import PROGRAM, QUICK, environment, find
from scripted_servers import Ollama
from sweeping import SweepTest

MEBIBYTE = 2**20
HEADER = "| model | test | t/s |\n"


def text(word):
    return struct.pack("<Q", len(word)) + word.encode()


def gguf_start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


class Flood(Ollama):
    def answer(self, client, body):
        if not body.get("prompt"):
            return super().answer(client, body)
        return client.stream(self.faults)


class LimitTest(SweepTest):
    def capped(self, *arguments, seconds=5, mebibytes=100, code=0, stdin=subprocess.DEVNULL):
        """What the command printed, on both outputs."""
        caps = ["prlimit", f"--cpu={seconds}", f"--data={mebibytes * MEBIBYTE}", "--core=0"]
        usage = ["time", "--quiet", "--output=usage", "--format=%U+%S s, %M KiB"]
        outcome = subprocess.run(
            [*usage, *caps, PROGRAM, *map(str, arguments)],
            env=environment(self.home),
            cwd=self.home,
            stdin=stdin,
            capture_output=True,
            text=True,
        )
        print(f"{(self.home / 'usage').read_text().strip()}: {' '.join(map(str, arguments)):.60}")
        self.assertEqual(outcome.returncode, code, outcome.stdout[:2000] + outcome.stderr[:2000])
        return outcome.stdout + outcome.stderr

    def sparse(self, name, start, size):
        (self.home / name).write_bytes(start)
        os.truncate(self.home / name, max(size, len(start)))
        return name

    def many_tensors(self, count):
        start = gguf_start(count, 2) + text("general.architecture") + struct.pack("<I", 8)
        start += text("llama") + text("llama.block_count") + struct.pack("<II", 4, count // 1000)
        place = struct.Struct("<IQQIQ")
        start += b"".join(
            text(f"blk.{n // 1000}.ffn_up.{n}.weight") + place.pack(2, 4, 2, 0, 32 * n)
            for n in range(count)
        )
        return self.sparse(f"{count}.gguf", start, len(start) + 32 * (count + 1))

    def test_a_header_past_a_limit_or_its_file_is_refused(self):
        array = gguf_start(0, 1) + text("a") + struct.pack("<I", 9)
        for start, size, reason in (
            (gguf_start(1_000_001, 0), 2**30, "limit of 1,000,000"),
            (gguf_start(0, 2**63), 2**30, "limit of 1,000,000"),
            (gguf_start(1_000_000, 0), 0, "ends inside its header"),
            (array + struct.pack("<IQ", 0, 256 * MEBIBYTE), 2**30, "limit of 256 MiB"),
            (array + struct.pack("<IQ", 8, 2**26), 2**30, "limit of 256 MiB"),
            (array + struct.pack("<IQ", 12, 2**61), 2**30, "ends inside its header"),
            (gguf_start(1, 0) + text("a") + struct.pack("<IQIQ", 1, 2**40, 0, 0), 99, "truncated"),
        ):
            self.assertIn(
                reason, self.capped("model", "show", self.sparse("m", start, size), code=1)
            )

    def test_headers_up_to_a_million_tensors_are_read(self):
        self.assertIn("decode", self.capped("predict", self.many_tensors(100_000), mebibytes=200))
        shown = self.capped("model", "show", self.many_tensors(10**6), seconds=20, mebibytes=700)
        self.assertIn("in 1000000 tensors", shown)

    def test_an_import_past_a_limit_is_refused(self):
        large = self.sparse("large.log", b"", 256 * MEBIBYTE + 1)
        self.assertIn("limit of 256 MiB", self.capped("import", large, code=1))
        with Path("/dev/zero").open("rb") as endless:
            refusal = self.capped("import", "-", stdin=endless, mebibytes=1500, code=1)
        self.assertIn("limit of 256 MiB", refusal)
        row = '{"n_gen": 8, "avg_ts": 2}'
        for depth, code, answer in ((63, 0, "1 new"), (64, 1, "limit of 64"), (10**6, 1, "of 64")):
            (self.home / "deep.json").write_text("[" * depth + row + "]" * depth)
            self.assertIn(answer, self.capped("import", "deep.json", code=code))

    def test_no_shape_of_import_takes_more_than_its_size_asks(self):
        count = 200_000
        keys = ", ".join(f'"k{n}": {n}' for n in range(count))
        for name, content, code in (
            ("keys.json", f'{{"n_gen": 8, "avg_ts": 2, {keys}}}', 0),
            ("marks.md", HEADER + f"| {'`' * 20 * count} | tg8 | 2 |", 0),
            ("bars.md", f"| ot | test | t/s |\n| {'a|' * count} tg8 | 2 |", 0),
            ("wide.csv", f"test,t/s{',a' * count}\n" + '"tg8",2\n' * count, 1),
            ("facts.md", f"## {'m' * count}\n| test | t/s |\n" + "| tg8 | 2 |\n" * 5000, 0),
            ("empty.txt", "\n" * 32 * MEBIBYTE, 1),
        ):
            (self.home / name).write_text(content)
            self.capped("import", name, "--format=md", seconds=15, mebibytes=300, code=code)
            self.assertEqual(bool(self.document("runs")["runs"]), code == 0)
            (self.home / "data/results.sqlite").unlink(missing_ok=True)

    def test_a_hundred_thousand_results_are_stored_and_read(self):
        with (self.home / "many.jsonl").open("w") as file:
            for n in range(100_000):
                row = {"model_filename": f"m{n // 100}", "n_gen": n % 100 + 1, "avg_ts": n + 1}
                print(json.dumps(row | {"samples_ts": [n + 1] * 6}), file=file)
        caps = {"seconds": 60, "mebibytes": 1000}
        self.assertIn("100000 new", self.capped("import", "many.jsonl", **caps))
        self.assertIn('"result_count": 100000', self.capped("runs", "--json"))
        self.assertEqual(self.capped("show", "last", "--format=csv", **caps).count("\n"), 100_001)
        self.assertIn("m999", self.capped("compare", "last", "last", **caps))
        self.capped("report", "-o", "r.html", **caps)
        self.assertIn('"m999"', (self.home / "r.html").read_text())

    def test_a_line_past_the_limit_ends_a_child_or_a_stream(self):
        self.build("scripted", probe="flood")
        self.assertIn("limit of 16 MiB", self.capped("probe", "--force", code=1))
        flood = "llama-bench=sh -c '[ $1 = --help ] || exec cat /dev/zero' sh"
        bench = ["bench", self.model, *QUICK, "--backend"]
        self.assertIn("limit of 16 MiB", self.capped(*bench, flood, mebibytes=200, code=1))
        bench[1] = "tiny"
        for line, reason in (
            ("x" * (16 * MEBIBYTE + 1), "limit of 16 MiB"),
            ('{"a":' * 65 + "\n", "limit of 64"),
            (json.dumps(dict.fromkeys(range(200_000), 0)) + "\n", "before its last message"),
        ):
            backend = f"ollama={Flood(self, line).url}"
            self.assertIn(reason, self.capped(*bench, backend, seconds=20, mebibytes=300, code=1))

    def plan_of(self, *sizes):
        keys = zip(("threads", "depth", "repetitions"), sizes, strict=False)
        lists = "".join(f"{key} = {list(range(1, size + 1))}\n" for key, size in keys)
        self.write_plan(f'[environment]\nname = "e"\nbackend = "cpu"\n{lists}')
        return self.plan

    def test_a_plan_past_a_limit_is_refused(self):
        for sizes in ((11, 9091), (30_000, 30_000, 30_000)):
            self.assertIn("limit of 100,000", self.capped("sweep", self.plan_of(*sizes), code=2))
        for content, reason in (
            ("#" * MEBIBYTE, "limit of 1 MiB"),
            ("a = " + "[" * 100_000, "nested"),
            ("a." * 200_000 + "a = 1", "nested"),
            ("[" + '"=".' * 200_000 + "a]", "nested"),
            (f"settings.prompt = {list(range(257))}", "limit of 256"),
        ):
            self.write_plan(content)
            self.assertIn(reason, self.capped("sweep", self.plan, code=2))

    def test_plans_up_to_the_limit_are_listed(self):
        self.assertIn("# 10000 cells", self.capped("sweep", self.plan_of(100, 100), "--dry-run"))
        contexts = "".join(f"[[context]]\nname = {n}\ndepth = {n}\n" for n in range(10_000))
        self.write_plan(f'{contexts}[environment]\nname = "e"\n')
        self.assertIn("# 10000 cells", self.capped("sweep", self.plan, "--dry-run", seconds=15))
        full = self.plan_of(100, 100, 10)
        self.assertIn("No sweep", self.capped("sweep", full, "--status", seconds=20, mebibytes=600))

    def test_a_model_beyond_memory_is_refused_with_both_figures_but_predicted(self):
        huge = "synthetic:gpt-oss-120b:F32:layers=256"
        for command in (["bench", huge, "--backend", "cpu"], ["generate", huge, "-p", "a"]):
            refusal = self.capped(*command, mebibytes=200, code=1)
            self.assertRegex(refusal, r"needs [\d.]+ TiB of memory .* is free.*--no-memory-check")
        self.assertEqual(list(self.home.rglob("*.gguf*")), [])
        self.assertIn("TiB", self.capped("predict", huge, mebibytes=200))

    def test_a_silent_child_and_a_silent_server_meet_their_deadlines(self):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            server = ["--backend", f"ollama=http://127.0.0.1:{silent.getsockname()[1]}"]
            work = [*QUICK, "--max-secs=0.5", "--json"]
            printed = self.capped(
                "bench", self.model, *self.scripted("hang"), *server, *work, code=1
            )
        document = json.JSONDecoder().raw_decode(printed)[0]
        for label in ("llama-bench", "ollama"):
            self.assertEqual(find(document, label, "tg2")["status"], "timeout")
