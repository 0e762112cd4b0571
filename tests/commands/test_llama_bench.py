"""Where llama-bench ran, how it is found, and what happens to a model that overflows the GPU."""

import shutil
import sys
from pathlib import Path

from harness import QUICK, find
from scripted_hub import tiny_gguf
from sweeping import SMALL, SweepTest

GPU_BENCH = [sys.executable, "-S", Path(__file__).with_name("scripted_gpu_bench.py").resolve()]


class LlamaBenchTest(SweepTest):
    def setUp(self):
        super().setUp()
        self.backend = f"llama-bench='{self.program('gpu/llama-bench', GPU_BENCH)}'"

    def decode(self, flags="", code=0, **variables):
        bench = ["bench", self.model, *QUICK, "--backend", f"{self.backend} {flags}"]
        return find(self.document(*bench, code=code, **variables), "llama-bench", "tg2")

    def test_only_a_run_wholly_on_the_gpu_says_so(self):
        for fork, flags, device, ran_on in (
            ("new", "", "Card", "gpu"),
            ("new", "-dev none", "Chip", "cpu"),
            ("new", "-ngl 0", "Chip", None),
            ("new", "-ngl 1", "Card + CPU", None),
            ("new", "-nkvo 1", "Card + CPU", None),
            ("ik", "-ot exps=CPU", "Card + CPU", None),
            ("ik", "--fit 1", "Card", None),
        ):
            result = self.decode(flags, FORK=fork)
            seen = (result["device"], result["metrics"].get("ran_on"))
            self.assertEqual(seen, (device, ran_on), flags)

    def test_a_run_behind_a_remote_launcher_has_no_ceiling_and_calibrates_nothing(self):
        self.assertIn("ceiling", self.decode("-dev none"))
        stand_in = self.program("launchers/srun", ["env"])
        self.backend = self.backend.replace("=", f"='{stand_in}' ", 1)
        remote = self.decode("-dev none")
        self.assertNotIn("ceiling", remote)
        self.assertNotIn("ran_on", remote["metrics"])
        self.assertIn(
            "Hardware: another machine", self.dyno("show", "last", "--format", "md").stdout
        )

    def test_a_draft_is_run_by_neither_bench_nor_a_sweep(self):
        shutil.copy(self.model, self.home / "m-Q4_0.gguf")
        draft = self.home / "m-eagle3-f16.gguf"
        draft.write_bytes(tiny_gguf("x", architecture="eagle3"))
        refusal = self.dyno("bench", draft, *QUICK, "--backend", self.backend, code=1)
        self.assertIn("is a draft", refusal.stderr)
        self.assertEqual(self.cell_calls(), [])
        self.dyno("model", "show", draft)
        self.write_plan(SMALL + '[[environment]]\nname = "e"\n', ["*.gguf"])
        planned = self.dyno("sweep", self.plan, "--dry-run")
        self.assertIn("m-Q4_0", planned.stdout)
        self.assertNotIn("eagle3", planned.stdout)
        self.assertIn("is a draft", planned.stderr)

    def test_a_model_that_overflows_the_gpu_is_fitted_or_refused(self):
        fitted = self.decode(CARD_MIB="1", OVERFLOWS="1")
        self.assertEqual([" -fitt 1024" in call for call in self.cell_calls()], [True])
        self.assertIn("fitted", [warning["code"] for warning in fitted["warnings"]])
        self.assertNotIn("ran_on", fitted["metrics"])
        self.assertEqual(self.decode(FORK="ik", OVERFLOWS="1")["device"], "Card + CPU")

        self.log.unlink()
        refused = self.decode(FORK="old", CARD_MIB="1", code=1)
        self.assertRegex(refused["reason"], "GPU memory.*-ngl 0")
        self.assertEqual(self.cell_calls(), [])
        self.decode("-ngl 1", CARD_MIB="1", OVERFLOWS="1")
        too_many = self.decode("-ngl 99", CARD_MIB="1", OVERFLOWS="1", code=1)
        self.assertIn("of GPU memory", too_many["reason"])
        self.assertNotIn("-fitt", self.log.read_text())

    def test_bench_and_a_sweep_give_ik_llama_cpp_a_depth_alike(self):
        bench = ["bench", self.model, *QUICK, "-d", 64, "--backend", self.backend]
        benched = self.document(*bench, FORK="ik")["results"][:2]
        self.write_plan(
            SMALL + 'depth = 64\n[environment]\nname = "e"\nllama_bench = "gpu/llama-bench"'
        )
        for results in (benched, self.sweep(FORK="ik", code=1)["results"]):
            self.assertCountEqual(
                [(r["test"], r["depth"], r["status"], r.get("value")) for r in results],
                [("pp4", 64, "unavailable", None), ("tg2", 64, "ok", 40)],
            )
        self.assertEqual([" -p 0 -n 0 -gp 64,2 " in call for call in self.cell_calls()], [True] * 2)

    def test_tune_does_not_blame_the_defaults_for_a_small_gpu(self):
        tune = ["tune", self.model, "--backend", self.backend, "-n", "2", "-t", "1", "-r", "1"]
        advice = self.document(*tune, CARD_MIB="1", OVERFLOWS="1")["advice"]
        self.assertEqual(advice[0]["code"], "defaults-stand")

    def test_the_llama_program_is_found_and_its_flags_are_seen(self):
        app = self.program("app/llama", GPU_BENCH)
        for tool in ("sh", "cksum", "uname", "sort", "cat", "head", "ls", "grep", "sed", "cut"):
            app.with_name(tool).symlink_to(shutil.which(tool))
        only_app = {"APP": "1", "PATH": str(app.parent)}
        bench = ["bench", self.model, *QUICK, "--backend"]
        found = find(self.document(*bench, "llama-bench", **only_app), "llama-bench", "tg2")
        self.assertEqual(found["settings"]["command"], "llama bench")
        for command in (f"'{app}' bench -t 7", f"'{app}' -t 7"):
            named = self.document(*bench, f"llama-bench={command}", APP="1")
            self.assertEqual(find(named, "llama-bench", "tg2")["settings"]["threads"], 7)

        self.write_plan(SMALL + 'cpu_experts = 2\n[[environment]]\nname = "e"\n')
        swept = self.sweep(FORK="ik", **only_app)["results"]
        self.assertEqual([result["device"] for result in swept], ["Card + CPU"] * 2)
