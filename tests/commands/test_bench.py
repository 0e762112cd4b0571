import csv
import io
import json
import shutil
import statistics

from harness import QUICK, CommandTest, find


class BenchTest(CommandTest):
    def test_results_follow_the_format_and_are_stored(self):
        sizes = ["-p", "8", "--steps", "3", "-t", "1"]
        document = self.document("bench", self.model, "--backend", "cpu", *sizes)
        self.assertEqual((document["schema"], document["run"]["command"]), (1, "bench"))
        self.assertRegex(document["run"]["started"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")
        self.assertEqual(
            [(result["test"], result["unit"]) for result in document["results"]],
            [
                ("pp8", "tok/s"),
                ("tg3", "tok/s"),
                ("load", "ms"),
                ("upload", "ms"),
                ("first-forward", "ms"),
                ("memory", "bytes"),
            ],
        )
        for result in document["results"]:
            samples = result["samples"]
            self.assertEqual(len(samples), 6)
            self.assertAlmostEqual(result["value"], statistics.median(samples))
            self.assertEqual((result["low"], result["high"]), (min(samples), max(samples)))
            self.assertEqual(result["model"], "synthetic:SmolLM2-135M:Q4_K_M:layers=1")
            self.assertEqual(result["settings"]["threads"], 1)
        self.assertGreater(find(document, "cpu", "tg3")["ceiling"], 0)

        run = document["run"]["id"]
        self.assertEqual(self.document("show", run[:6]), document)
        self.assertIn(run, self.dyno("runs").stdout)
        self.assertEqual([entry["id"] for entry in self.document("runs")["runs"]], [run])
        lines = self.dyno("show", "last", "--format", "jsonl").stdout.splitlines()
        self.assertEqual([json.loads(line) for line in lines], document["results"])
        rows = csv.DictReader(io.StringIO(self.dyno("show", run, "--format", "csv").stdout))
        self.assertEqual(
            [float(row["value"]) for row in rows], [r["value"] for r in document["results"]]
        )

    def test_backends_alternate_in_fresh_processes(self):
        backends = [*self.scripted(name="A"), *self.scripted("offload", name="B")]
        document = self.document("bench", self.model, *backends, "-p", "4", "-n", "2", "-r", "4")
        self.assertEqual("".join(call["name"] for call in self.calls()), "ABBAABBA")
        on_cpu = find(document, "llama-bench-1", "tg2")
        self.assertEqual(on_cpu["samples"], [1e6, 1e6 + 1, 1e6 + 2, 1e6 + 3])
        self.assertNotIn("low", on_cpu)
        self.assertIn("ceiling", on_cpu)
        on_gpu = find(document, "llama-bench-2", "tg2")
        self.assertEqual(on_gpu["device"], "Card")
        self.assertNotIn("ceiling", on_gpu)

    def test_lists_and_ranges_give_every_combination(self):
        sweep = ["-p", "2-4*2", "-n", "0", "-d", "0,70", "-t", "1,2", "-r", "1"]
        document = self.document("bench", self.model, "--backend", "cpu", *self.scripted(), *sweep)
        self.assertCountEqual(
            [
                (r["label"], r["test"], r["depth"], r["settings"]["threads"])
                for r in document["results"]
                if r["unit"] == "tok/s" and r["status"] == "ok"
            ],
            [
                (label, test, depth, threads)
                for label in ("cpu", "llama-bench")
                for test in ("pp2", "pp4")
                for depth in (0, 70)
                for threads in (1, 2)
            ],
        )

    def test_a_slow_backend_shortens_only_its_own_tests_unless_they_are_compared(self):
        def tests(*arguments):
            results = self.document("bench", self.model, *arguments)["results"]
            return {result["test"] for result in results if result["unit"] == "tok/s"}

        slow = self.scripted("crawl", name="B")
        self.assertEqual(tests(*self.scripted(), "--max-secs", "600"), {"pp512", "tg128"})
        self.assertEqual(tests(*self.scripted(), *slow), {"pp512", "tg128", "pp8", "tg2"})
        compared = ["--compare", "--threshold", "99%", "--max-secs", "20"]
        self.assertEqual(tests(*slow, *self.scripted(), *compared), {"pp8", "tg2"})
        self.assertEqual(tests(*slow, "-r", "1"), {"pp512", "tg128"})
        self.assertEqual(tests(*slow, "--steps", "50", "--max-secs", "20"), {"pp8", "tg50"})

    def test_a_spent_budget_ends_the_rounds_and_says_so(self):
        work = ["-p", "4", "-n", "2", "--max-secs", "0.5"]
        document = self.document("bench", self.model, *self.scripted("dawdle"), *work)
        result = find(document, "llama-bench", "tg2")
        self.assertEqual(len(result["samples"]), 1)
        self.assertIn("budget-spent", [warning["code"] for warning in result["warnings"]])

    def test_each_failure_is_a_row_and_the_others_still_run(self):
        backends = ["--backend", "llama-bench=/no/such/program"]
        for behaviour in ("crash", "hang", "babble", "stall"):
            backends += self.scripted(behaviour, name=behaviour)
        backends += self.scripted()
        document = self.document("bench", self.model, *backends, *QUICK, "--max-secs", "1", code=1)
        expected = [
            ("unavailable", "/no/such/program was not found"),
            ("error", "signal 6.*\ncrash is about to crash"),
            ("timeout", "did not finish.*\nhang is about to hang"),
            ("error", "no result for pp4"),
            ("error", "speed of 0"),
        ]
        for number, (status, reason) in enumerate(expected, start=1):
            result = find(document, f"llama-bench-{number}", "tg2")
            self.assertEqual(result["status"], status)
            self.assertRegex(result["reason"], reason)
            self.assertNotIn("value", result)
        self.assertEqual(find(document, "llama-bench-6", "tg2")["status"], "ok")
        self.assertIn("crash is about to crash", self.dyno("show", "last").stdout)

    def test_a_build_that_cannot_start_shows_its_own_complaint(self):
        broken = "llama-bench=sh -c 'echo libggml.so is missing >&2; exit 127'"
        table = self.dyno(
            "bench", self.model, "--backend", broken, *QUICK, "-d", "2", code=1
        ).stdout
        self.assertIn("libggml.so is missing\n", table)

    def test_a_missing_backend_fails_only_when_named(self):
        document = self.document("bench", self.model, *QUICK, PATH=str(self.home))
        self.assertEqual(find(document, "llama-bench", "tg2")["status"], "unavailable")
        self.assertEqual(find(document, "cpu", "tg2")["status"], "ok")
        self.dyno("bench", self.model, "--backend", "llama-bench", code=1, PATH=str(self.home))

    def test_a_command_is_never_run_by_a_shell(self):
        self.dyno("bench", self.model, *QUICK, "--backend", "llama-bench=true; touch x", code=1)
        self.dyno("bench", self.model, *QUICK, "--backend", "llama-bench=true $(touch x)", code=1)
        self.assertFalse((self.home / "x").exists())

    def test_a_gpu_counts_towards_free_memory(self):
        # Twelve million positions of this model take 276 GB.
        self.dyno("model", "synth", "SmolLM2-135M", "-o", "m.gguf")
        bench = ["bench", "m.gguf", *QUICK, "-d", "12000000", "--max-secs", "60"]
        self.assertIn("of KV cache", self.dyno(*bench, *self.scripted(), code=1).stdout)
        self.dyno(*bench, *self.scripted(), "--no-memory-check")
        self.dyno(*bench, *self.scripted("offload"))

    def test_an_unwritable_home_costs_only_the_history(self):
        self.build("scripted")
        shutil.rmtree(self.home / "cache")
        (self.home / "cache").write_text("not a folder")
        (self.home / "data/results.sqlite").mkdir()
        outcome = self.dyno("bench", self.model, "--backend", "cpu", *QUICK)
        self.assertIn("will be probed again", outcome.stderr)
        self.assertIn("tg2", outcome.stdout)
        self.assertIn("not being saved", outcome.stderr)

    def test_wrong_usage_exits_with_two(self):
        for arguments in (
            ["--backend", "gpu"],
            ["--kv-type", "q2"],
            ["--format", "xml"],
            ["-r", "0"],
            ["-p", "0", "-n", "0"],
            ["--no-such-flag"],
        ):
            outcome = self.dyno("bench", self.model, *arguments, code=2)
            self.assertEqual(outcome.stdout, "")
            self.assertIn("error:", outcome.stderr)
        self.assertIn("bench", self.dyno().stdout)

    def test_the_probe_is_cached_until_forced_or_damaged(self):
        def samples(*arguments):
            return [r["samples"] for r in self.document("probe", *arguments)["results"]]

        first = samples()
        self.assertEqual(samples(), first)
        document = self.document("probe")
        self.assertGreaterEqual(
            document["results"][0]["settings"]["buffer_bytes"],
            4 * document["run"]["machine"]["cache_bytes"],
        )
        self.build("scripted")
        self.assertEqual(samples("--force")[0], [10, 20])
        (self.home / "cache/fingerprint.json").write_text("{")
        self.assertNotIn("cached", self.dyno("probe").stderr)

    def test_a_backend_that_cannot_run_is_reported_while_the_others_still_do(self):
        backends = ["--backend", "gone:=llama-bench=/nowhere/llama-bench", *self.scripted("hang")]
        process = self.start("bench", self.model, *backends, *QUICK)
        self.assertIn("the others go on without gone", process.stderr.readline())
        self.assertIsNone(process.poll())

    def test_markdown_folds_all_but_the_verdict_and_what_it_is_about(self):
        backends = [*self.scripted(name="A"), *self.scripted(name="B")]
        shared = self.dyno("bench", self.model, *backends, *QUICK, "--format", "md").stdout
        unfolded, folded = shared.split("<details>")
        for part in ("| verdict |", "Hardware: ", "Model: synthetic:", "scripted"):
            self.assertIn(part, unfolded)
            self.assertNotIn(part, folded)
        self.assertIn("| decode tg2 |", folded)
        self.assertNotIn("| decode tg2 |", unfolded)
