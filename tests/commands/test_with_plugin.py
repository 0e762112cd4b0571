"""Real llama.cpp programs, with the plug-in and without it.

The plug-in must have been built for their ggml. They are conda-forge's, or those in the folder
that LLM_DYNO_TESTED_LLAMA names.
"""

import json
import os
import re
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD, PROGRAM, TEST_CACHE, CommandTest, environment, wait_until
from test_with_servers import free_port, get

TOOLS = Path(os.environ.get("LLM_DYNO_TESTED_LLAMA", TEST_CACHE / "llama.cpp/bin"))
REAL_MODEL = TEST_CACHE / "models/Q4_K_M.gguf"
PROMPTS = [
    "The capital of France is",
    "One, two, three, four,",
    "Once upon a time, in a small village by the sea, " * 12 + "Once upon a",
    "def add(a, b):\n    return a +",
]

if not list(BUILD.glob("lib/llm-dyno/runtimes/plugin-*/manifest.json")):
    print("Skipped: no plug-in is built, for want of ggml's source.")
    sys.exit(77)


class WithPluginTest(CommandTest):
    def launch(self, has_plugin, program, *arguments):
        words = [*([PROGRAM, "exec", "--"] if has_plugin else []), TOOLS / program, *arguments]
        variables = environment(self.home, LLM_DYNO_PLUGIN_LOG="1", OMP_WAIT_POLICY="passive")
        with self.log.open("w") as log:
            process = subprocess.Popen(words, env=variables, stdout=log, stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def finish(self, has_plugin, process):
        self.assertEqual(process.wait(), 0, self.log.read_text())
        did_work = re.search(r"ran [1-9]\d* dense .* [1-9]\d* attentions", self.log.read_text())
        self.assertEqual(bool(did_work), has_plugin, self.log.read_text())

    def perplexity(self, has_plugin, *flags):
        text = os.environ.get("LLM_DYNO_TEST_TEXT", Path(__file__).parents[1] / "data/prose.txt")
        work = ["-m", REAL_MODEL, *flags, "-f", text, "-c", "256", "-b", "512", "--chunks", "16"]
        self.finish(has_plugin, self.launch(has_plugin, "llama-perplexity", *work))
        return float(re.search(r"Final estimate: PPL = ([\d.]+)", self.log.read_text())[1])

    def derive(self, kind):
        script = Path(__file__).with_name("derived_models.py")
        path = self.home / f"{kind}.gguf"
        python = TEST_CACHE / "model-tools/bin/python"
        subprocess.run([python, script, kind, REAL_MODEL, path], check=True)
        return path

    def serve(self, has_plugin, *flags):
        """For each prompt, sent all at once, the log-probabilities of the likeliest next tokens."""
        port = free_port()
        server = self.launch(has_plugin, "llama-server", "--port", str(port), "-c", "2048", *flags)
        wait_until(lambda: get(f"http://127.0.0.1:{port}/health") or server.poll() is not None)

        def ask(prompt):
            body = {"prompt": prompt, "n_predict": 6, "n_probs": 10, "temperature": 0}
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(
                f"http://127.0.0.1:{port}/completion", json.dumps(body).encode()
            ) as reply:
                steps = json.load(reply)["completion_probabilities"]
            return [{t["id"]: t["logprob"] for t in step["top_logprobs"]} for step in steps]

        with ThreadPoolExecutor(len(PROMPTS)) as pool:
            answers = list(pool.map(ask, PROMPTS))
        server.terminate()
        self.finish(has_plugin, server)
        return answers

    @staticmethod
    def distance(answers, others):
        """The mean gap in the likeliest token's log-probability, until the texts part."""
        gaps = []
        for steps, other_steps in zip(answers, others, strict=True):
            for step, other in zip(steps, other_steps, strict=False):
                best = max(step, key=step.get)
                gaps.append(abs(step[best] - other.get(best, -10)))
                if best != max(other, key=other.get):
                    break
        return sum(gaps) / len(gaps)

    def test_perplexity_is_within_one_percent(self):
        for flags in ([], ["--lora", self.derive("adapter"), "-ctk", "q8_0", "-ctv", "q8_0"]):
            ours, plain = (self.perplexity(has_plugin, *flags) for has_plugin in (True, False))
            self.assertAlmostEqual(ours / plain, 1, delta=0.01)
            print(f"perplexity {ours} against {plain}")

    def test_weights_that_may_not_be_repacked_stay_with_ggml(self):
        text = Path(__file__).parents[1] / "data/prose.txt"
        work = ["-m", REAL_MODEL, "--no-repack", "-f", text, "-c", "64", "--chunks", "1"]
        self.assertEqual(self.launch(True, "llama-perplexity", *work).wait(), 0)
        self.assertRegex(self.log.read_text(), r"ran 0 dense .* [1-9]\d* attentions")

    def test_four_requests_at_once_with_an_adapter_and_without(self):
        adapter = ["--lora", self.derive("adapter")]
        base, adapted = (
            [
                self.serve(has_plugin, "-m", REAL_MODEL, "-np", "4", *flags)
                for has_plugin in (True, False)
            ]
            for flags in ([], ["--kv-unified", *adapter])
        )
        effect = self.distance(base[1], adapted[1])
        self.assertLess(self.distance(*base), 0.1)
        self.assertLess(self.distance(*adapted), effect / 3)

    def test_an_architecture_that_our_engine_lacks(self):
        model = self.derive("smollm3")
        self.assertIn("smollm3", self.dyno("generate", model, "-p", "a", code=1).stderr)
        answers = [self.serve(has_plugin, "-m", model) for has_plugin in (True, False)]
        self.assertLess(self.distance(*answers), 0.1)
