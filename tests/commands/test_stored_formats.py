"""What any release stored must open, whole, in this one."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from harness import RUNTIME, CommandTest, find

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
            # One whose load was never checked is measured again, as test_busy_machine.py shows.
            for result in stored["results"]:
                result.setdefault("metrics", {}).setdefault("disturbed", False)
            (self.home / "cache/fingerprint.json").write_text(json.dumps(stored))
            for result, expected in zip(
                self.document("probe")["results"], stored["results"], strict=True
            ):
                del expected["id"]
                self.assert_contains(result, expected)

    def test_every_baseline_runs(self):
        current = json.loads((RUNTIME / "manifest.json").read_text())
        for release in RELEASES:
            stored = json.loads((release / "baseline.json").read_text())
            folder = self.home / "data/baselines" / stored["name"]
            shutil.rmtree(folder, ignore_errors=True)
            # The samples hold no executable, so this build's stands in under the stored manifest.
            shutil.copytree(RUNTIME, folder / stored["runtime"])
            shutil.copy(release / "baseline.json", folder)
            manifest = json.loads((release / "manifest.json").read_text())
            manifest |= {key: current[key] for key in ("platform", "files")}
            (folder / stored["runtime"] / "manifest.json").write_text(json.dumps(manifest))
            case = stored["results"][0]["test"]
            document = self.document("kernels", "--case", case, "-r", "1", "--compare")
            self.assertEqual(document["run"]["baseline"]["run"], stored["run"]["id"])
            self.assertEqual(find(document, "baseline", case)["status"], "ok")

    def test_every_profile_opens(self):
        for release in RELEASES:
            folder = self.home / release.name
            folder.mkdir()
            shutil.copy(release / "profile.json", folder / "plans-sample-00000000.json")
            shown = self.document("tune", "--show", "--tuning-folder", folder)["results"]
            stored = json.loads((release / "profile.json").read_text())["plans"]
            self.assertCountEqual(
                [(r["metrics"]["trial"], r["value"]) for r in shown],
                [(plan["trial"], 1e6 * plan["seconds"]) for plan in stored],
            )

    def test_every_sweep_folder_opens(self):
        plan = self.home / "plan.toml"
        plan.write_text(f'models = {json.dumps(str(self.model))}\n[environment]\nname = "sample"')
        for release in RELEASES:
            shutil.copytree(release / "sweep", self.home / release.name / ".llm-dyno")
            shown = self.document("sweep", plan, "--status", RESULTDIR=release.name)
            stored = json.loads((release / "sweep/small__sample.log.json").read_text())["results"]
            for result, expected in zip(shown["results"], stored, strict=True):
                self.assert_contains(result, expected | {"id": result["id"]})

    def test_a_newer_file_of_any_format_is_refused_and_left_as_it_is(self):
        self.build("scripted")
        kernels = ["kernels", "--case", "matmul/q4_0-64x64-t1", "-r", "1"]
        self.dyno(*kernels, "--save-baseline")
        (self.home / "plan.toml").write_text(
            f'models = {json.dumps(str(self.model))}\nenvironment.name = "sample"'
        )
        shutil.copytree(RELEASES[0] / "sweep", self.home / "results/.llm-dyno")
        (self.home / "own.json").write_text(self.dyno("probe", "--json").stdout)

        def assert_refused(file, newer, command, code):
            present = file.read_bytes()
            file.write_bytes(newer)
            outcome = self.dyno(*command, code=code)
            self.assertIn("newer llm-dyno", outcome.stdout + outcome.stderr)
            self.assertEqual(file.read_bytes(), newer)
            file.write_bytes(present)

        for pattern, command, code in (
            ("cache/fingerprint.json", ["probe", "--force"], 0),
            ("data/baselines/*/baseline.json", [*kernels, "--save-baseline"], 1),
            ("data/runtimes/*/manifest.json", ["runtime", "verify"], 1),
            ("results/.llm-dyno/progress.json", ["sweep", "plan.toml"], 1),
            ("results/.llm-dyno/*.log.json", ["sweep", "plan.toml"], 1),
            ("own.json", ["import", "own.json"], 1),
            ("own.json", ["predict", self.model, "--fingerprint", "own.json"], 1),
        ):
            [file] = self.home.glob(pattern)
            newer = re.sub(rb'"(format|schema)": 1', rb'"\1": 2', file.read_bytes())
            assert_refused(file, newer, command, code)
        database = self.home / "data/results.sqlite"
        newer = bytearray(database.read_bytes())
        newer[63] += 1  # The last byte of SQLite's user_version.
        for command, code in ((["runs"], 1), (kernels, 0)):
            assert_refused(database, newer, command, code)
