import re
import subprocess
import unittest

from harness import QUICK, TEST_CACHE, CommandTest, find

TOOLS = TEST_CACHE / "llama.cpp/bin"
REAL_MODEL = TEST_CACHE / "models/Q4_K_M.gguf"
LLAMA_BENCH = ["--backend", f"llama-bench='{TOOLS}/llama-bench'"]


@unittest.skipUnless(TOOLS.exists() and REAL_MODEL.exists(), "needs llama.cpp and the real model")
class WithLlamaCppTest(CommandTest):
    def test_the_real_model_runs_on_both_from_any_shard(self):
        split = [TOOLS / "llama-gguf-split", "--split-max-tensors", "100", REAL_MODEL]
        subprocess.run([*split, self.home / "real"], check=True, capture_output=True)
        work = [*QUICK, "-t", "1", "-d", "8", "--kv-type", "q8_0"]
        shard = "real-00002-of-00003.gguf"
        document = self.document("bench", shard, "--backend", "cpu", *LLAMA_BENCH, *work)
        for label in ("cpu", "llama-bench"):
            result = find(document, label, "tg2")
            self.assertEqual((result["model"], result["depth"]), ("real", 8))
            self.assertEqual(result["settings"]["kv_type"], "q8_0")
            self.assertGreater(result["ceiling"], 0)
        (self.home / "real-00003-of-00003.gguf").unlink()
        self.assertIn("shard 3 of 3 is missing", self.dyno("bench", shard, code=1).stderr)

    def test_the_real_model_answers_and_stops(self):
        chat = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
        outcome = self.dyno("generate", REAL_MODEL, "-p", chat, "-n", "400")
        self.assertIn("Paris", outcome.stdout)
        self.assertNotIn("400 generated", outcome.stderr)

    def test_llama_cpp_runs_each_synthetic_family_and_quantization(self):
        message = self.dyno("model", "synth", "Qwen3-0.6B:?", "-o", "x", code=2).stderr
        mixes = re.search(r"one of: (.*)\.$", message)[1].split(", ")
        self.assertEqual(len(mixes), 40)
        # test_memory_oracle.py has the pinned llama.cpp load every shape, without its weights.
        names = ["Llama-3.2-1B", "Qwen2.5-0.5B", "Qwen3-30B-A3B", "Qwen3.5-0.8B", "Qwen3.6-35B-A3B"]
        names += ["Gemma-3-1B", "Gemma-4-E2B", "Gemma-4-26B-A4B", "gpt-oss-20b", "OLMoE-1B-7B"]
        names += [
            "granite-3.1-1b-a400m",
            "GLM-4.7-Flash",
            "Ministral-3-3B",
            "Nemotron-3-Nano-30B-A3B",
        ]
        names += [f"Qwen3-0.6B:{mix}" for mix in mixes]
        # These types are newer than the llama.cpp that the tests install.
        newer = ("Q2_0", "F8_E4M3")
        fewest_layers = {"Gemma": 6, "Nemotron": 6, "Qwen3.": 4, "gpt-oss": 2, "GLM": 2}
        for name in (name for name in names if name.split(":")[-1] not in newer):
            layers = next((n for start, n in fewest_layers.items() if name.startswith(start)), 1)
            with self.subTest(name):
                self.dyno(
                    "model", "synth", f"{name}:layers={layers}:vocabulary=4096", "-o", "m.gguf"
                )
                work = ["-p", "0", "-n", "1", "-r", "1", "-t", "1", "--no-warmup"]
                bench = [TOOLS / "llama-bench", "-m", self.home / "m.gguf", *work]
                outcome = subprocess.run(bench, check=False, capture_output=True, text=True)
                self.assertIn("tg1", outcome.stdout, outcome.stderr)
