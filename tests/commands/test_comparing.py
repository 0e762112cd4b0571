"""Baselines, verdicts and targets, on runtimes whose times are invented."""

import csv
import io
import json

from harness import CommandTest, find

NORM, PRODUCT = "norm/rms-64-t1", "matmul/f32-64x64-t64"
KERNELS = ["kernels", "--case", NORM, "--case", PRODUCT]


class ComparingTest(CommandTest):
    def save(self, flag="--save-baseline", **times):
        self.build("old", **times)
        self.dyno(*KERNELS, "-r", "1", flag)
        self.log.unlink()

    def verdicts(self, document):
        return {row["test"]: row["verdict"] for row in document["comparisons"]}

    def test_a_confirmed_slowdown_exits_with_three(self):
        self.save("--save-baseline=fix/tiles")
        self.build("new", matmul=0.00125)
        again = "--save-baseline=fix/tiles"
        document = self.document(*KERNELS, "--compare=fix/tiles", again, code=3)
        self.assertEqual(self.verdicts(document), {NORM: "same", PRODUCT: "slower"})
        old, new = (find(document, label, PRODUCT) for label in ("baseline", "cpu"))
        row = document["comparisons"][1]
        self.assertEqual((row["baseline"], row["candidate"]), (old["id"], new["id"]))
        self.assertEqual((row["ratio"], row["high"], row["confirmed"]), (0.8, 0.8, True))
        self.assertNotEqual(old["settings"]["runtime_sha256"], new["settings"]["runtime_sha256"])
        self.assertGreater(len(new["samples"]), len(find(document, "cpu", NORM)["samples"]))

        turns = "".join(name[0] for name, event in self.calls() if event == "sample")
        self.assertTrue(turns.startswith("onnoonno"), turns)
        self.assertEqual(self.calls().count(["new", "hello"]), len(new["samples"]) + 2)

        self.assertEqual(self.document("show", "last"), document)
        comment = self.dyno("show", "last", "--format", "md").stdout
        self.assertRegex(comment, r"^Against baseline 'fix/tiles' of .*: 1 slower, 1 same\n")
        self.assertIn(f"| {PRODUCT} | slower, confirmed | 0.800 |", comment)
        rows = csv.DictReader(io.StringIO(self.dyno("show", "last", "--format", "csv").stdout))
        self.assertEqual(json.loads(list(rows)[-1]["comparison"]), row)
        # The slower build did not become the baseline, and a wider threshold lets it pass.
        lenient = self.document(*KERNELS, "-r", "7", "--compare", "fix/tiles", "--threshold", "30%")
        self.assertEqual(lenient["comparisons"][1]["ratio"], 0.8)

    def test_the_gate_works_with_few_rounds(self):
        self.save()
        self.build("new", matmul=0.002)
        document = self.document(*KERNELS, "--compare", "-r", "1", code=3)
        self.assertEqual(self.verdicts(document), {NORM: "inconclusive", PRODUCT: "slower"})
        self.dyno(*KERNELS, "--save-baseline=", code=2)

    def test_a_slowdown_that_does_not_come_again_is_no_alarm(self):
        self.save()
        self.build("new", matmul=[0.002] * 7 + [0.001], norm=0.0005)
        document = self.document(*KERNELS, "--compare", "-r", "7")
        self.assertEqual(self.verdicts(document), {NORM: "faster", PRODUCT: "same"})

    def test_precision_adds_rounds_where_they_are_needed(self):
        self.build("new", matmul=[0.002, 0.0005, 0.001])
        document = self.document(*KERNELS, "--precision", "1%", "--cooldown", "0.01")
        self.assertEqual([len(result["samples"]) for result in document["results"]], [6, 9])
        self.build("newer", matmul=[0.002, 0.001] * 500)
        results = self.document(*KERNELS, "--precision", "1", "--max-secs", "0.3")["results"]
        self.assertIn("imprecise", [warning["code"] for warning in results[1]["warnings"]])

    def test_drift_and_a_debug_build_are_named(self):
        rising = [0.001 * (1 + step / 10) for step in range(6)]
        self.build("new", build_type="Debug", norm=rising, matmul=rising)
        warnings = self.document(*KERNELS)["results"][0]["warnings"]
        self.assertLessEqual({"drift", "debug-build"}, {warning["code"] for warning in warnings})

    def test_only_what_both_builds_ran_is_compared(self):
        self.save(norm="unknown")
        self.build("new")
        document = self.document(*KERNELS, "--compare", "-r", "7")
        self.assertEqual(self.verdicts(document), {PRODUCT: "same"})
        self.assertEqual(len(find(document, "cpu", NORM)["samples"]), 7)
        outcome = self.dyno("kernels", "--case", NORM, "--compare", "-r", "1", code=1)
        self.assertIn("nothing was compared", outcome.stderr)
        self.assertIn("there is: default", self.dyno(*KERNELS, "--compare=x", code=1).stderr)

    def test_a_baseline_is_replaced_whole_unless_it_is_from_a_newer_release(self):
        self.save()
        self.save()
        folder = self.home / "data/baselines/default"
        self.assertEqual(len(list(folder.iterdir())), 2)
        saved = json.loads((folder / "baseline.json").read_text())
        self.assertEqual(saved["results"][0]["samples"], [1000])
        (folder / "baseline.json").write_text('{"format": 99}')
        for flag in ("--compare", "--save-baseline"):
            self.assertIn("newer llm-dyno", self.dyno(*KERNELS, flag, code=1).stderr)

    def test_bench_takes_the_same_baseline(self):
        self.save()
        self.build("new", tg=0.002)
        work = ["-p", "4", "-n", "2", "-r", "7"]
        document = self.document("bench", "--compare", self.model, *work, code=3)
        self.assertEqual(self.verdicts(document), {"pp4": "same", "tg2": "slower"})

    def test_two_llama_bench_builds_get_a_paired_verdict(self):
        bench = ["bench", self.model, "-p", "0", "-n", "2", "-r", "6"]
        bench += [*self.scripted(name="A"), *self.scripted("crawl", name="B")]
        [row] = self.document(*bench)["comparisons"]
        self.assertEqual((row["verdict"], row["paired"], row["confirmed"]), ("slower", True, False))
        self.dyno(*bench, "--compare", code=3)
        self.dyno(*bench, "--save-baseline", code=2)

    def test_stored_runs_are_compared_unpaired(self):
        self.build("old")
        first = self.document(*KERNELS, "-t", "1")["run"]["id"]
        self.build("new", norm=0.0011, matmul=0.002)
        self.dyno(*KERNELS, "-t", "2")
        document = self.document("compare", first, "last")
        self.assertEqual(self.verdicts(document), {NORM: "inconclusive", PRODUCT: "slower"})
        self.assertIn("threads: 1 against 2", document["differences"])
        self.assertIn("Unpaired", self.dyno("compare", first[:5], "last").stdout)
        self.dyno("kernels", "--case", "norm/rms-8-t1", "-r", "1")
        self.assertIn("no measured test", self.dyno("compare", first, "last", code=1).stderr)

    def test_a_missed_target_fails_only_when_asked_to(self):
        self.build("new", matmul=0.004)
        (self.home / "targets.toml").write_text(
            f'[[target]]\ncase = "{NORM}"\nunder = "2 ms"\n'
            f'[[target]]\ncase = "{PRODUCT}"\nunder = "1 ns"\n'
        )
        kernels = [*KERNELS, "-r", "1", "--targets", "targets.toml"]
        targets = self.document(*kernels)["targets"]
        self.assertEqual(
            [(target["status"], target["value"], target["ruled_out"]) for target in targets],
            [("met", 1000, False), ("missed", 4000, True)],
        )
        self.assertIn("ruled out", self.dyno(*kernels, "--fail-on-miss", code=3).stdout)
        defaults = self.dyno("kernels", "--bench", "lora", "--quick", "-r", "1", code=0).stdout
        self.assertIn("set for an Apple M4 Pro", defaults)
