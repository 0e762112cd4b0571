"""What commands do on a machine that is busy, suspended, or has a slow backend."""

import json
import os
import re
import signal
import subprocess
import sys

from harness import QUICK, CommandTest, find, wait_until

# Empty, it is the default. The harness otherwise tolerates any load.
WATCHING = {"LLM_DYNO_MAX_LOAD": ""}


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


class BusyMachineTest(CommandTest):
    def keep_busy(self):
        for _ in os.sched_getaffinity(0):
            spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            self.addCleanup(spinner.wait)
            self.addCleanup(spinner.kill)

    def trust_fingerprint(self):
        """Makes the harness's probe pass for one that was taken under the default tolerance."""
        path = self.home / "cache/fingerprint.json"
        fingerprint = json.loads(path.read_text())
        fingerprint["machine"].pop("max_load", None)
        path.write_text(json.dumps(fingerprint))

    def test_figures_are_marked_and_nothing_is_kept_or_concluded(self):
        self.trust_fingerprint()
        self.keep_busy()
        backends = ["--backend", "cpu", *self.scripted(name="A"), *self.scripted(name="B")]
        arguments = ["bench", self.model, *backends, "-p", "0", "-n", "2", "-r", "2"]
        document = self.document(*arguments, "--tuning", "startup", **WATCHING)
        speed = find(document, "cpu", "tg2")
        self.assertEqual((speed["metrics"]["disturbed"], codes(speed)[0]), (True, "other-load"))
        self.assertNotIn("ceiling", speed)
        self.assertEqual(speed["settings"]["tuned_plans"], 0)
        self.assertIn("busy", document["comparisons"][0]["reason"])
        self.assertEqual([advice["code"] for advice in document["advice"]], ["other-load"])
        shown = self.dyno("show", "last").stdout
        self.assertTrue(shown.startswith("The machine was busy"), shown)
        # The times of load, upload, the first and the average forward, and the speed.
        rows = [line for line in shown.splitlines() if re.match(r"cpu +\d", line)]
        self.assertEqual("".join(rows).count("*"), 5, shown)
        bases = {r["basis"] for r in self.document("predict", self.model)["results"]}
        self.assertEqual(bases, {"estimated"})

    def test_generate_marks_its_speeds(self):
        self.keep_busy()
        generate = ["generate", self.model, "-p", "Once upon", "-n", "3", "-t", "1"]
        self.assertRegex(self.dyno(*generate, **WATCHING).stderr, r"(?s)was busy.*\d\* tok/s")

    def test_what_was_measured_under_a_higher_tolerance_is_not_used_under_a_lower_one(self):
        def bases(**variables):
            predict = ["predict", model, "-p", "0", "-n", "2", "-d", "0", *self.scripted("crawl")]
            return {result["basis"] for result in self.document(*predict, **variables)["results"]}

        model = "synthetic:Llama-3.2-1B:layers=1"
        self.dyno("bench", model, *self.scripted("crawl"), *QUICK)
        self.forget_warnings()
        self.assertIn("measured", bases())
        (self.home / "cache/fingerprint.json").unlink()
        self.assertIn("max_load", self.document("probe")["run"]["machine"])
        self.assertIn("are cached", self.dyno("probe").stderr)
        self.assertNotIn("are cached", self.dyno("probe", **WATCHING).stderr)
        self.trust_fingerprint()
        self.assertEqual(bases(**WATCHING), {"estimated"})

    def test_a_fingerprint_whose_load_was_never_checked_is_measured_again(self):
        self.trust_fingerprint()
        path = self.home / "cache/fingerprint.json"
        old = json.loads(path.read_text())
        for result in old["results"]:
            del result["metrics"]["disturbed"]
        path.write_text(json.dumps(old))
        self.keep_busy()
        probed = self.document("probe", **WATCHING)
        self.assertNotEqual(probed["run"]["started"], old["measured"])
        self.assertTrue(probed["results"][0]["metrics"]["disturbed"])
        self.assertEqual(json.loads(path.read_text()), old)

    def test_a_sample_during_which_we_were_suspended_is_taken_again(self):
        host = self.start("bench", self.model, *self.scripted("pause host"), *QUICK, "--json")
        wait_until(lambda: (self.home / "paused").exists())
        host.send_signal(signal.SIGSTOP)
        subprocess.run(["sleep", "1"], check=True)
        host.send_signal(signal.SIGCONT)
        (self.home / "resumed").touch()
        speed = find(json.loads(host.communicate()[0]), "llama-bench", "tg2")
        self.assertEqual((len(speed["samples"]), speed["metrics"]["disturbed"]), (1, False))
        # On a crowded machine, a long wait for a CPU can pass for a second suspension.
        self.assertIn(len(self.calls()), (2, 3))

    def scripted(self, behaviour="work", name="A"):
        if behaviour != "pause host":
            return super().scripted(behaviour, name)
        flag, command = super().scripted()
        script = self.home / "waiting-llama-bench"
        # Only a round has -m; the calls that ask what the program can do are no samples.
        script.write_text(
            '#!/bin/sh\n[ "$1" != -m ] || { touch paused; until [ -e resumed ]; do sleep 0.05; '
            f'done; }}\nexec {command.removeprefix("llama-bench=")} "$@"\n'
        )
        script.chmod(0o755)
        return [flag, "llama-bench=./waiting-llama-bench"]
