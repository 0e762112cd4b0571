import json
import re
import shlex
import sqlite3
from contextlib import closing

from harness import CommandTest
from scripted_servers import Hub

ON_A_CARD = ["--device", "RTX 3060"]


def results(document, test):
    return [result for result in document["results"] if result["test"] == test]


class PredictTest(CommandTest):
    def test_a_run_turns_estimates_into_calibrated_and_measured_figures(self):
        model = "synthetic:Llama-3.2-1B:layers=1"
        predict = ["predict", model, "-p", "0", "-n", "2", "-d", "0"]
        [before] = results(self.document(*predict), "tg2")
        self.assertEqual(before["basis"], "estimated")
        self.assertTrue(before["low"] < before["value"] < before["high"])
        self.assertEqual(list(self.home.glob("cache/synthetic*/*")), [])

        check = shlex.split(before["metrics"]["check"])[1:]
        check[check.index("--backend") : check.index("-p")] = self.scripted("crawl")
        [run] = results(self.document(*check, "-r", "1"), "tg2")
        # On a busy machine, the run's warnings would keep it from counting.
        with closing(sqlite3.connect(self.home / "data/results.sqlite")) as database, database:
            database.execute(
                "UPDATE results SET document = json_set(document, '$.warnings', json('[]'))"
            )
        document = self.document(*predict[:-1], "0,4096", "--backend", "llama-bench")
        same, deeper = results(document, "tg2")
        self.assertEqual((same["basis"], same["value"]), ("measured", 2))
        self.assertEqual(deeper["basis"], "calibrated")
        self.assertLess(deeper["value"], 2)
        self.assertEqual(run["ceiling"], before["ceiling"])

    def test_models_are_ranked_against_a_need(self):
        models = [f"synthetic:Llama-3.1-8B:{quant}" for quant in ("Q4_0", "F16", "Q5_K_M", "Q8_0")]
        need = ["--context", "8k", "--min-speed", "33"]
        document = self.document("predict", *models, "absent", *ON_A_CARD, *need, code=1)
        order = [
            (r["model"].split(":")[-1], r["metrics"]["meets_need"])
            for r in results(document, "context")
        ]
        self.assertEqual(order, [("Q5_K_M", True), ("Q4_0", True), ("Q8_0", False), ("F16", False)])
        self.assertEqual(document["results"][-1]["status"], "error")
        self.assertRegex(
            self.dyno("predict", *models, *ON_A_CARD, *need).stdout, r"F16 .* with -ngl"
        )

    def test_a_machine_is_a_name_a_bandwidth_or_a_fingerprint(self):
        def speed(*machine, model="synthetic:Llama-2-7B:Q4_0"):
            return results(self.document("predict", model, "-d", "0", *machine), "tg128")[0]

        by_name = speed("--device", "apple m2 max")["value"]
        self.assertEqual(
            speed("--bandwidth", "400 GB/s", "--device-class", "Apple")["value"], by_name
        )
        probe = self.dyno("probe", "--json").stdout
        (self.home / "other.json").write_bytes(probe.replace("\n", "\r\n").encode("utf-16"))
        other = speed("--fingerprint", "other.json", "--backend", "cpu")
        self.assertEqual(other["value"], speed()["value"])
        card = {"name": "2× Card", "vram_bytes": 3 << 30, "p50_gbps": 500, "p90_gbps": 510}
        (self.home / "mesh.json").write_text(json.dumps({"gpus": [card]}))
        self.assertEqual(speed("--fingerprint", "mesh.json")["device"], "Card + Card")
        large = {"model": "synthetic:gpt-oss-120b"}
        self.assertFalse(speed("--device", "M4 Pro", **large)["metrics"]["fits"])
        self.assertTrue(speed("--device", "M4 Pro", "--rpc", "M4 Pro", **large)["metrics"]["fits"])
        self.assertTrue(speed("--device", "M4 Max 128GB", **large)["metrics"]["fits"])
        self.assertEqual(speed("--device", "rtx3090 + RTX 3060")["device"], "RTX 3090 + RTX 3060")
        for flags, code, message in (
            (["--bandwidth", "9", "--device-class", "apple", "--rpc", "M4"], 2, "Give --memory"),
            (["--device", "RTX 3091"], 2, "nearest is 'RTX 3090'"),
            (["--bandwidth", "400"], 2, "go together"),
            (["--fingerprint", self.model], 1, "not valid JSON"),
        ):
            self.assertIn(message, self.dyno("predict", self.model, *flags, code=code).stderr)

    def test_a_repository_is_ranked_from_its_headers_alone(self):
        self.dyno("model", "synth", "SmolLM2-135M:F16:layers=1", "-o", "f16.gguf")
        files = {
            "m-Q4_K_M.gguf": self.model.read_bytes(),
            "sub/m-F16.gguf": (self.home / "f16.gguf").read_bytes(),
        }
        local = results(self.document("predict", self.model, *ON_A_CARD), "tg128")
        for faults in ([], ["no ranges"]):
            hub = Hub(self, files, *faults)
            variables = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hub-secret"}
            remote = results(
                self.document("predict", "hf:own/repo", *ON_A_CARD, **variables), "tg128"
            )
            self.assertEqual(
                [r["value"] for r in remote[: len(local)]], [r["value"] for r in local]
            )
            self.assertIn(" hf:own/repo:F16 ", remote[-1]["metrics"]["check"])
            ends = [int(re.search(r"\d+$", r[2]["Range"])[0]) for r in hub.requests[1:]]
            self.assertLess(max(ends), 3 << 20)
        self.assertEqual(list(self.home.glob(".cache/huggingface/**/*.gguf")), [])
