import json
import re
import shlex

from harness import CommandTest
from scripted_servers import Hub, Ollama

ON_A_CARD = ["--device", "RTX 3060"]


def results(document, test):
    return [result for result in document["results"] if result["test"] == test]


class DescribingOllama(Ollama):
    """It describes a model of one layer, in the format that the tag names."""

    def answer(self, client, body):
        if client.path != "/api/show":
            return super().answer(client, body)
        return client.send(
            {
                "details": {"format": body["model"].split(":")[1]},
                "model_info": {"general.architecture": "llama", "llama.block_count": 1},
                "tensors": [{"name": "blk.0.attn_q.weight", "type": "BF16", "shape": [64, 64]}],
            }
        )


class PredictTest(CommandTest):
    def test_a_label_names_a_forecast_and_stays_out_of_its_check(self):
        backend = ["--backend", "master:=llama-bench=old/bench"]
        document = self.document("predict", self.model, *ON_A_CARD, *backend, "-d", "0")
        [speed] = results(document, "tg128")
        self.assertEqual((speed["backend"], speed["label"]), ("llama-bench", "master"))
        check = shlex.split(speed["metrics"]["check"])
        self.assertEqual(check[check.index("--backend") + 1], "llama-bench=old/bench")

    def test_the_offload_in_a_backends_command_is_predicted(self):
        def speed(command, *flags):
            backend = ["--backend", f"llama-bench={command}", *flags]
            model = "synthetic:Llama-3.1-8B"
            document = self.document("predict", model, *ON_A_CARD, *backend, "-d", "0")
            return results(document, "tg128")[0]["value"]

        self.assertEqual(speed("bench -ngl 8"), speed("bench", "--gpu-layers", "8"))
        self.assertLess(speed("bench -ngl 8"), speed("bench -ngl 8", "--gpu-layers", "99"))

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
        self.forget_warnings()
        document = self.document(*predict[:-1], "0,4096", "--backend", "llama-bench")
        same, deeper = results(document, "tg2")
        self.assertEqual((same["basis"], same["value"]), ("measured", 2))
        self.assertEqual(deeper["basis"], "calibrated")
        self.assertLess(deeper["value"], 2)
        # The run's ceiling has its own reading of memory, but counts the same bytes.
        self.assertEqual(same["ceiling"], before["ceiling"])
        self.assertEqual(run["metrics"]["work_weights"], before["metrics"]["work_weights"])

    def test_a_flag_that_would_change_nothing_is_refused(self):
        cpu = ["--bandwidth", "50", "--device-class", "cpu", "--memory", "16"]
        for flags, ignored in (
            ([*ON_A_CARD, "--backend", "cpu", "--gpu-layers", "1"], "--gpu-layers"),
            ([*ON_A_CARD, "--backend", "cpu"], "--device"),
            ([*ON_A_CARD, "--backend", "cuda", "--rpc", "M4"], "--rpc"),
            ([*ON_A_CARD, "--cpu-experts", "1"], "--cpu-experts"),
            ([*cpu, "--gpu-layers", "1"], "--gpu-layers"),
            ([*cpu, "--cpu-experts", "1"], "--cpu-experts"),
            ([*cpu, "--host-bandwidth", "500"], "--host-bandwidth"),
            ([*cpu, "--host-memory", "32"], "--host-memory"),
        ):
            refusal = self.dyno("predict", self.model, *flags, code=2).stderr
            self.assertIn(f"no use for {ignored}", refusal)
        mixed = [self.model, "synthetic:OLMoE-1B-7B", *ON_A_CARD, "--cpu-experts", "1"]
        rows = results(self.document("predict", *mixed), "context")
        experts = {"OLMoE" in row["model"]: row["settings"]["cpu_experts"] for row in rows}
        self.assertEqual(experts, {False: 0, True: 1})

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

        by_name = speed("--device", "apple m4 pro 16-core")
        by_class = speed("--bandwidth", "273 GB/s", "--device-class", "Apple")
        self.assertEqual(by_class["value"], by_name["value"])
        self.assertLess(by_class["low"], by_name["low"])
        probe = self.dyno("probe", "--json").stdout
        (self.home / "other.json").write_bytes(probe.replace("\n", "\r\n").encode("utf-16"))
        other = speed("--fingerprint", "other.json", "--backend", "cpu")
        self.assertEqual(other["value"], speed()["value"])
        card = {"name": "2× Card", "vram_bytes": 4 << 30, "p50_gbps": 500, "p90_gbps": 510}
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
            (["--device", "M9 Ultra"], 2, "not in the table"),
            (["--device", "7900"], 2, "'RX 7900 XTX' at 960"),
            (["--device", "M4", "--gpu-api", "cuda"], 2, "Use --gpu-api metal"),
            (["--device", "H100 80GB"], 2, "at 2000 GB/s with 80 GB, 'H100 SXM' at 3350"),
            (["--device", "RTX 4090 16GB"], 2, "with that memory"),
            (["--bandwidth", "400"], 2, "go together"),
            (["--fingerprint", self.model], 1, "not valid JSON"),
        ):
            self.assertIn(message, self.dyno("predict", self.model, *flags, code=code).stderr)

    def test_a_device_name_is_taken_whole(self):
        for name, figure in (("H100 SXM", 3350), ("M4 Max 64GB", 546), ("m4 max", 410)):
            document = self.document("predict", self.model, "--device", name)
            self.assertIn(f": {figure} GB/s", document["assumptions"][0])
        self.assertIn("not 'Apple M4 Max 40-core' at 546", document["assumptions"][0])

    def test_generation_and_backend_set_the_speed(self):
        def prefill(*machine):
            words = ["predict", "synthetic:Llama-2-7B:Q4_0", "-d", "0", *machine]
            return results(self.document(*words), "pp512")[0]

        # These two have about the same bandwidth.
        old, new = prefill("--device", "P40"), prefill("--device", "4060 ti")
        self.assertGreater(new["value"], 2.5 * old["value"])
        self.assertAlmostEqual(new["metrics"]["first_token_seconds"], 512 / new["value"])
        on_vulkan = prefill("--device", "4060 ti", "--gpu-api", "vulkan")
        self.assertLess(on_vulkan["value"], new["value"])

    def test_a_model_that_does_not_fit_gets_remedies_that_work_and_no_speed(self):
        def rows(quant, *more):
            model = f"synthetic:Llama-3.1-8B:{quant}"
            return self.document("predict", model, "--device", "RTX 3060", *more)["results"]

        need = ["--context", "128k", "--host-memory", "11"]
        refused = rows("Q8_0", *need)
        self.assertEqual({r.get("value") for r in refused if r["unit"] == "tok/s"}, {None})
        remedies = refused[0]["metrics"]
        gibibytes = remedies["fits_with_system_bytes"] >> 30
        context = remedies["fits_with_context"]
        for fits, quant, flags in (
            (True, "Q8_0", ["--context", "128k", "--host-memory", gibibytes]),
            (False, "Q8_0", ["--context", "128k", "--host-memory", gibibytes - 1]),
            (True, "Q8_0", ["--context", context, *need[2:]]),
            (False, "Q8_0", ["--context", context + 2048, *need[2:]]),
            (True, remedies["fits_with_quant"], need),
            (True, "Q8_0", [*need, "--kv-type", remedies["fits_with_kv_type"]]),
        ):
            self.assertEqual(rows(quant, *map(str, flags))[0]["metrics"]["fits"], fits, flags)
        self.assertIn(
            f"would run with {gibibytes} GiB of RAM", refused[0]["warnings"][0]["message"]
        )

    def test_slots_multiply_the_cache_and_reach_the_servers_command(self):
        def cache(*more):
            words = ["synthetic:Gemma-4-E4B", *ON_A_CARD, "--context", "8k", *more]
            return results(self.document("predict", *words), "kv-cache")[0]

        one, four = cache(), cache("--parallel", "4", "--kv-type", "f16")
        self.assertEqual(four["value"], 4 * one["value"])
        self.assertIn("-c 8192 -np 1", one["metrics"]["serve"])
        self.assertIn("-c 32768 -np 4", four["metrics"]["serve"])
        self.assertIn("-b 4096 -ub 4096", cache("--ubatch", "4096")["metrics"]["check"])

    def test_an_unknown_architecture_or_key_is_warned_of_and_widens_the_band(self):
        def speed(old, new):
            (self.home / "other.gguf").write_bytes(self.model.read_bytes().replace(old, new))
            return results(self.document("predict", "other.gguf", *ON_A_CARD), "tg128")[0]

        known = speed(b"", b"")
        self.assertFalse(known["warnings"])
        for old, new, cause in (
            (b"llama", b"lemur", "'lemur'"),
            (b"llama.rope.freq_base", b"llama.attention.folds", "attention.fold"),
        ):
            unknown = speed(old, new[: len(old)])
            self.assertEqual(unknown["warnings"][0]["code"], "unknown-architecture")
            self.assertIn(cause, unknown["warnings"][0]["message"])
            self.assertLess(unknown["low"], 0.8 * known["low"])

    def test_the_catalogue_is_ranked_against_a_need(self):
        document = self.document("predict", "--device", "7900xtx", "--min-speed", "40")
        models = results(document, "context")
        self.assertEqual([m["metrics"]["rank"] for m in models], list(range(1, 34)))
        meets = [model["metrics"]["meets_need"] for model in models]
        self.assertEqual((meets[0], meets[-1], sorted(meets)), (True, False, meets[::-1]))
        for speed in results(document, "tg128"):
            if speed["depth"] == speed["metrics"]["ranked_depth"] and "value" in speed:
                self.assertEqual(speed["value"] >= 40, speed["metrics"]["meets_need"])
        names = [model["model"] for model in models]
        self.assertIn("Qwen3.5-2B:Q8_0", names)
        self.assertNotRegex(names[0], "Q2|Q1")
        self.assertIn("at 40 tok/s or more", models[0]["metrics"]["ranked_by"])
        unknown = ["--bandwidth", "500", "--device-class", "ada"]
        self.assertIn("Give --memory", self.dyno("predict", *unknown, code=2).stderr)

    def test_two_machines_are_set_side_by_side(self):
        models = ["synthetic:Qwen3-8B", "synthetic:gpt-oss-120b"]
        both = ["predict", *models, "--device", "M4 16GB", "--versus", "RTX 4090", "-d", "0"]
        speeds = {
            (row["settings"]["machine"], row["model"]): row.get("value")
            for row in results(self.document(*both), "tg128")
        }
        for device in ("M4 16GB", "RTX 4090"):
            for row in results(self.document(*both[:3], "--device", device, "-d", "0"), "tg128"):
                machine = "RTX 4090" if "RTX" in device else "Apple M4 10-core"
                self.assertEqual(speeds.pop((machine, row["model"])), row.get("value"))
        self.assertEqual(speeds, {})
        self.assertRegex(self.dyno(*both).stdout, r"gpt-oss-120b\S* +- +- +- +both +\d")

    def test_nothing_is_said_to_fit_a_card_of_unknown_memory(self):
        card = {"name": "Intel Arc B580", "vram_bytes": 0, "p50_gbps": 400, "p90_gbps": 410}
        (self.home / "arc.json").write_text(json.dumps({"gpus": [card]}))
        predict = ["predict", "synthetic:gpt-oss-120b", "--fingerprint", "arc.json"]
        [context] = results(self.document(*predict, "--context", "8k"), "context")
        self.assertIsNone(context.get("value"))
        self.assertFalse({"fits", "meets_need"} & set(context["metrics"]))
        self.assertIn("memory of Intel Arc B580 is not known", self.dyno(*predict).stdout)

    def test_a_backend_that_cannot_run_a_model_is_not_recommended(self):
        models = [self.model, "synthetic:OLMoE-1B-7B:layers=1"]
        rows = results(self.document("predict", *models), "context")
        self.assertEqual([row["label"] for row in rows], ["llama-bench", "cpu"])
        self.assertIn("--backend llama-bench", rows[0]["metrics"]["check"])
        self.assertRegex(self.dyno("predict", *models).stdout, r"OLMoE.* llama-bench\n")
        for arguments, reason in (
            ([models[1], "--backend", "cpu"], "olmoe architecture"),
            ([self.model, "--backend", "cuda", "--device", "RX 7900 XTX"], "NVIDIA GPU"),
        ):
            [row] = self.document("predict", *arguments, code=1)["results"]
            self.assertEqual(row["status"], "unavailable")
            self.assertIn(reason, row["reason"])
        large = ["synthetic:Llama-3.1-8B:F16", "--backend", "cuda", "--device", "2x RTX 3060"]
        self.assertFalse(self.document("predict", *large)["results"][0]["metrics"]["fits"])

    def test_an_ollama_tag_is_predicted_only_if_it_is_gguf(self):
        server = DescribingOllama(self)
        refusal = self.dyno("predict", "tiny:safetensors", code=1, LLM_DYNO_SERVERS=server.url)
        self.assertIn("safetensors, not GGUF", refusal.stderr)
        [row] = results(
            self.document("predict", "tiny:gguf", LLM_DYNO_SERVERS=server.url), "context"
        )
        self.assertEqual(row["label"], f"ollama={server.url}")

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
                [r["value"] for r in remote[-len(local) :]], [r["value"] for r in local]
            )
            self.assertIn(" hf:own/repo:F16 ", remote[0]["metrics"]["check"])
            ends = [int(re.search(r"\d+$", r[2]["Range"])[0]) for r in hub.requests[1:]]
            self.assertLess(max(ends), 3 << 20)
        self.assertEqual(list(self.home.glob(".cache/huggingface/**/*.gguf")), [])
        for typed, count in (
            ("own/repo", 2),
            ("hf.co/own/repo:F16", 1),
            ("https://huggingface.co/own/repo/blob/main/sub/m-F16.gguf", 1),
        ):
            rows = results(self.document("predict", typed, *ON_A_CARD, **variables), "context")
            self.assertEqual((len(rows), rows[0]["model"]), (count, "m-F16"))
