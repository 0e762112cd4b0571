"""Real Ollama and llama-server, started on free loopback ports, on the real model."""

import json
import os
import re
import socket
import subprocess
import unittest
import urllib.request

from harness import TEST_CACHE, CommandTest, find, wait_until

OLLAMA = TEST_CACHE / "ollama/bin/ollama"
LLAMA_SERVER = TEST_CACHE / "llama.cpp/bin/llama-server"
REAL_MODEL = TEST_CACHE / "models/Q8_0.gguf"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return json.load(answer)
    except OSError:
        return None


@unittest.skipUnless(
    OLLAMA.exists() and LLAMA_SERVER.exists() and REAL_MODEL.exists(),
    "needs Ollama, llama.cpp and the real model",
)
class WithServersTest(CommandTest):
    def serve(self, words, ready_url, variables=None):
        with self.log.open("w") as log:
            server = subprocess.Popen(words, env=variables, stdout=log, stderr=log)
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        wait_until(lambda: get(ready_url) or server.poll() is not None)
        self.assertIsNone(server.poll(), self.log.read_text())

    def test_an_ollama_tag_is_the_same_file_on_every_backend(self):
        host = f"127.0.0.1:{free_port()}"
        variables = os.environ | {
            "HOME": str(self.home),
            "OLLAMA_HOST": host,
            "OLLAMA_MODELS": str(self.home / "ollama"),
            "OLLAMA_NO_CLOUD": "1",
        }
        self.serve([OLLAMA, "serve"], f"http://{host}/api/version", variables)
        (self.home / "Modelfile").write_text(f'FROM "{REAL_MODEL}"\n')
        create = [OLLAMA, "create", "smol:q8", "-f", self.home / "Modelfile"]
        subprocess.run(create, env=variables, check=True, capture_output=True)

        work = ["-p", "32", "-n", "16", "-d", "0,64", "-r", "1", "--eval", "math"]
        document = self.document("bench", "smol", *work, LLM_DYNO_SERVERS=host, PATH=str(self.home))
        speeds = [r for r in document["results"] if r["unit"] == "tok/s" and r["status"] == "ok"]
        self.assertEqual([result["label"] for result in speeds], ["cpu"] * 4 + ["ollama"] * 4)
        self.assertEqual({result["model"] for result in speeds}, {"smol:q8"})
        self.assertAlmostEqual(speeds[4]["metrics"]["prompt_tokens"], 32, delta=3)
        for label in ("cpu", "ollama"):
            self.assertGreaterEqual(find(document, label, "math")["value"], 30)
            self.assertGreaterEqual(find(document, label, "math-agreement")["value"], 70)
        self.assertEqual(get(f"http://{host}/api/ps"), {"models": []})

        by_path = ["bench", REAL_MODEL, "--backend", "ollama", "-p", "0", "-n", "16", "-r", "1"]
        result = find(self.document(*by_path, OLLAMA_HOST=host), "ollama", "tg16")
        self.assertEqual(result["settings"]["served_model"], "smol:q8")

        chat = ["traffic", "smol", "--backend", "ollama", "--max-secs", "3"]
        document = self.document(*chat, OLLAMA_HOST=host)
        self.assertEqual(find(document, "ollama", "goodput")["metrics"]["failed"], 0)
        self.assertEqual(get(f"http://{host}/api/ps"), {"models": []})

        # With its files out of sight, the server's description stands in for the header.
        unseen = {"LLM_DYNO_SERVERS": host, "OLLAMA_MODELS": str(self.home / "none")}
        served, local = (
            self.document("predict", model, "--device", "M2", **unseen)["results"]
            for model in ("smol:q8", REAL_MODEL)
        )
        self.assertEqual([r["value"] for r in served], [r["value"] for r in local])

    def test_ollamas_settings_are_tried_on_a_private_server(self):
        tune = ["tune", REAL_MODEL, "--backend", "ollama", "-n", "4", "-t", "1", "-r", "1"]
        variables = {"PATH": f"{OLLAMA.parent}:{os.environ['PATH']}", "OLLAMA_HOST": "127.0.0.1:9"}
        document = self.document(*tune, **variables)
        self.assertEqual({result["status"] for result in document["results"]}, {"ok"})
        self.assertTrue(any("flash_attention" in r["settings"] for r in document["results"]))
        advice = {one["code"]: one["message"] for one in document["advice"]}
        self.assertNotEqual("defaults-stand" in advice, "modelfile" in advice)
        self.assertEqual(
            list(self.home.glob("cache/ollama-*")) + list(self.home.glob(".ollama")), []
        )

    def test_llama_servers_decode_rate_is_its_own_within_five_percent(self):
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        flags = ["--port", str(port), "-t", "2", "-c", "1024", "-np", "2"]
        self.serve([LLAMA_SERVER, "-m", REAL_MODEL, *flags], f"{url}/health")
        bench = ["bench", REAL_MODEL, "--backend", f"openai={url}", "-r", "1"]
        decode = find(self.document(*bench, "-p", "0", "-n", "32"), "openai", "tg32")
        pattern = r" eval time = .* / +33 tokens .* ([\d.]+) tokens per second"
        wait_until(lambda: re.search(pattern, self.log.read_text()))
        own = float(re.findall(pattern, self.log.read_text())[-1])
        self.assertAlmostEqual(decode["value"] / own, 1, delta=0.05)

        # Only the counts are checked here. A long prompt, sent alone, is timed by the server's own
        # clock, so other work on the machine seldom spoils it.
        document = self.document(*bench, "-p", "128", "-n", "0", "-d", "32")
        # Each attempt's control leaves one more token in the cache.
        prefill = find(document, "openai", "pp128")
        self.assertIn(prefill["metrics"]["prompt_tokens"], (161, 162, 163))
        document = self.document(*bench, "-p", "0", "-n", "16", "-d", "32", "--parallel", "2")
        self.assertEqual(find(document, "openai", "latency")["metrics"]["requests"], 2)
        bench[1] = REAL_MODEL.with_name("Q4_0.gguf")
        self.assertIn("has no Q4_0", self.dyno(*bench, code=1).stdout)

    def test_a_private_llama_server_takes_tests_conversations_and_a_sweeps_settings(self):
        backend = f"llama-server={LLAMA_SERVER} --spec-type ngram-simple"
        work = ["--workload", "agent", "--context", "640", "--max-secs", "1"]
        document = self.document("traffic", REAL_MODEL, "--backend", backend, *work)
        self.assertEqual(find(document, "llama-server", "goodput")["metrics"]["failed"], 0)
        self.assertGreater(find(document, "llama-server", "cache-hits")["value"], 30)

        (self.home / "plan.toml").write_text(
            f'models = ["{REAL_MODEL}"]\n'
            "[settings]\nprompt = 0\ngenerate = 16\nrepetitions = 1\nubatch = 64\n"
            f'[[environment]]\nname = "served"\nbackend = "llama-server={LLAMA_SERVER}"\n'
        )
        decode = find(self.document("sweep", "plan.toml"), "served", "tg16")
        self.assertTrue(decode["settings"]["command"].endswith("-ub 64"))
        self.assertGreater(decode["value"], 0)
