"""A backend that is defined in one file, support/added_backend.cc, works in every command."""

from harness import BUILD, PROGRAM, find
from sweeping import SMALL, SweepTest


class AddedBackendTest(SweepTest):
    executable = BUILD / "bin/llm-dyno-with-added-backend"

    def report(self):
        self.dyno("report", "last", "-o", "report.html")
        return (self.home / "report.html").read_text()

    def test_bench_times_labels_compares_and_reports_it(self):
        backends = ["--backend", "slow:=paced=10", "--backend", "quick:=Paced=20"]
        document = self.document("bench", self.model, "-p", 4, "-n", 2, *backends)
        decode = find(document, "quick", "tg2")
        self.assertEqual((decode["backend"], decode["value"]), ("paced", 20))
        self.assertEqual((decode["device"], decode["settings"]["pace"]), ("Metronome", "20"))
        self.assertIn("ceiling", decode)
        self.assertEqual(find(document, "slow", "pp4")["value"], 100)
        self.assertEqual([c["verdict"] for c in document["comparisons"]], ["faster"] * 2)
        self.assertIn("Metronome", self.report())

        # A program that lacks the backend still shows what it stored.
        self.executable = PROGRAM
        self.assertEqual(self.document("show", "last")["results"], document["results"])

    def test_a_sweep_ranks_and_reports_it(self):
        self.write_plan(
            SMALL
            + '[[environment]]\nname = "here"\nbackend = "paced=10"\n'
            + '[[environment]]\nname = "launched"\nbackend = "paced=30"\nlauncher = "nice"\n'
        )
        self.assertEqual([r["value"] for r in self.sweep()["results"]], [100, 10, 300, 30])
        self.assertRegex(self.dyno("show", "last").stdout, r"tg2 +10.0 +30.0 +launched \+200%")
        self.assertIn("launched +200%", self.report())

    def test_usage_errors_and_the_help_list_it(self):
        refusal = self.dyno("bench", self.model, "--backend", "none", code=2)
        self.assertIn("paced[=SPEED]", refusal.stderr)
        self.assertIn("paced[=SPEED]", self.dyno("bench", "--help").stdout)
