"""`clean` removes what we wrote and can make again, and nothing else."""

import fcntl
import shutil

from harness import QUICK, CommandTest, wait_until

SYNTHETIC = "synthetic:SmolLM2-135M:layers=1"
TUNED = "models/manifests/registry.ollama.ai/library/tuned/latest"


class CleanTest(CommandTest):
    def put(self, name):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
        return path

    def files(self):
        return {path for path in self.home.rglob("*") if path.is_file()}

    def test_only_our_own_files_go(self):
        self.dyno("bench", SYNTHETIC, *self.scripted(), *QUICK, "--html")
        [model] = self.home.glob("cache/synthetic-*/*.gguf")
        [report] = self.home.glob("data/reports/*.html")
        leftovers = [
            "cache/fingerprint.json.partial-0",
            "cache/synthetic-1/synthetic_Qwen3-8B_Q4_0.gguf.partial-1",
            "data/profiles/plans-chip-0123abcd.json.partial-0",
            "data/baselines/default/baseline.json.partial-0",
            f"cache/ollama-4194999/{TUNED}",
        ]
        ours = {model, report, *map(self.put, leftovers)}
        for name in (
            "data/mine/photos.partial-2024/a.jpg",
            "data/mine/thesis.partial-draft",
            "data/profiles/notes.partial-1",
            "data/reports/q3-finance.html",
            "cache/synthetic-x/mine.gguf",
            "cache/synthetic-1/synthetic_mine.gguf",
            "cache/ollama-4194998/notes.txt",
        ):
            self.put(name)
        shutil.copy(model, model.with_name("synthetic_my-copy.gguf"))
        before = self.files()
        self.assertEqual(len(self.dyno("clean", "--dry-run").stdout.splitlines()), len(ours))
        self.assertEqual(self.files(), before)
        self.dyno("clean")
        self.assertEqual(before - self.files(), ours)
        self.assertIn("nothing to remove", self.dyno("clean").stderr)

    def test_a_file_that_is_being_written_stays(self):
        with self.put("cache/fingerprint.json.partial-0").open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.assertEqual(self.dyno("clean").stdout, "")

    def test_a_synthetic_model_that_is_being_measured_stays(self):
        self.start("bench", SYNTHETIC, *self.scripted("hang"), *QUICK)
        wait_until(self.calls)
        # With a lock of its own, it runs as it would between two of the other's rounds.
        self.assertEqual(self.dyno("clean", LLM_DYNO_LOCK=str(self.home / "other")).stdout, "")
