"""Secrets, anonymous output, private files, and removing what is stored."""

import json
import sqlite3
import stat

from harness import QUICK, CommandTest

FORMATS = ("table", "json", "jsonl", "csv", "md")


class PrivacyTest(CommandTest):
    def bench(self, *backend):
        return self.document("bench", self.model, *(backend or self.scripted()), *QUICK)["run"][
            "id"
        ]

    def everything_shown(self, *flags):
        texts = [self.dyno("show", "last", "--format", name, *flags).stdout for name in FORMATS]
        self.dyno("report", "-o", "page.html", *flags)
        return "".join(texts) + (self.home / "page.html").read_text()

    def test_a_secret_in_a_command_reaches_the_program_and_nothing_else(self):
        script = self.home / "leaky-llama-bench"
        script.write_text('#!/bin/sh\necho "$HF_TOKEN $2" | tee seen >&2\nexit 1\n')
        script.chmod(0o755)
        backend = (
            "llama-bench=env HF_TOKEN=first-s3cret ./leaky-llama-bench --hf-token other-s3cret"
        )
        outcome = self.dyno("bench", self.model, "--backend", backend, *QUICK, code=1)
        self.assertEqual((self.home / "seen").read_text(), "first-s3cret other-s3cret\n")
        self.assertIn("[key] [key]", outcome.stdout)
        self.assertNotIn("s3cret", outcome.stdout + outcome.stderr + self.everything_shown())
        self.assertNotIn(b"s3cret", (self.home / "data/results.sqlite").read_bytes())

    def test_a_secret_that_an_earlier_release_stored_is_not_shown(self):
        self.bench()
        with sqlite3.connect(self.home / "data/results.sqlite") as database:
            for table in ("runs", "results"):
                database.execute(
                    f"UPDATE {table} SET document = replace(document, ' A ', ' -hft old-s3cret A ')"
                )
        shown = self.everything_shown() + self.dyno("runs", "--json").stdout
        self.assertIn("-hft [key]", shown)
        self.assertNotIn("s3cret", shown)

    def test_anonymize_applies_to_every_format(self):
        self.bench()
        self.assertIn("calls.log", self.everything_shown())
        self.assertNotIn("calls.log", self.everything_shown("--anonymize"))
        arguments = ["bench", self.model, *self.scripted(), *QUICK, "--anonymize", "--json"]
        printed = self.dyno(*arguments).stdout
        self.assertNotIn(self.home.name, printed)
        self.assertEqual(json.loads(printed)["results"][0]["status"], "ok")

    def test_anonymize_finds_a_folder_behind_a_label(self):
        arguments = ["bench", self.model, "--backend", "new:=llama=acme/build", "--json"]
        self.assertIn("acme", self.dyno(*arguments, code=1).stdout)
        self.assertNotIn("acme", self.dyno(*arguments, "--anonymize", code=1).stdout)

    def test_stored_data_is_closed_to_other_users(self):
        (self.home / "data").mkdir(0o755)
        self.bench()
        self.dyno("report")
        for path in [self.home / "data", *(self.home / "data").rglob("*")]:
            self.assertEqual(stat.S_IMODE(path.stat().st_mode) & 0o077, 0, path)

    def test_forget_removes_runs_and_their_part_in_calibration(self):
        def bases():
            return {r["basis"] for r in self.document("predict", self.model)["results"]}

        first, second = self.bench(), self.bench()
        self.assertIn("no run", self.dyno("forget", first, "absent", code=1).stderr)
        self.dyno("forget", "", code=1)
        self.dyno("forget", "last")
        self.assertEqual([run["id"] for run in self.document("runs")["runs"]], [first])
        self.dyno("show", second, code=1)
        self.dyno("forget", first[:6])
        self.assertEqual(bases(), {"estimated"})
        self.assertNotIn(first.encode(), (self.home / "data/results.sqlite").read_bytes())
