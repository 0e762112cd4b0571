import json
import signal

from harness import CommandTest, find, wait_until


class SettingsSearchTest(CommandTest):
    def tune(self, behaviour, *flags):
        return ["tune", self.model, *self.scripted(behaviour), "-t", "1", *flags]

    def advice(self, document):
        return {advice["code"]: advice["message"] for advice in document["advice"]}

    def test_the_winner_is_confirmed_and_a_crash_only_rules_a_setting_out(self):
        document = self.document(*self.tune("mind-settings", "-p", "256", "-n", "4", "-d", "8"))
        best = find(document, "best", "pp256+tg4")
        self.assertEqual((best["settings"]["ubatch"], best["unit"]), (128, "ms"))
        self.assertEqual([row["verdict"] for row in document["comparisons"]], ["faster"])
        self.assertRegex(
            self.advice(document)["command"], r"\nllama-server -m '.*' -np 1 .*-ub 128$"
        )
        self.assertNotIn(" -c ", self.advice(document)["command"])
        ruled_out = [r["settings"]["ubatch"] for r in document["results"] if r["status"] != "ok"]
        self.assertEqual(ruled_out, [64])
        calls = [call["flags"] for call in self.calls()]
        self.assertEqual({(call["-p"], call["-d"]) for call in calls}, {("256", "8"), ("0", "264")})
        self.assertFalse(any("-ctk" in call for call in calls))
        self.assertIn("ubatch=128", self.dyno("show", "last").stdout)

    def test_the_defaults_stand_unless_something_is_clearly_better(self):
        document = self.document(*self.tune("work", "--allow-accuracy-change", "--audit"))
        self.assertEqual(list(self.advice(document)), ["defaults-stand"])
        self.assertTrue(any("-ctk" in call["flags"] for call in self.calls()))
        self.assertEqual(document["results"][0]["metrics"]["grid_size"], 10)

    def test_a_label_names_the_backend_of_a_search(self):
        flag, backend = self.scripted("work")
        self.dyno("tune", self.model, flag, f"nightly:={backend}", "-t", "1", "-r", "1")
        self.assertIn(" on nightly: tg32", self.dyno("show", "last").stdout)

    def test_an_interrupt_gives_the_best_so_far(self):
        process = self.start(*self.tune("crawl,work,hang"), "--json")
        wait_until(lambda: len(self.calls()) == 3)
        process.send_signal(signal.SIGINT)
        document = json.loads(process.communicate()[0])
        self.assertEqual(process.returncode, 130)
        self.assertIn("threads=1", self.advice(document)["unconfirmed"])

    def test_what_cannot_work_is_refused(self):
        self.assertIn("No settings worked", self.dyno(*self.tune("crash"), code=1).stdout)
        server = ["tune", self.model, "--backend", "ollama=http://127.0.0.1:9"]
        self.assertIn("never changes a running server", self.dyno(*server, code=2).stderr)
        for ignored in (
            ["--precision", "1%"],
            ["--max-secs", "9"],
            ["--goal", "decode", "-p", "9"],
        ):
            self.assertIn("no use for", self.dyno(*self.tune("work", *ignored), code=2).stderr)
        huge = ["tune", "synthetic:gpt-oss-120b:F32:layers=100", *self.scripted()]
        self.assertIn("does not fit", self.dyno(*huge, code=1).stderr)
