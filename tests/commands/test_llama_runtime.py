"""The llama runtime on a real llama.cpp: its CPU backend, and Vulkan on lavapipe."""

import shutil
import unittest
from pathlib import Path

from harness import BUILD, QUICK, TEST_CACHE, CommandTest, find

LLAMA = TEST_CACHE / "llama.cpp"
RUNTIMES = list((BUILD / "tests").glob("llama-*/manifest.json"))
REAL_MODEL = TEST_CACHE / "models/Q8_0.gguf"
LAVAPIPE = list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
CASES = [
    "attention/prefill-f16-h4-kv2-d64-n70",
    "rope/halves-ntk-h3-d64-t2",
    "rope/adjacent-linear-h3-d64-t2",
    "norm/layer-768-t3",
    "matmul/q4_k-64x256-t40",
    "lora/r2-q8_0-64x64-t9",
]


def cases(names):
    return [word for name in names for word in ("--case", name)]


@unittest.skipUnless(RUNTIMES and REAL_MODEL.exists(), "needs llama.cpp and the real model")
class LlamaRuntimeTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.dyno("runtime", "install", RUNTIMES[0].parent)

    def keep_cpu_probe_short(self):
        self.build("scripted")
        self.dyno("probe", GGML_VK_VISIBLE_DEVICES="")
        shutil.rmtree(self.home / "data/runtimes/scripted")

    def test_a_sweep_records_the_device_that_its_label_does_not_tell(self):
        self.keep_cpu_probe_short()
        plan = self.home / "plan.toml"
        plan.write_text(
            f"models = ['{self.model}']\n[settings]\nprompt = 0\ngenerate = 2\nrepetitions = 1\n"
            "[[environment]]\nname = 'ref'\nbackend = 'llama:cpu'\n"
        )
        document = self.document("sweep", plan, GGML_VK_VISIBLE_DEVICES="")
        self.assertEqual(find(document, "ref", "tg2")["settings"]["backend_device"], "cpu")

    def test_it_agrees_with_our_engine_and_has_the_same_columns(self):
        self.keep_cpu_probe_short()
        text = self.home / "text.txt"
        text.write_text((Path(__file__).parents[1] / "data/prose.txt").read_text()[:500])
        checks = ["--eval", "perplexity", "--eval-text", text]
        backends = ["--backend", "llama:cpu", "--backend", "cpu"]
        document = self.document(
            "bench", REAL_MODEL, *backends, *QUICK, *checks, GGML_VK_VISIBLE_DEVICES=""
        )
        for test in ("pp4", "tg2", "load", "upload", "first-forward", "memory"):
            self.assertGreater(find(document, "llama:cpu", test)["value"], 0)
        ours, theirs = (find(document, b, "perplexity")["value"] for b in ("cpu", "llama:cpu"))
        self.assertAlmostEqual(ours / theirs, 1, delta=0.03)
        self.assertTrue(0 < find(document, "cpu", "kl-divergence")["value"] < 0.02)
        self.assertIn("libllama.so.0", document["run"]["loaded"]["llama:cpu"])

    def test_its_settings_are_searched_and_a_build_without_vectors_is_named(self):
        self.keep_cpu_probe_short()
        tune = ["tune", self.model, "--backend", "llama:cpu", "-p", "65", "-t", "1", "-r", "1"]
        trials = self.document(*tune, GGML_VK_VISIBLE_DEVICES="")["results"]
        self.assertEqual({result["status"] for result in trials}, {"ok"})
        tried = {key for result in trials for key in result["settings"]}
        self.assertEqual(tried, {"threads", "cpu_mask", "flash_attention", "ubatch"})
        bench = ["bench", self.model, "--backend", "llama:cpu", *QUICK]
        document = self.document(*bench, GGML_VK_VISIBLE_DEVICES="")
        codes = [advice["code"] for advice in document["advice"]]
        self.assertEqual("no-vector-instructions" in codes, "vectors" in document["run"]["machine"])

    def test_a_recurrent_model_returns_to_its_depth(self):
        self.keep_cpu_probe_short()
        model = "synthetic:Qwen3.5-2B:Q4_0:layers=4:vocabulary=512"
        bench = ["bench", model, "--backend", "llama:cpu", *QUICK, "-d", "3"]
        results = self.document(*bench, GGML_VK_VISIBLE_DEVICES="")["results"]
        self.assertEqual({result["status"] for result in results}, {"ok"})

    def test_kernel_cases_run_as_ggml_graphs_beside_ours(self):
        self.keep_cpu_probe_short()
        names = [
            *CASES,
            "attention/decode-q8_0-h8-kv2-d64-n2000",
            "matmul/experts-q8_0-256x512-2of8-t3",
            "matmul/tq2_0-64x256-t9",
            "e2e/tg2-SmolLM2-135M:Q8_0:layers=1",
        ]
        document = self.document(
            "kernels", "--backend", "llama", *cases(names), "-r", "1", GGML_VK_VISIBLE_DEVICES=""
        )
        lacking = [(r["label"], r["test"]) for r in document["results"] if r["status"] != "ok"]
        self.assertEqual(lacking, [])
        self.assertEqual(len(document["comparisons"]), len(names))

    def test_two_builds_are_paired_and_one_with_other_headers_is_refused(self):
        self.keep_cpu_probe_short()
        other = self.home / "other build"
        (other / "include").mkdir(parents=True)
        (other / "lib").symlink_to(LLAMA / "lib")
        for header in ("llama.h", "ggml.h", "ggml-backend.h", "ggml-alloc.h"):
            shutil.copy(LLAMA / "include" / header, other / "include")
        bench = ["bench", self.model, "--backend", f"llama={LLAMA}", "--backend", f"llama={other}"]
        document = self.document(*bench, *QUICK, GGML_VK_VISIBLE_DEVICES="")
        self.assertEqual([row["paired"] for row in document["comparisons"]], [True, True])
        with (other / "include/llama.h").open("a") as header:
            header.write("// changed\n")
        document = self.document(*bench, *QUICK, code=1, GGML_VK_VISIBLE_DEVICES="")
        reason = find(document, "llama-2", "tg2")["reason"]
        self.assertIn(f"make llama-runtime LLAMA='{other}'", reason)

    @unittest.skipUnless(LAVAPIPE, "needs lavapipe")
    def test_a_vulkan_device_is_probed_and_runs_a_model_and_kernels(self):
        variables = {"GGML_VK_VISIBLE_DEVICES": "0", "VK_ICD_FILENAMES": str(LAVAPIPE[0])}
        self.build("scripted")
        # Compiling its shaders can outlast a probe's deadline. They are cached as it goes.
        for _ in range(3):
            if self.start("probe", "--force", **variables).wait() == 0:
                break
        gpu = self.document("probe", **variables)["devices"][-1]
        self.assertIn("llvmpipe", gpu["name"])
        self.assertEqual(gpu["basis"], "measured")
        self.assertTrue(0 < gpu["p50_gbps"] <= gpu["p90_gbps"] and gpu["fp16_tflops"] > 0)
        shutil.rmtree(self.home / "data/runtimes/scripted")

        backend = ["--backend", "llama:vulkan"]
        document = self.document("bench", self.model, *backend, *QUICK, **variables)
        decode = find(document, "llama:vulkan", "tg2")
        self.assertEqual(decode["device"], gpu["name"])
        self.assertGreater(decode["ceiling"], 0)
        document = self.document("kernels", *backend, *cases(CASES), "-r", "1", **variables)
        self.assertEqual({result["status"] for result in document["results"]}, {"ok"})
        absent = self.dyno("bench", self.model, "--backend", "llama:CUDA0", code=1, **variables)
        self.assertIn("It has: Vulkan0, CPU", absent.stdout)
