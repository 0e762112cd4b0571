"""The pinned llama.cpp's own programs, with the plug-in and without it."""

import contextlib
import json
import math
import os
import re
import subprocess
import unittest
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import PATIENCE_SECONDS, PROGRAM, TEST_CACHE, environment, find, new_folder, wait_until
from pinned_llama import (
    PINNED,
    buffer_sizes_in,
    make_models,
    needs_pinned_llama,
    shared_home,
    start,
    steps_in,
)
from test_with_servers import free_port, get

MODELS = TEST_CACHE / "models"
REAL_MODEL = MODELS / "Q4_K_M.gguf"
PROMPTS = [
    "The capital of France is",
    "One, two, three, four,",
    "Once upon a time, in a small village by the sea, " * 12 + "Once upon a",
    "def add(a, b):\n    return a +",
]


class Server:
    def __init__(self):
        self.port = free_port()
        self.address = f"http://127.0.0.1:{self.port}"

    def post(self, path, **body):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.address + path, json.dumps(body).encode(), PATIENCE_SECONDS) as reply:
            return json.load(reply)

    def complete(self, prompt, tokens=6, **options):
        return self.post("/completion", prompt=prompt, n_predict=tokens, temperature=0, **options)

    def complete_at_once(self, **options):
        with ThreadPoolExecutor(len(PROMPTS)) as pool:
            return list(pool.map(lambda p: self.complete(p, n_probs=10, **options), PROMPTS))


def distance(replies, others):
    """The mean gap in the likeliest token's log-probability, until the texts part."""

    def steps_of(reply):
        steps = reply["completion_probabilities"]
        return [{token["id"]: token["logprob"] for token in step["top_logprobs"]} for step in steps]

    gaps = []
    for reply, other_reply in zip(replies, others, strict=True):
        for step, other in zip(steps_of(reply), steps_of(other_reply), strict=False):
            best = max(step, key=step.get)
            gaps.append(abs(step[best] - other.get(best, -10)))
            if best != max(other, key=other.get):
                break
    return sum(gaps) / len(gaps)


@needs_pinned_llama
@unittest.skipUnless(REAL_MODEL.exists(), "needs the real model")
class WithPluginTest(unittest.TestCase):
    def setUp(self):
        self.folder = new_folder()
        self.log = self.folder / "log"

    @contextlib.contextmanager
    def running(self, has_plugin, program, *arguments):
        """The program must then end well, having used the plug-in if and only if it has it."""
        words = [PINNED / "build/bin" / program, "-t", "2", "--verbosity", "4", *arguments]
        with self.log.open("w") as log:
            process = start(has_plugin, words, stdout=log, stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        yield process
        self.assertEqual(process.wait(PATIENCE_SECONDS), 0, self.log.read_text())
        self.assertEqual(steps_in(self.log.read_text())["matmul"] > 0, has_plugin)

    @contextlib.contextmanager
    def serving(self, has_plugin, model, *flags):
        server = Server()
        words = ["llama-server", "--port", str(server.port), "-m", model, *flags]
        with self.running(has_plugin, *words) as process:
            wait_until(lambda: get(server.address + "/health") or process.poll() is not None)
            self.assertIsNone(process.poll(), self.log.read_text())
            yield server
            process.terminate()

    def perplexity(self, has_plugin, *flags):
        text = os.environ.get("LLM_DYNO_TEST_TEXT", Path(__file__).parents[1] / "data/prose.txt")
        work = ["-m", REAL_MODEL, *flags, "-f", text, "-c", "256", "-b", "512", "--chunks", "6"]
        with self.running(has_plugin, "llama-perplexity", *work, "--fit", "off"):
            pass
        self.assertEqual(steps_in(self.log.read_text())["attention"] > 0, has_plugin)
        return float(re.search(r"Final estimate: PPL = ([\d.]+)", self.log.read_text())[1])

    def adapter(self):
        script = Path(__file__).with_name("random_adapter.py")
        path = self.folder / "adapter.gguf"
        python = TEST_CACHE / "model-tools/bin/python"
        subprocess.run([python, script, REAL_MODEL, path], check=True)
        return path

    def test_perplexity_is_within_one_percent(self):
        for flags in ([], ["--lora", self.adapter(), "-ctk", "q8_0", "-ctv", "q8_0"]):
            ours, plain = (self.perplexity(has_plugin, *flags) for has_plugin in (True, False))
            self.assertAlmostEqual(ours / plain, 1, delta=0.01)
            print(f"perplexity {ours} against {plain}")

    def test_four_requests_at_once_with_an_adapter_and_without(self):
        flags = ["-c", "2048", "-np", "4", "--lora", self.adapter()]
        base, adapted = [], []
        for has_plugin in (True, False):
            with self.serving(has_plugin, REAL_MODEL, *flags) as server:
                base.append(server.complete_at_once(lora=[{"id": 0, "scale": 0}]))
                # The scale lifts the adapter's effect well above the noise of batching.
                adapted.append(server.complete_at_once(lora=[{"id": 0, "scale": 3}]))
        effect = distance(base[1], adapted[1])
        self.assertLess(distance(*base), 0.1)
        self.assertLess(distance(*adapted), effect / 3)

    def test_a_draft_model_is_accepted_and_leaves_the_text_right(self):
        draft = ["--model-draft", MODELS / "Q8_0.gguf", "--spec-type", "draft-simple", "-td", "2"]
        with self.serving(True, REAL_MODEL, "-c", "1024", *draft) as server:
            reply = server.complete("One, two, three, four, five, six,", tokens=12)
        self.assertEqual(reply["content"], " seven, eight, nine, ten, eleven, twelve,")
        self.assertGreater(reply["timings"]["draft_n_accepted"], 0)
        self.assertEqual(self.log.read_text().count("llm-dyno plug-in: ran "), 2)

    def test_embeddings(self):
        flags = ["-c", "1024", "--embeddings", "--pooling", "mean", "--fit", "off"]
        answers = []
        for has_plugin in (True, False):
            with self.serving(has_plugin, REAL_MODEL, *flags) as server:
                replies = server.post("/v1/embeddings", input=PROMPTS)["data"]
            answers.append([reply["embedding"] for reply in replies])
        # Each has a length of one.
        ours, plain = answers
        for own, reference in zip(ours, plain, strict=True):
            nearest_other = min(math.dist(reference, e) for e in plain if e is not reference)
            self.assertLess(math.dist(own, reference), nearest_other / 5)

    def test_a_saved_state_is_restored_with_the_plugin_and_without(self):
        hybrids = make_models(self.folder, "Q8_0", ["qwen35moe+experts", "nemotron_h"])
        flags = ["-c", "512", "-np", "2", "--slot-save-path", self.folder, "--fit", "off"]

        def continue_in(server, slot):
            reply = server.complete(PROMPTS[2], id_slot=slot, n_probs=10)
            self.assertEqual(reply["timings"]["prompt_n"], 2)
            return [reply]

        for model in (REAL_MODEL, *hybrids):
            with self.subTest(model.stem):
                with self.serving(True, model, *flags) as server:
                    prompt = server.post("/tokenize", content=PROMPTS[2], add_special=True)
                    server.complete(prompt["tokens"][:-2], tokens=1, id_slot=0)
                    server.post("/slots/0?action=save", filename="state")
                    unbroken = continue_in(server, 0)
                    server.post("/slots/1?action=restore", filename="state")
                    self.assertLess(distance(continue_in(server, 1), unbroken), 1e-4)
                with self.serving(False, model, *flags) as server:
                    server.post("/slots/0?action=restore", filename="state")
                    self.assertLess(distance(continue_in(server, 0), unbroken), 0.1)

    def test_fit_counts_the_repacked_weights(self):
        allowed_mib = 250
        total_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
        flags = ["--fit-target", str(total_mib - allowed_mib), "--fit-ctx", "256", "-ub", "64"]
        with self.serving(True, REAL_MODEL, *flags) as server:
            self.assertIn("Paris", server.complete(PROMPTS[0])["content"])
        self.assertIn("context size reduced", self.log.read_text())
        sizes = buffer_sizes_in(self.log.read_text())
        self.assertGreater(sizes["dyno model"], 90)
        used_mib = sizes["dyno model"] + sizes["CPU KV"] + sizes["CPU compute"]
        self.assertLessEqual(used_mib, allowed_mib)

    def test_traffic_runs_a_private_server_with_and_without_the_plug_in(self):
        work = ["--workload", "code", "--max-secs", "1", "-r", "1", "--with-plugin", "--json"]
        backend = f"llama-server={PINNED / 'build/bin/llama-server'}"
        output = subprocess.run(
            [PROGRAM, "traffic", REAL_MODEL, "--backend", backend, *work],
            env=environment(shared_home()),
            check=True,
            stdout=subprocess.PIPE,
        ).stdout
        twin = find(json.loads(output), "llama-server+plugin", "decode")
        self.assertTrue(twin["settings"]["plugin"])
