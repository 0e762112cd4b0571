"""The host's side of --backend cuda, and the real runtime where it finds no GPU."""

import json
import os
import subprocess
import sys
import unittest
from hashlib import sha256
from pathlib import Path

from harness import BUILD, BUILT_RUNTIME, PROGRAM, QUICK, RUNTIME, CommandTest, environment, find

CUDA_RUNTIME = RUNTIME.with_name("cuda")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
ABSENCE = "no NVIDIA driver|sees no GPU|driver is for CUDA"
NORM = "norm/rms-64-t1"


class ScriptedGpuTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.install("CUDA", backend="cuda")

    def install(self, prefix, **entries):
        folder = self.home / "data/runtimes" / prefix
        folder.mkdir(parents=True)
        source = Path(__file__).with_name("scripted_cuda.py").read_text()
        (folder / "run").write_text(f"#!{sys.executable} -S\n{source}")
        (folder / "run").chmod(0o755)
        script = {"cpu": str(BUILT_RUNTIME), "log": str(self.log), "prefix": prefix}
        (folder / "script.json").write_text(json.dumps(script))
        files = {"run": sha256((folder / "run").read_bytes()).hexdigest()}
        manifest = json.loads((RUNTIME / "manifest.json").read_text())
        manifest |= {"id": prefix, "rank": 9, "executable": "run", "files": files} | entries
        (folder / "manifest.json").write_text(json.dumps(manifest))

    def test_every_gpu_is_probed_in_order_and_sets_its_own_ceilings(self):
        self.build("scripted")
        tool = self.home / "nvidia-smi"
        listing = "NVIDIA Slow, 1024, 00000000:07:00.0\nNVIDIA Fast, 1024, 00000000:08:00.0"
        tool.write_text(f"#!/bin/sh\necho '{listing}'\n")
        tool.chmod(0o755)
        path = {"PATH": f"{self.home}:{os.environ['PATH']}"}
        devices = self.document("probe", **path)["devices"]
        self.assertEqual(
            [(device["name"], device["p50_gbps"]) for device in devices[1:]],
            [("NVIDIA Slow", 300), ("NVIDIA Fast", 900)],
        )
        table = self.dyno("probe", "--backend", "cuda:1", **path).stdout
        self.assertRegex(table, r"(?s)gpu0 reads at 30% of its rated 1000 .*cores reach 300")
        self.assertNotIn("gpu1", table)

        backends = ["--backend", "cuda", "--backend", "CUDA:1"]
        document = self.document("bench", self.model, *backends, *QUICK, **path)
        fast, slow = (find(document, label, "tg2") for label in ("cuda", "cuda:1"))
        self.assertEqual((fast["device"], fast["metrics"]["ran_on"]), ("NVIDIA Fast", "gpu"))
        self.assertAlmostEqual(fast["ceiling"] / slow["ceiling"], 3)
        self.assertIn("heuristic_plans", fast["settings"])

    def test_a_gpu_that_llama_cpp_also_reaches_is_probed_once_for_both(self):
        self.build("scripted")
        (self.home / "llama/lib").mkdir(parents=True)
        (self.home / "llama/lib/libllama.so").touch()
        (self.home / "llama/include").mkdir()
        for name in ("llama", "ggml", "ggml-backend", "ggml-alloc"):
            (self.home / f"llama/include/{name}.h").touch()
        checksum = sha256(sha256().hexdigest().encode() * 4).hexdigest()
        llama = {"folder": str(self.home / "llama"), "headers_sha256": checksum}
        self.install("Vulkan", backend="llama", llama=llama)
        backends = ["--backend", "cuda:1", "--backend", "llama:Vulkan1"]
        results = self.document("bench", self.model, *backends, *QUICK)["results"]
        ours, theirs = (row["ceiling"] for row in results if row["test"] == "tg2")
        self.assertEqual(ours, theirs)
        probed = [name for name, kind in self.calls() if kind == "probe" and name != "scripted"]
        self.assertEqual(probed, ["CUDA0", "CUDA1"])

    def test_a_bench_may_profile_and_tune_at_its_start(self):
        flags = ["--backend", "cuda", "--profile", "--tuning", "startup"]
        document = self.document("bench", self.model, *flags, "-n", "2", "-r", "1")
        self.assertEqual(find(document, "cuda", "tg2/head")["status"], "ok")
        self.assertIn(["first", "tune"], self.calls())

    def test_kernels_tuning_and_text_go_to_the_named_gpu(self):
        gpu = ["--backend", "cuda:1"]
        results = self.document("kernels", *gpu, "--case", NORM, "-r", "1")["results"]
        self.assertEqual([(row["label"], row["status"]) for row in results], [("cuda:1", "ok")])
        document = self.document("tune", self.model, *gpu, *QUICK, "--budget-secs", "0.3")
        self.assertEqual({row["backend"] for row in document["results"]}, {"cuda"})
        self.assertEqual(find(document, "tuned", "tg2")["device"], "NVIDIA Slow")
        text = ["generate", self.model, "-p", "One", "-n", "2", "--tuning", "disabled"]
        self.assertEqual(self.dyno(*text, *gpu).stdout, self.dyno(*text).stdout)
        for request in ("prepare", "tune", "measure", "generate"):
            self.assertEqual({name for name, kind in self.calls() if kind == request}, {"1"})

    def test_wrong_usage_names_the_right_one(self):
        for words, hint in (
            (["bench", self.model, "--backend", "cuda=1"], "cuda:1"),
            (["generate", self.model, "-p", "a", "--backend", "llama"], "cpu or cuda"),
            (["probe", "--backend", "ollama"], "cpu, cuda"),
        ):
            self.assertIn(hint, self.dyno(*words, code=2).stderr)


@unittest.skipUnless(CUDA_RUNTIME.exists(), "needs the cuda runtime")
class WithoutGpuTest(CommandTest):
    def output_of(self, *words, code=0):
        outcome = subprocess.run(
            words,
            env=environment(self.home, **NO_GPU),
            cwd=self.home,
            capture_output=True,
            text=True,
        )
        self.assertEqual(outcome.returncode, code, outcome.stdout + outcome.stderr)
        return outcome.stdout

    def test_every_command_says_what_is_missing(self):
        for words in (
            ["probe"],
            ["kernels", "--case", NORM],
            ["tune", self.model],
            ["bench", self.model, *QUICK],
        ):
            results = self.document(*words, "--backend", "cuda", code=1, **NO_GPU)["results"]
            self.assertEqual(
                {(r["backend"], r["status"]) for r in results}, {("cuda", "unavailable")}
            )
            self.assertRegex(results[0]["reason"], ABSENCE)
        text = ["generate", self.model, "-p", "One", "--backend", "cuda"]
        self.assertRegex(self.dyno(*text, code=1, **NO_GPU).stderr, ABSENCE)

    def test_the_host_links_no_cuda(self):
        self.assertIn("libcublasLt", self.output_of("ldd", CUDA_RUNTIME / "bin/llm-dyno-cuda"))
        self.assertNotRegex(self.output_of("ldd", PROGRAM), "libcu(da|blas)")
        self.assertNotIn(b"libcuda.so", PROGRAM.read_bytes())

    def test_an_installed_runtime_keeps_its_checksum(self):
        self.output_of("cmake", "--install", BUILD, "--prefix", "installed")
        self.dyno("runtime", "install", "installed/lib/llm-dyno/runtimes/cuda")

    def test_the_bundle_is_small_and_brings_its_libraries(self):
        script = Path(__file__).resolve().parents[2] / "scripts/pack-cuda-bundle.sh"
        self.output_of(script, BUILD, "bundle.tar.gz")
        self.assertLess((self.home / "bundle.tar.gz").stat().st_size, 50e6)
        self.output_of("tar", "-xzf", "bundle.tar.gz")
        bundle = self.home / "llm-dyno-cuda"
        libraries = f"LD_LIBRARY_PATH={bundle}/lib/system"
        for name in ("llm-dyno", "gpu-tests"):
            listing = self.output_of("env", libraries, "ldd", bundle / "bin" / name)
            for line in listing.splitlines():
                if "=>" in line and str(bundle) not in line:
                    self.assertRegex(line, r"lib(c|m|dl|rt|pthread|resolv|cublasLt)\.so")
        self.assertRegex(self.output_of(bundle / "run", code=1), ABSENCE)
        self.assertIn("cuda: ok", self.output_of(bundle / "run", "runtime", "verify"))
