"""Reports in a real browser."""

import json
import re
import shutil
import socket
import unittest
from pathlib import Path

from browser import CHROMIUM, Browser
from harness import QUICK, TEST_CACHE, CommandTest, wait_until

HOSTILE = "<img src=x onerror=alert(1)>&amp;"


@unittest.skipUnless(CHROMIUM, "needs Chromium")
class ReportTest(CommandTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, path, **options):
        self.browser.open(Path(path), **options)
        self.addCleanup(lambda: self.assertEqual(self.browser.complaints(), []))
        self.assertEqual(self.browser.complaints(), [])
        return self.browser

    def report(self, *arguments, **options):
        return self.open(self.dyno("report", *arguments).stdout.strip(), **options)

    def test_names_and_logs_stay_text_and_can_be_anonymized(self):
        model = self.home / f"{HOSTILE}.gguf"
        shutil.copy(self.model, model)
        backends = ["--backend", "cpu", *self.scripted("crash", name="</script><!--")]
        self.dyno("bench", model, *backends, *QUICK, "--html=sub/r.html", code=1)
        page = self.open(self.home / "sub/r.html")
        self.assertIn("</script><!-- is about to crash", page.texts(".failures")[0])
        self.assertIn(HOSTILE, page.texts(".typed")[0])
        self.assertEqual(page.texts("img"), [])
        self.assertRegex(page.texts("h2")[0], "^synthetic:SmolLM2-135M.*: bench$")
        self.assertRegex(page.texts("section > .card")[0], "^cpu runs pp4 at ")
        self.assertNotIn("over depth", page.charts())
        private = [self.home.name.split()[-1], str(Path(__file__).parent), socket.gethostname()]
        self.assertIn(private[0], page.texts("main")[0])
        data = self.report("last", "--anonymize").texts("#data")[0]
        self.assertEqual(
            [text for text in private if re.search(rf"\b{re.escape(text)}\b", data)], []
        )
        self.assertIn("Decode, tg2", self.browser.charts())

    def test_a_prediction_and_a_choice_of_quants_have_charts(self):
        self.dyno("predict", "--device", "RTX 3060", "--versus", "M4 Pro", "--html=p.html")
        page = self.open(self.home / "p.html")
        self.assertIn("Predicted decode on RTX 3060", page.charts())
        self.assertIn("Qwen3.5-2B", page.texts("table")[0])
        self.assertEqual(page.texts(".failures"), [])
        models = [TEST_CACHE / f"models/{quant}.gguf" for quant in ("Q8_0", "Q4_0")]
        if not all(model.exists() for model in models):
            self.skipTest("needs the real model")
        (self.home / "text.txt").write_text("The quick brown fox jumps over the lazy dog.")
        self.dyno("bench", *models, *QUICK, "--eval", "perplexity", "--eval-text", "text.txt")
        self.assertIn("Speed, size and loss", self.report("last").charts())

    def test_ten_thousand_results_are_filtered_and_sorted(self):
        for environment, speed in (("vulkan_radv", 3), ("rocm7", 2)):
            rows = [
                {"model_filename": f"m{n % 50}.gguf", "n_gen": 1 + n // 50, "avg_ts": speed + n}
                for n in range(5000)
            ]
            for model in range(50):
                text = "\n".join(json.dumps(row | {"n_prompt": 0}) for row in rows[model::50])
                (self.home / f"m{model}__{environment}.log").write_text(text)
        (self.home / "m0__vulkan_amdvlk.log").write_text("<b>\nmain: error: failed to load model\n")
        self.assertEqual(len(self.document("import", *self.home.glob("m*.log"))["results"]), 10001)
        page = self.report()
        self.assertEqual(len(page.texts("tbody tr")), 100)
        self.assertIn("<b>", page.texts(".failures pre")[-1])
        choose = "s = document.querySelector('select'); s.value = 'm7'; s.onchange()"
        page.value(choose)
        self.assertEqual(set(page.texts("tbody td:first-child")), {"m7"})
        page.value("i = document.querySelector('input'); i.value = 'TG9'; i.oninput()")
        self.assertEqual(page.texts(".count"), ["11 of 5001 rows"])
        column = "[...document.querySelectorAll('th button')].find(b => /radv/.test(b.textContent))"
        page.value(f"{column}.click(); {column}.click()")
        best = [float(text) for text in page.texts("td.best")]
        self.assertEqual((len(best), best), (11, sorted(best, reverse=True)))

    def test_an_imported_test_that_stands_twice_is_listed_twice(self):
        rows = [json.dumps({"n_prompt": 0, "n_gen": 8, "avg_ts": speed}) for speed in (12.5, 37.5)]
        (self.home / "twice.jsonl").write_text("\n".join(rows))
        self.dyno("import", "twice.jsonl")
        self.assertLessEqual({"12.5", "37.5"}, set(self.report().texts("td")))

    def test_history_marks_a_regression_and_other_commands_have_their_charts(self):
        for behaviour in ("work", "work", "crawl"):
            Path(self.log).unlink(missing_ok=True)
            script = self.home / "llama-bench"
            command = self.scripted(behaviour)[1].removeprefix("llama-bench=")
            script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            script.chmod(0o755)
            backend = ["--backend", f"llama-bench='{script}'"]
            self.dyno("bench", self.model, *backend, "-p", "0", "-n", "2", "-d", "0,8", "-r", "6")
        self.dyno("tune", self.model, "-p", "0", "-n", "1", "--no-run", "--budget-secs", "1")
        kernels = self.dyno("kernels", "--case", "norm/layer-768-t3", "-r", "1", "--html")
        self.open(re.search(r"Report: (.*)", kernels.stderr)[1])
        self.assertEqual(self.browser.charts(), "Roofline")
        page = self.report()
        self.assertRegex(self.browser.charts(), r"(?s)tuner's gains.*over depth")
        self.assertRegex(page.texts("#history option")[0], "^Regressed: .* tg2")
        self.assertRegex(page.texts("#history .alarm")[0], "100% slower")

    def test_it_is_opened_and_overwrites_nothing_else(self):
        self.assertIn("checkup", self.dyno("report", code=1).stderr)
        self.dyno("bench", self.model, *self.scripted(), *QUICK)
        viewer = self.home / "viewer"
        viewer.write_text('#!/bin/sh\ncp "$1" seen.part && mv seen.part seen.html\n')
        viewer.chmod(0o755)
        self.dyno("report", "--open", BROWSER=str(viewer))
        wait_until((self.home / "seen.html").exists)
        self.assertIn("left as it is", self.dyno("report", "-o", viewer, code=1).stderr)
