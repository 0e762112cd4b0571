"""The vulkan runtime on lavapipe, and the ceilings of GPUs that were measured, rated or shared."""

import os
import unittest
from pathlib import Path

from harness import find
from sweeping import SweepTest
from test_llama_bench import GPU_BENCH

LAVAPIPE = list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))


@unittest.skipUnless(LAVAPIPE, "needs lavapipe")
class VulkanTest(SweepTest):
    def probe(self, backend, **options):
        drivers = {"VK_ICD_FILENAMES": str(LAVAPIPE[0])}
        return self.document("probe", "--backend", backend, **(drivers | options))

    def test_a_named_device_passes_every_known_answer(self):
        document = self.probe("vulkan:0")
        results = {result["test"]: result for result in document["results"]}
        self.assertEqual(list(results), ["bandwidth", "fp32", "fp16", "int8"])
        self.assertTrue(all(result["value"] > 0 for result in results.values()))
        self.assertIn("llvmpipe", document["devices"][0]["name"])
        self.assertGreater(document["devices"][0]["memory_bytes"], 0)

    def test_a_software_device_is_passed_over_unless_it_is_named(self):
        self.assertRegex(
            self.probe("vulkan", code=1)["results"][0]["reason"], "vulkan:0 is llvmpipe"
        )
        self.assertIn("no device 7", self.probe("vulkan:7", code=1)["results"][0]["reason"])
        self.assertIn("--backend vulkan", self.probe("metal", code=1)["results"][0]["reason"])

    def test_without_a_driver_it_says_to_install_one(self):
        result = self.probe("vulkan", code=1, VK_ICD_FILENAMES="/dev/null/none.json")["results"][0]
        self.assertEqual(result["status"], "unavailable")
        self.assertIn("Install the GPU's driver", result["reason"])


class RatedCeilingTest(SweepTest):
    def setUp(self):
        super().setUp()
        self.build("scripted")
        self.log = self.home / "programs.log"

    def speeds(self, flags, card="NVIDIA GeForce RTX 3090"):
        listing = self.program(
            "bin/nvidia-smi", ["sh", "-c", f"echo '{card}, 24576, 0000:07:00.0'"]
        )
        backend = f"llama-bench='{self.program('gpu/llama-bench', GPU_BENCH)}' {flags}"
        path = f"{Path(listing).parent}:{os.environ['PATH']}"
        bench = ["bench", self.model, "-p", "2048", "-n", "2", "-r", "1", "--backend", backend]
        document = self.document(*bench, PATH=path)
        return find(document, "llama-bench", "pp2048"), find(document, "llama-bench", "tg2")

    def test_a_card_that_nothing_can_probe_gets_ceilings_that_are_labelled_as_rated(self):
        prefill, decode = self.speeds("")
        self.assertAlmostEqual(decode["ceiling"] * decode["metrics"]["bytes"] / 1e9, 936, delta=1)
        self.assertIn(prefill["metrics"]["roof"], ("int8", "fp16"))
        for result in (prefill, decode):
            self.assertIn("rated-ceiling", [warning["code"] for warning in result["warnings"]])

    def test_a_split_model_has_a_ceiling_between_those_of_its_two_devices(self):
        decode = self.speeds("-ngl 1")[1]
        gigabytes = decode["ceiling"] * decode["metrics"]["bytes"] / 1e9
        share = decode["metrics"]["gpu_share"]
        self.assertAlmostEqual(gigabytes, 1 / (share / 936 + (1 - share) / 19), delta=1)

    def test_an_unknown_card_gets_no_ceiling(self):
        for result in self.speeds("", card="NVIDIA Next"):
            self.assertNotIn("no-ceiling", [warning["code"] for warning in result["warnings"]])
            self.assertNotIn("ceiling", result)
