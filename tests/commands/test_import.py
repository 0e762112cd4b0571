import json
import os
import signal
import subprocess

from harness import PATIENCE_SECONDS, PROGRAM, CommandTest, environment

TABLE = (
    "| model | test | t/s |\n| - | - | - |\n"
    "| m | pp512 | {} ± 0.10 |\n| m | tg128 | 9.50 ± 0.01 |\n"
)


class ImportTest(CommandTest):
    def stored(self):
        return sum(run["result_count"] for run in self.document("runs")["runs"])

    def test_files_folders_and_input_are_imported_once(self):
        folder = self.home / "logs/deeper"
        folder.mkdir(parents=True)
        (folder / "M-00001-of-00002__radv__fa1.log").write_text(TABLE.format(50) + "build: a (1)\n")
        (folder / "M__rocm__longctx64__rpc.log").write_text("Error: failed to start container x\n")
        (folder / "notes.txt").write_text("Nothing here.\n")
        gpu = {"name": "Card", "vram_bytes": 1, "p50_gbps": 900, "p90_gbps": 910}
        (folder / "print.json").write_text(json.dumps({"gpus": [gpu], "timestamp_secs": 1}))
        outcome = self.dyno("import", "logs", "--json")
        self.assertIn("Passed over 1 file", outcome.stderr)
        results = json.loads(outcome.stdout)["results"]
        seen = [(r["model"], r["label"], r["test"], r["depth"], r.get("value")) for r in results]
        self.assertEqual(
            seen,
            [
                ("M", "radv", "pp512", 0, 50),
                ("M", "radv", "tg128", 0, 9.5),
                ("M", "rocm", "run", 64, None),
                ("", "gpu0", "bandwidth", 0, 900),
            ],
        )
        self.assertEqual(
            (results[0]["basis"], results[0]["settings"]["flash_attn"]), ("imported", 1)
        )
        self.assertEqual(results[2]["source"], str(folder / "M__rocm__longctx64__rpc.log"))

        (self.home / "logs").rename(self.home / "moved")
        self.assertEqual(
            [r["id"] for r in self.document("import", "moved")["results"]],
            [r["id"] for r in results],
        )
        self.assertEqual((self.stored(), len(self.document("runs")["runs"])), (4, 1))
        for text in (TABLE.format(60), TABLE.format(60) + "| m | tg256 | 9.00 ± 0.01 |\n"):
            subprocess.run(
                [PROGRAM, "import", "-"],
                input=text.encode(),
                env=environment(self.home),
                check=True,
                capture_output=True,
            )
        self.assertEqual(self.stored(), 7)

    def test_what_cannot_be_read_is_named_and_the_rest_is_kept(self):
        (self.home / "good.md").write_text(TABLE.format(1))
        (self.home / "prose.md").write_text("My GPU Hang story.\n")
        with (self.home / "huge.log").open("wb") as file:
            file.truncate(257 << 20)
        errors = self.dyno("import", "prose.md", "gone.md", "huge.log", "good.md", code=1).stderr
        for hint in ("prose.md holds no results", "gone.md: No such file", "limit of 256 MiB"):
            self.assertIn(hint, errors)
        self.assertEqual(self.stored(), 2)

    def test_one_interrupt_ends_an_import_that_is_still_reading(self):
        os.mkfifo(self.home / "endless")
        process = self.start("import", "endless")
        with (self.home / "endless").open("w") as pipe:
            print(TABLE.format(1), file=pipe, flush=True)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(timeout=PATIENCE_SECONDS), 130)
        self.assertEqual(self.stored(), 0)

    def test_a_table_of_runs_has_the_latest_twenty_and_json_has_all(self):
        for speed in range(1, 22):
            (self.home / "table.md").write_text(TABLE.format(speed))
            self.dyno("import", "table.md")
        listed = self.dyno("runs")
        self.assertEqual(listed.stdout.count(" import "), 20)
        self.assertIn("--limit", listed.stderr)
        self.assertEqual(len(self.document("runs")["runs"]), 21)
