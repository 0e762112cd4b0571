"""Baselines, verdicts and targets, on runtimes whose times are invented."""

import csv
import io
import json

from harness import QUICK, CommandTest, find

NORM, MATMUL = "norm/rms-64-t1", "matmul/f32-64x64-t64"
KERNELS = ["kernels", "--case", NORM, "--case", MATMUL]
TINY = ["-p", "4", "-n", "2"]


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
        self.assertEqual(self.verdicts(document), {NORM: "same", MATMUL: "slower"})
        old, new = (find(document, label, MATMUL) for label in ("baseline", "cpu"))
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
        self.assertIn(f"| {MATMUL} | slower, confirmed | 0.800 |", comment)
        rows = csv.DictReader(io.StringIO(self.dyno("show", "last", "--format", "csv").stdout))
        self.assertEqual(json.loads(list(rows)[-1]["comparison"]), row)
        # The slower build did not become the baseline, and a wider threshold lets it pass.
        lenient = self.document(*KERNELS, "-r", "7", "--compare", "fix/tiles", "--threshold", "30%")
        self.assertEqual(lenient["comparisons"][1]["ratio"], 0.8)

    def test_the_gate_works_with_few_rounds(self):
        self.save()
        self.build("new", matmul=0.002)
        document = self.document(*KERNELS, "--compare", "-r", "1", code=3)
        self.assertEqual(self.verdicts(document), {NORM: "inconclusive", MATMUL: "slower"})
        self.dyno(*KERNELS, "--save-baseline=", code=2)

    def test_a_slowdown_that_does_not_come_again_is_no_alarm(self):
        self.save()
        self.build("new", matmul=[0.002] * 7 + [0.001], norm=0.0005)
        document = self.document(*KERNELS, "--compare", "-r", "7")
        self.assertEqual(self.verdicts(document), {NORM: "faster", MATMUL: "same"})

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
        self.assertEqual(self.verdicts(document), {MATMUL: "same"})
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

    def pairs(self, document):
        """Maps each compared candidate's label to its baseline's label and its verdicts."""
        labels = {result["id"]: result["label"] for result in document["results"]}
        pairs = {}
        for row in document["comparisons"]:
            baseline = labels[row["baseline"]]
            pairs.setdefault(labels[row["candidate"]], [baseline]).append(row["verdict"])
            self.assertEqual(pairs[labels[row["candidate"]]][0], baseline)
        return pairs

    def labelled(self, label, behaviour="work"):
        flag, spec = self.scripted(behaviour, name=label)
        return [flag, f"{label}:={spec}"]

    def test_any_two_engines_get_a_verdict_with_the_default_rounds(self):
        self.build("new")
        bench = ["bench", self.model, *TINY, "--backend", "cpu", *self.scripted()]
        document = self.document(*bench)
        self.assertEqual(self.pairs(document), {"llama-bench": ["cpu", "faster", "faster"]})
        self.assertEqual(len(find(document, "cpu", "tg2")["samples"]), 10)
        document = self.document(*bench, "--against", "llama-bench", "-r", "7")
        self.assertEqual(self.pairs(document), {"cpu": ["llama-bench", "slower", "slower"]})
        page = self.dyno("show", "last").stdout
        self.assertIn("cpu against llama-bench: 2 slower\n", page)
        self.assertRegex(page, r"\ntg2 +slower +0.002 +0.002-0.002 +\S+\n")

    def test_llama_cpp_is_the_baseline_when_no_backend_is_named(self):
        self.build("new")
        program = self.home / "llama-bench"
        program.write_text(f'#!/bin/sh\nexec {self.scripted()[1].partition("=")[2]} "$@"\n')
        program.chmod(0o755)
        document = self.document("bench", self.model, *QUICK, PATH=str(self.home))
        # A build that has the llama runtime finds that too, and either one is llama.cpp.
        self.assertIn(self.pairs(document)["cpu"][0], ("llama", "llama-bench"))

    def test_verdicts_across_engines_never_gate(self):
        self.build("old")
        both = ["bench", self.model, *TINY, "-r", "7", "--backend", "cpu", *self.scripted("crawl")]
        saved = self.dyno(*both, "--save-baseline")
        self.assertIn("llama-bench against cpu: 2 slower", saved.stdout)
        self.assertIn("Saved the baseline", saved.stderr)
        document = self.document(*both, "--compare")
        self.assertEqual(self.pairs(document)["cpu"], ["baseline", "same", "same"])
        self.assertEqual(self.pairs(document)["llama-bench"][0], "baseline")
        self.assertEqual(len(find(document, "llama-bench", "tg2")["samples"]), 7)
        self.assertFalse(any(row["confirmed"] for row in document["comparisons"]))
        comment = self.dyno("show", "last", "--format", "md").stdout
        self.assertRegex(comment, r"^Against baseline 'default' of .*: 2 same\n")
        self.assertIn("Drop one", self.dyno(*both, "--compare", "--against", "cpu", code=2).stderr)

    def test_verdicts_across_engines_do_not_satisfy_compare(self):
        self.save(pp="unknown", tg="unknown")
        self.build("new")
        both = ["bench", self.model, *QUICK, "--backend", "cpu", *self.scripted()]
        outcome = self.dyno(*both, "--compare", code=1)
        self.assertIn("nothing was compared", outcome.stderr)
        self.assertEqual(self.pairs(self.document("show", "last"))["llama-bench"][0], "cpu")

    def test_a_baseline_that_cannot_run_gives_way_to_the_next(self):
        backends = ["--backend", "absent:=llama-bench=/no/such/program"]
        backends += [*self.labelled("late", "work,crash"), *self.labelled("a")]
        backends += self.labelled("b", "crawl")
        bench = ["bench", self.model, "-p", "0", "-n", "2", "-r", "6", *backends, "--compare"]
        self.assertEqual(self.pairs(self.document(*bench, code=1))["b"][0], "a")

    def test_against_gates_between_builds_of_one_engine(self):
        bench = ["bench", self.model, "-p", "0", "-n", "2", "-r", "1", "--compare"]
        bench += [*self.labelled("branch", "crawl"), *self.labelled("master")]
        document = self.document(*bench, "--against", "master", code=3)
        self.assertEqual(self.pairs(document), {"branch": ["master", "slower"]})

    def test_a_pair_with_different_tests_gets_a_note_instead_of_a_verdict(self):
        self.build("new")
        bench = ["bench", self.model, "--backend", "cpu", *self.scripted("crawl")]
        document = self.document(*bench)
        self.assertNotIn("comparisons", document)
        [note] = [advice for advice in document["advice"] if advice["code"] == "different-tests"]
        self.assertEqual(note["label"], "llama-bench")
        self.assertIn("no verdict on pp8 and tg2, because cpu ran pp512 and tg128", note["message"])
        document = self.document(*bench, "--against", "cpu")
        self.assertEqual(self.verdicts(document), {"pp8": "slower", "tg2": "slower"})

    def test_kernels_take_labels_and_against(self):
        self.build("new")
        kernels = [*KERNELS, "-r", "7", "--backend", "baseline:=cpu", "--backend", "b:=cpu"]
        document = self.document(*kernels)
        self.assertEqual(self.pairs(document), {"b": ["baseline", "same", "same"]})
        self.assertRegex(self.dyno("show", "last").stdout, f"{NORM} +baseline ")
        document = self.document(*kernels, "--against", "b")
        self.assertEqual(self.pairs(document), {"baseline": ["b", "same", "same"]})

    def test_a_repeated_label_or_an_unknown_one_is_wrong_usage(self):
        for command in (["bench", self.model], KERNELS):
            for arguments, message in (
                (["--backend", "x:=cpu", "--backend", "x:=cpu"], "label 'x'"),
                (["--backend", "x:=cpu", "--backend", "cpu", "--against", "y"], "are: x, cpu."),
                (["--backend", "cpu", "--against", "cpu"], "second backend"),
            ):
                self.assertIn(message, self.dyno(*command, *arguments, code=2).stderr)

    def test_stored_runs_are_compared_unpaired(self):
        self.build("old")
        first = self.document(*KERNELS, "-t", "1")["run"]["id"]
        self.build("new", norm=0.0011, matmul=0.002)
        self.dyno(*KERNELS, "-t", "2")
        document = self.document("compare", first, "last")
        self.assertEqual(self.verdicts(document), {NORM: "inconclusive", MATMUL: "slower"})
        self.assertIn("threads: 1 against 2", document["differences"])
        self.assertIn("Unpaired", self.dyno("compare", first[:5], "last").stdout)
        self.dyno("kernels", "--case", "norm/rms-8-t1", "-r", "1")
        self.assertIn("no measured test", self.dyno("compare", first, "last", code=1).stderr)

    def test_a_missed_target_fails_only_when_asked_to(self):
        self.build("new", matmul=0.004)
        (self.home / "targets.toml").write_text(
            f'[[target]]\ncase = "{NORM}"\nunder = "2 ms"\n'
            f'[[target]]\ncase = "{MATMUL}"\nunder = "1 ns"\n'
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
