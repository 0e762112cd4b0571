"""What any release stored must open, whole, in this one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from harness import CommandTest

RELEASES = sorted((Path(__file__).resolve().parents[1] / "data/stored").iterdir())


class StoredFormatTest(CommandTest):
    def assert_contains(self, shown, stored):
        self.assertEqual({key: shown[key] for key in stored}, stored)

    def test_every_database_opens(self):
        self.assertTrue(RELEASES)
        for release in RELEASES:
            home = self.home / release.name
            (home / "data").mkdir(parents=True)
            with closing(sqlite3.connect(home / "data/results.sqlite")) as database:
                database.executescript((release / "results.sql").read_text())
                [(run,)] = database.execute("SELECT document FROM runs")
                results = list(database.execute("SELECT document FROM results ORDER BY position"))
            shown = self.document("show", "last", LLM_DYNO_HOME=str(home))
            self.assert_contains(shown["run"], json.loads(run))
            for result, (stored,) in zip(shown["results"], results, strict=True):
                self.assert_contains(result, json.loads(stored))

    def test_every_fingerprint_opens(self):
        this_machine = self.document("probe")["run"]["machine"]
        for release in RELEASES:
            stored = json.loads((release / "fingerprint.json").read_text())
            stored["machine"] = {key: this_machine[key] for key in stored["machine"]}
            (self.home / "cache/fingerprint.json").write_text(json.dumps(stored))
            for result, expected in zip(
                self.document("probe")["results"], stored["results"], strict=True
            ):
                del expected["id"]
                self.assert_contains(result, expected)
