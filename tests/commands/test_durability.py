"""Kills, full disks, read-only homes, damage and crowds lose nothing that was finished."""

import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import unittest
from contextlib import closing
from pathlib import Path

from harness import BUILD, PATIENCE_SECONDS, QUICK, find
from sweeping import SMALL, SweepTest, outcomes

OLD_DATABASE = Path(__file__).resolve().parents[1] / "data/stored/0.1.0/results.sql"
OLD_RUN = "2bc3186f2533"
FAULTS = ("kill", "full")
UNSHARE = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
CAN_MOUNT = subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


class StoredTest(SweepTest):
    """Its home starts with one run, in a database that still has to be migrated."""

    def setUp(self):
        super().setUp()
        self.build("scripted")
        self.bench = ["bench", self.model, "--backend", "cpu"]
        self.database = self.home / "data/results.sqlite"
        with closing(sqlite3.connect(self.database)) as database:
            database.executescript(OLD_DATABASE.read_text())
        unmigrated = self.database.read_bytes()
        self.old_run = self.document("show", OLD_RUN)
        self.database.write_bytes(unmigrated)

    def table(self, name, rows=3):
        lines = (f"| {name} | tg{row + 1} | 5.0 |\n" for row in range(rows))
        (self.home / name).write_text("| model | test | t/s |\n" + "".join(lines))
        return name

    def counts(self):
        return [run["result_count"] for run in self.document("runs")["runs"]]

    def assert_history_is_whole(self):
        self.assertEqual(self.document("show", OLD_RUN), self.old_run)
        with closing(sqlite3.connect(self.database)) as database:
            self.assertEqual(list(database.execute("PRAGMA integrity_check")), [("ok",)])


class FaultTest(StoredTest):
    def after_each_fault(self, *arguments, stride=1):
        """Runs a command from the same start, to meet each fault at each change to a file."""
        start = self.home / "start"
        folders = [self.home / name for name in ("data", "cache", "results", "out")]
        for folder in filter(Path.exists, folders):
            shutil.copytree(folder, start / folder.name)
        for fault in FAULTS:
            for call in itertools.count(1, stride):
                for folder in folders:
                    shutil.rmtree(folder, ignore_errors=True)
                shutil.copytree(start, self.home, dirs_exist_ok=True)
                self.log.unlink(missing_ok=True)
                process = self.start(
                    *arguments,
                    LD_PRELOAD=str(BUILD / "tests/libfaulty_disk.so"),
                    DYNO_FAULT=f"{fault}:{call}",
                )
                errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
                if "[fault]" not in errors:
                    self.assertEqual(process.returncode, 0, errors)
                    self.assertGreater(call, 2, "the command met no fault")
                    break
                expected = [-signal.SIGKILL] if fault == "kill" else [0, 1]
                self.assertIn(process.returncode, expected, errors)
                if process.returncode == 1:
                    self.assertRegex(errors, "space|disk")
                yield process.returncode

    def test_without_locks_another_writers_partial_file_is_left_alone(self):
        other = self.home / "m.gguf.partial-0"
        other.write_text("half written")
        no_locks = {"LD_PRELOAD": str(BUILD / "tests/libfaulty_disk.so"), "DYNO_NO_LOCKS": "1"}
        self.dyno("model", "synth", "SmolLM2-135M:layers=1", "-o", "m.gguf", **no_locks)
        self.assertEqual(other.read_text(), "half written")
        self.assertEqual((self.home / "m.gguf").read_bytes(), self.model.read_bytes())

    def test_an_import_and_its_migration_are_whole_or_absent(self):
        seen = set()
        for code in self.after_each_fault("import", self.table("a.md")):
            self.assert_history_is_whole()
            seen.add(tuple(self.counts()))
            if code == 0:
                self.assertEqual(self.counts(), [3, 6])
            self.dyno("import", "a.md")
            self.assertEqual(self.counts(), [3, 6])
        self.assertIn((6,), seen)
        self.assertLessEqual(seen, {(6,), (3, 6)})

    def test_a_bench_keeps_every_round_before_the_one_being_saved(self):
        kept_rounds = set()
        for code in self.after_each_fault(*self.bench, "-p", "0", "-n", "2", "-r", "3", stride=5):
            self.assert_history_is_whole()
            last = self.document("show", "last")
            kept = 0 if last == self.old_run else len(find(last, "cpu", "tg2")["samples"])
            kept_rounds.add(kept)
            if code < 0:
                self.assertGreaterEqual(kept, self.calls().count(["scripted", "load"]) - 1)
            else:
                self.assertEqual(code, 0)
        self.assertLessEqual({0, 1, 2}, kept_rounds)

    def test_a_baseline_is_the_old_one_or_the_new(self):
        kernels = ["kernels", "--case", "matmul/q4_0-64x64-t1", "-r", "1"]
        self.dyno(*kernels, "--save-baseline")
        for _ in self.after_each_fault(*kernels, "--save-baseline", stride=7):
            self.assertEqual(len(self.document(*kernels, "--compare")["comparisons"]), 1)

    def test_a_sweep_goes_on_from_its_finished_cells(self):
        bench = self.home / "llama-bench"
        bench.write_text(
            f'#!/bin/sh\necho "$*" >> "{self.log}"\n'
            "printf '%s\\n' '-m, x' '-t, x' '-p, x' '-n, x' '-r, x' '-o, x <json>'\n"
            """echo '{"n_prompt": 4, "avg_ts": 1} {"n_gen": 2, "avg_ts": 1}'\n"""
        )
        bench.chmod(0o755)
        environment = '[environment]\nname = "e"\nllama_bench = "./llama-bench"'
        self.write_plan(f"{SMALL}threads = [1, 2]\n{environment}")
        for _ in self.after_each_fault("sweep", self.plan, stride=9):
            finished = len(list(self.results.glob(".llm-dyno/*.log.json")))
            self.log.unlink(missing_ok=True)
            self.assertEqual(outcomes(self.sweep()), {"e": ["ok"] * 4})
            self.assertLessEqual(len(self.cell_calls()), 2 - finished)
            self.assert_history_is_whole()

    def test_a_replaced_file_is_the_old_one_or_the_new_and_leaves_nothing_behind(self):
        for command, path, stride in (
            (["report", OLD_RUN, "-o", "out/r.html"], "out/r.html", 1),
            (["probe", "--force"], "cache/fingerprint.json", 2),
        ):
            file = self.home / path
            self.dyno(*command)
            size = file.stat().st_size
            for _ in self.after_each_fault(*command, stride=stride):
                self.assertEqual(file.stat().st_size, size)
                self.dyno(*command)
                self.assertEqual(list(file.parent.iterdir()), [file])
            shutil.rmtree(self.home / "start")

    def test_a_damaged_database_survives_its_own_repair(self):
        self.dyno("import", self.table("a.md", 100))
        damaged = self.database.read_bytes()[:-4096]
        self.database.write_bytes(damaged)
        for _ in self.after_each_fault("runs", stride=7):
            self.assert_history_is_whole()
            self.assertEqual((self.home / "data/results.sqlite.damaged-1").read_bytes(), damaged)


class DamageTest(StoredTest):
    def test_a_file_that_is_no_database_is_set_aside_each_time(self):
        for number, command in enumerate((["runs"], [*self.bench, *QUICK]), start=1):
            self.database.write_text(f"garbage {number}" * 500)
            self.assertIn(f"results.sqlite.damaged-{number}", self.dyno(*command).stderr)
        self.assertEqual(len(self.counts()), 1)
        for number in (1, 2):
            aside = self.home / f"data/results.sqlite.damaged-{number}"
            self.assertEqual(aside.read_text(), f"garbage {number}" * 500)

    def test_a_lost_page_costs_only_its_own_results(self):
        self.dyno("import", self.table("a.md", 300))
        content = bytearray(self.database.read_bytes())
        page = content.index(b'"test":"tg150"') // 4096 * 4096
        content[page : page + 4096] = bytes(4096)
        self.database.write_bytes(content)
        kept = len(self.document("show", "last")["results"])
        self.assertIn(kept, range(285, 300))
        self.assert_history_is_whole()
        self.assertIn(f"{300 - kept} new", self.dyno("import", "a.md").stderr)

    def test_eight_commands_at_once_all_succeed(self):
        sound = self.database.read_bytes()
        for start, earlier_runs in ((sound, 1), (b"", 0), (b"garbage" * 999, 0)):
            self.database.write_bytes(start)
            (self.home / "cache/fingerprint.json").unlink()
            commands = [["import", self.table(name, 50)] for name in ("a.md", "b.md", "a.md")]
            commands += [[*self.bench, *QUICK]] * 2 + [["probe"], ["runs"]]
            commands += [["kernels", "--case", "matmul/q4_0-64x64-t1", "-r", "1"]]
            for process in [self.start(*command) for command in commands]:
                errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
                self.assertEqual(process.returncode, 0, errors)
                self.assertNotIn("not being saved", errors)
            runs = self.document("runs")["runs"]
            self.assertEqual(sum(run["command"] != "probe" for run in runs), earlier_runs + 5)
            self.assertTrue(all(run["complete"] for run in runs))
        self.assertEqual(len(list(self.home.glob("data/*.damaged-*"))), 1)

    def test_eight_writers_of_one_model_leave_one_whole_file(self):
        synth = ["model", "synth", "SmolLM2-135M:layers=1", "-o", "out/m.gguf"]
        self.assertEqual([p.wait() for p in [self.start(*synth) for _ in range(8)]], [0] * 8)
        [file] = (self.home / "out").iterdir()
        self.assertTrue(file.read_bytes() == self.model.read_bytes())

    def test_a_limit_on_the_size_of_files_is_an_error_and_no_signal(self):
        self.launcher = ["prlimit", "--fsize=100000"]
        outcome = self.dyno("model", "synth", "SmolLM2-135M:layers=1", "-o", "out/m", code=1)
        self.assertIn("Free some space", outcome.stderr)
        self.assertEqual(list((self.home / "out").iterdir()), [])


@unittest.skipUnless(CAN_MOUNT, "needs a mount namespace")
class MountTest(StoredTest):
    def mounted(self, script):
        """Commands then run after this script, with mounts that only they see."""
        self.launcher = [*UNSHARE, "sh", "-ec", script + '; "$@"', "sh"]

    def test_a_read_only_home_is_read_and_still_measures(self):
        self.dyno("import", self.table("a.md"))
        self.mounted("for d in data cache; do mount --bind -o ro $d $d; done")
        self.assertEqual(self.counts(), [3, 6])
        self.assertEqual(self.document("show", OLD_RUN), self.old_run)
        self.dyno("report", "-o", "r.html")
        self.dyno("predict", self.model)
        outcome = self.dyno(*self.bench, *QUICK, "--json")
        self.assertEqual(find(json.loads(outcome.stdout), "cpu", "tg2")["status"], "ok")
        self.assertIn("not being saved", outcome.stderr)
        for command in (
            ["import", self.table("b.md")],
            ["report"],
            ["bench", "synthetic:SmolLM2-135M:layers=1", "--backend", "cpu", *QUICK],
        ):
            outcome = self.dyno(*command, code=1)
            self.assertIn("LLM_DYNO_HOME", outcome.stdout + outcome.stderr)

    def test_an_older_database_is_read_where_it_cannot_be_migrated(self):
        self.mounted("mount --bind -o ro data data")
        self.assertEqual(self.document("show", OLD_RUN), self.old_run)

    def test_a_full_disk_costs_only_what_does_not_fit(self):
        self.dyno("runs")
        (self.home / "data").rename(self.home / "kept")
        (self.home / "data").mkdir()
        self.mounted(
            "mount -t tmpfs -o size=256k none data; cp -a kept/. data; "
            "cat /dev/zero > data/filler 2>/dev/null || trap 'cp data/results.* kept' EXIT"
        )
        self.assertIn("disk is full", self.dyno("import", self.table("a.md"), code=1).stderr)
        outcome = self.dyno(*self.bench, *QUICK)
        self.assertIn("not being saved", outcome.stderr)
        self.assertIn("tg2", outcome.stdout)
        self.launcher = ()
        (self.home / "data").rmdir()
        (self.home / "kept").rename(self.home / "data")
        self.assert_history_is_whole()
        self.assertEqual(self.counts(), [6])
