"""The fingerprint and `runtime`, with a scripted nvidia-smi and a runtime that probes at once."""

import json
import os
from hashlib import sha256

from harness import RUNTIME, CommandTest

A100 = "NVIDIA A100-SXM4-80GB"


class FingerprintTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.build("scripted")

    def probe(self, listing, *arguments, **options):
        tool = self.home / "bin/nvidia-smi"
        tool.parent.mkdir(exist_ok=True)
        tool.write_text(f"#!/bin/sh\ncat <<END\n{listing}\nEND\n")
        tool.chmod(0o755)
        path = f"{tool.parent}:{os.environ['PATH']}"
        return self.dyno("probe", *arguments, PATH=path, **options)

    def test_gpus_without_a_runtime_get_their_rated_bandwidth(self):
        listing = f"{A100}, 81920, 00000000:07:00.0\n" * 8 + "NVIDIA Next, 1024, 00000000:08:00.0"
        devices = json.loads(self.probe(listing, "--json").stdout)["devices"]
        self.assertEqual([device["name"] for device in devices[1:10]], [A100] * 8 + ["NVIDIA Next"])
        self.assertEqual(
            [devices[1][key] for key in ("memory_bytes", "unified", "p90_gbps", "basis")],
            [80 << 30, False, 2039, "estimated"],
        )
        self.assertNotIn("p90_gbps", devices[9])
        self.assertEqual((devices[0]["p50_gbps"], devices[0]["p90_gbps"]), (15, 19))
        self.assertRegex(self.probe(listing).stdout, rf"\n8× {A100} +80.0 GiB")

    def test_any_change_of_the_gpus_is_measured_again(self):
        one = "NVIDIA X, 1024, 00000000:07:00.0\n"
        for listing in (one, one * 2, one.replace("X", "Y") * 2, one, one.replace("1024", "2048")):
            self.assertNotIn("cached", self.probe(listing).stderr)
            self.assertIn("cached", self.probe(listing).stderr)
        self.assertNotIn("cached", self.probe(one.replace("1024", "[N/A]")).stderr)

    def test_a_probe_that_floods_or_babbles_is_reported_and_keeps_the_cache(self):
        self.dyno("probe", "--force")
        before = (self.home / "cache/fingerprint.json").read_text()
        for fault, message in (("flood", "limit of 16 MiB"), ("babble", "broke the protocol")):
            self.build(fault, probe=fault)
            errors = self.dyno("probe", "--force", code=1).stderr
            self.assertRegex(errors, f"(?s){message}.*about to {fault}")
        self.assertEqual((self.home / "cache/fingerprint.json").read_text(), before)

    def test_a_broken_gpu_runtime_keeps_the_measured_figures(self):
        self.dyno("probe", "--force")
        cache = self.home / "cache/fingerprint.json"
        stored = json.loads(cache.read_text())
        stored["results"].append(stored["results"][0] | {"label": "gpu0"})
        cache.write_text(json.dumps(stored))
        headers = ["llama.h", "ggml.h", "ggml-backend.h", "ggml-alloc.h"]
        for file in ("lib/libllama.so", *(f"include/{name}" for name in headers)):
            (self.home / "llama" / file).parent.mkdir(parents=True, exist_ok=True)
            (self.home / "llama" / file).touch()
        runtime = self.home / "data/runtimes/broken"
        runtime.mkdir()
        (runtime / "run").write_text("#!/bin/sh\necho no driver >&2; kill -SEGV $$\n")
        (runtime / "run").chmod(0o755)
        manifest = json.loads((RUNTIME / "manifest.json").read_text()) | {
            "backend": "llama",
            "executable": "run",
            "files": {"run": sha256((runtime / "run").read_bytes()).hexdigest()},
            "llama": {
                "folder": str(self.home / "llama"),
                "headers_sha256": sha256(sha256().hexdigest().encode() * 4).hexdigest(),
            },
        }
        (runtime / "manifest.json").write_text(json.dumps(manifest))
        self.assertRegex(self.dyno("probe", code=1).stdout, r"(?s)signal 11.*no driver")
        self.assertEqual(json.loads(cache.read_text()), stored)

    def test_mesh_llms_file_is_written_and_read(self):
        written = self.dyno("probe", "--force", "--format", "mesh-llm").stdout
        self.assertEqual(list(json.loads(written)), ["gpus", "is_soc", "timestamp_secs"])
        (self.home / "f.json").write_text(written)
        again = self.dyno("probe", "--read", "f.json", "--format", "mesh-llm").stdout
        self.assertEqual(again, written)

        gpu = {"name": f"8× {A100}", "vram_bytes": 8, "p50_gbps": 1900.5, "p90_gbps": 1950}
        old = {"gpus": [gpu], "is_soc": False, "timestamp_secs": 86400}
        (self.home / "f.json").write_text(json.dumps(old, ensure_ascii=False), encoding="utf-16")
        document = self.document("probe", "--read", "f.json")
        self.assertEqual([device["name"] for device in document["devices"]], [A100] * 8)
        self.assertEqual(document["devices"][7]["measured"], "1970-01-02T00:00:00Z")
        self.assertEqual(document["results"][0]["source"], "f.json")
        (self.home / "f.json").write_text('{"gpus": [{"name": "x", "p50_gbps": "fast"}]}')
        self.assertIn("GPU 1 needs", self.dyno("probe", "--read", "f.json", code=1).stderr)
        late = {"gpus": [gpu], "timestamp_secs": 1798196201000}
        (self.home / "f.json").write_text(json.dumps(late))
        self.assertIn("in seconds", self.dyno("probe", "--read", "f.json", code=1).stderr)

    def test_runtimes_are_installed_listed_verified_and_removed(self):
        self.dyno("runtime", "install", RUNTIME)
        self.dyno("runtime", "install", RUNTIME)
        (self.home / "data/runtimes/empty").mkdir()
        listed = self.document("runtime", "list")["runtimes"]
        listed = [
            entry for entry in listed if not entry["id"].startswith(("cuda", "plugin", "vulkan"))
        ]
        self.assertEqual([entry["state"] for entry in listed], ["chosen"] + ["passed over"] * 3)
        self.assertIn("scripted comes first", listed[1]["reason"])
        self.assertIn("not valid JSON", listed[3]["reason"])
        self.dyno("runtime", "verify", code=1)
        self.dyno("runtime", "remove", "empty")
        self.dyno("runtime", "verify")

        (self.home / "data/runtimes/scripted/run").write_text("changed")
        self.assertIn("SHA-256", self.dyno("runtime", "verify", "scripted", code=1).stdout)
        self.dyno("runtime", "install", self.home / "data/runtimes/scripted", code=1)
        self.dyno("runtime", "remove", "cpu", code=2)
        self.dyno("runtime", "remove", "scripted")
        self.dyno("runtime", "remove", "cpu")
        self.assertEqual(list((self.home / "data/runtimes").iterdir()), [])
        self.assertIn("came with this build", self.dyno("runtime", "remove", "cpu", code=1).stderr)
