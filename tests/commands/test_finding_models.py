import json

from harness import CommandTest
from scripted_hub import tiny_gguf
from scripted_servers import Hub


class FindingModelsTest(CommandTest):
    def put(self, path, data=None):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(tiny_gguf(file.name) if data is None else data)
        return file

    def put_in_ollama(self, manifest, digest):
        layers = [
            {"mediaType": "application/vnd.ollama.image.license", "digest": "sha256:00"},
            {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"},
        ]
        self.put(f"ollama/{manifest}", json.dumps({"layers": layers}).encode())
        return self.put(f"ollama/blobs/sha256-{digest}")

    def found(self, name, **options):
        return self.document("model", "show", name, **options)["model"]["name"]

    def test_every_store_is_listed_with_split_files_once(self):
        for shard in (1, 2):
            self.put(f"my models/big-0000{shard}-of-00002.gguf", tiny_gguf("x"))
        self.put("my models/mmproj-big.gguf")
        self.put("my models/page.gguf", b"<html>")
        (self.home / "my models/loop").symlink_to(self.home / "my models")
        repository = ".cache/huggingface/hub/models--own--repo"
        blob = self.put(f"{repository}/blobs/0123")
        self.put(f"{repository}/.no_exist/c1/absent.gguf")
        for commit in ("c1", "c2"):
            (self.home / repository / "snapshots" / commit).mkdir(parents=True)
            (self.home / repository / "snapshots" / commit / "hub-Q8_0.gguf").symlink_to(blob)
        self.put(".cache/llama.cpp/fetched.gguf")
        self.put(".lmstudio-home-pointer", f"{self.home}/moved\r\n".encode())
        self.put("moved/models/maker/Studio-GGUF/studio.GGUF")
        self.put_in_ollama("manifests/registry.ollama.ai/library/qwen3/8b", "11")
        self.put_in_ollama("manifests-v2/ollama.com/me/mine/latest", "22")
        models = self.document("model", "list", LLM_DYNO_MODELS="~/my models:~/absent")["models"]
        self.assertEqual(
            [(model["name"], model["source"], model["shards"]) for model in models],
            [
                ("big", "folder", 2),
                ("hub-Q8_0", "huggingface", 1),
                ("fetched", "llama.cpp", 1),
                ("studio", "lmstudio", 1),
                ("me/mine:latest", "ollama", 1),
                ("qwen3:8b", "ollama", 1),
            ],
        )
        self.assertEqual(models[0]["bytes"], 2 * len(tiny_gguf("x")))

    def test_a_name_finds_one_model_or_says_which_it_could_be(self):
        self.put(".cache/llama.cpp/Qwen3-4B-Q4_K_M.gguf")
        self.assertEqual(self.found("qwen3"), "Qwen3-4B-Q4_K_M")
        self.put(".cache/llama.cpp/Qwen3-4B-Q8_0.gguf")
        ambiguous = self.dyno("model", "show", "QWEN3", code=2).stderr
        self.assertRegex(ambiguous, r"(?s)Qwen3-4B-Q4_K_M.*Qwen3-4B-Q8_0")
        self.put_in_ollama("manifests/registry.ollama.ai/library/qwen3/latest", "11")
        self.assertEqual(self.found("qwen3"), "qwen3:latest")
        self.assertEqual(self.found("qwen3-4b-q8_0.gguf"), "Qwen3-4B-Q8_0")
        self.put(".cache/llama.cpp/gemma.gguf")
        self.assertRegex(self.dyno("model", "show", "gemna", code=1).stderr, r"are:\n  gemma ")

    def test_drafts_and_importance_matrices_are_not_offered(self):
        for name in ("mtp-m", "DFlash-m", "m-eagle3-F16", "dspark-m", "m.imatrix", "m-MTP-Q8_0"):
            self.put(f"models/imatrix-mtp-quants/{name}.gguf")
        self.put("models/head.gguf", tiny_gguf("x", architecture="eagle3"))
        self.put("models/data.gguf", tiny_gguf("x", kind="imatrix"))
        self.put("models/extra.gguf", tiny_gguf("x", tensors=["blk.9.nextn.enorm.weight"]))
        both = ["blk.0.attn_norm.weight", "blk.9.nextn.enorm.weight"]
        self.put("models/whole-mtp-q4.gguf", tiny_gguf("x", tensors=both))
        folder = {"LLM_DYNO_MODELS": "~/models"}
        models = self.document("model", "list", **folder)["models"]
        self.assertEqual([model["name"] for model in models], ["m-MTP-Q8_0", "whole-mtp-q4"])
        self.assertIn("is a draft", self.dyno("model", "show", "mtp-m", code=1, **folder).stderr)
        self.dyno("model", "show", "eagle3", code=1, **folder)
        self.assertEqual(self.found("m-eagle3-F16", **folder), "m-eagle3-F16")
        self.assertIn("importance", self.dyno("predict", "models/data.gguf", code=1).stderr)

    def test_a_safetensors_tag_is_not_taken_for_a_gguf_tag_that_contains_it(self):
        tags = "manifests/registry.ollama.ai/library/qwen3"
        self.put_in_ollama(f"{tags}/8b-q4_K_M", "11")
        layer = {"mediaType": "application/vnd.ollama.image.tensor", "digest": "sha256:22"}
        self.put(f"ollama/{tags}/8b", json.dumps({"layers": [layer]}).encode())
        self.assertIn("safetensors", self.dyno("predict", "qwen3:8b", code=1).stderr)
        self.assertEqual(self.found("qwen3"), "qwen3:8b-q4_K_M")

    def hub(self, *faults):
        names = ["m-BF16.gguf", "sub/m-F16.gguf", "m-Q4_K_M.gguf", "mmproj-F16.gguf"]
        hub = Hub(self, {name: tiny_gguf(name) for name in names}, *faults)
        return hub, {"HF_ENDPOINT": hub.url + "/", "HF_TOKEN": "hub-secret"}

    def test_a_download_is_made_once_and_is_in_the_hubs_cache(self):
        hub, variables = self.hub()
        self.assertEqual(self.found("hf:own/repo:f16", **variables), "m-F16")
        self.assertEqual(self.found("hf:own/repo", **variables), "m-Q4_K_M")
        hub.requests.clear()
        self.assertEqual(self.found("hf:own/repo:F16", **variables), "m-F16")
        self.assertEqual((self.found("own/repo/m-F16"), hub.requests), ("m-F16", []))
        wrong = self.dyno("model", "show", "hf:own/repo:Q4_K", code=2, **variables).stderr
        self.assertIn("m-Q4_K_M", wrong)
        gated = self.dyno("model", "show", "hf:own/repo:BF16", code=1, HF_ENDPOINT=hub.url).stderr
        self.assertIn("HF_TOKEN", gated)

    def test_a_broken_download_is_resumed_or_begun_again(self):
        for quantization, later_faults in (("BF16", set()), ("F16", {"no ranges"})):
            hub, variables = self.hub("breaks off")
            show = ["model", "show", f"hf:own/repo:{quantization}"]
            self.assertIn("again to resume", self.dyno(*show, code=1, **variables).stderr)
            hub.faults = later_faults
            self.assertIn("Resuming", self.dyno(*show, **variables).stderr)
            self.assertRegex(hub.requests[-1][2]["Range"], r"^bytes=[1-9]\d*-$")

    def test_a_download_with_another_hash_is_not_kept(self):
        _, variables = self.hub("corrupt")
        self.assertIn(
            "SHA-256", self.dyno("model", "show", "hf:own/repo", code=1, **variables).stderr
        )
        self.assertEqual(list(self.home.glob(".cache/huggingface/hub/*/blobs/*")), [])
