"""Rate limits, tokens, endpoints and caches of the model hub, and its files that are no models."""

from harness import CommandTest
from scripted_hub import LimitedHub, tiny_gguf
from scripted_servers import Hub

FILES = {"m-Q4_K_M.gguf": tiny_gguf("a"), "m-Q8_0.gguf": tiny_gguf("b")}
SHOW = ("model", "show", "hf:own/repo")


def access_to(hub):
    return {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hub-secret"}


class HubTest(CommandTest):
    def test_the_listing_the_header_and_the_download_are_each_retried(self):
        for index, headers in enumerate(({"Retry-After": "0"}, {"RateLimit": '"api";r=0;t=0'}, {})):
            hub = LimitedHub(self, FILES, {1, 3, 5}, headers)
            self.dyno(*SHOW, HF_HUB_CACHE=f"~/cache{index}", **access_to(hub))
            self.assertEqual(len(hub.requests), 6)

    def test_a_long_wait_is_reported_and_nothing_more_is_asked(self):
        predict = ("predict", "hf:own/repo", "--device", "M4")
        for command, refused in ((SHOW, 1), (SHOW, 2), (SHOW, 3), (predict, 2)):
            hub = LimitedHub(self, FILES, {refused}, {"RateLimit": '"resolvers";r=0;t=240'})
            message = self.dyno(*command, code=1, **access_to(hub)).stderr
            self.assertRegex(message, "rate limit.* again in 4 min")
            self.assertNotIn("gated", message)
            self.assertEqual(len(hub.requests), refused)

    def test_retries_end(self):
        hub = LimitedHub(self, FILES, range(99), {"Retry-After": "0"})
        self.assertIn("rate limit", self.dyno(*SHOW, code=1, **access_to(hub)).stderr)
        self.assertEqual(len(hub.requests), 6)

    def test_llama_cpps_variables_and_a_token_file_are_honoured(self):
        hub, unused = Hub(self, FILES), Hub(self, FILES)
        (self.home / "saved").write_text("hub-secret\n")
        places = {"MODEL_ENDPOINT": hub.url + "/", "HF_ENDPOINT": unused.url, "LLAMA_CACHE": "~/lc"}
        self.dyno(*SHOW, HF_TOKEN_PATH="~/saved", **places)
        self.assertEqual(len(list(self.home.glob("lc/models--own--repo/snapshots/*/*.gguf"))), 1)
        hub.requests.clear()
        self.dyno(*SHOW, **places)
        self.assertEqual(hub.requests + unused.requests, [])
        [model] = self.document("model", "list", **places)["models"]
        self.assertEqual((model["source"], model["repository"]), ("llama.cpp", "own/repo"))

    def test_a_token_goes_only_to_a_host_that_may_have_it(self):
        # The scripted hub is the proxy, so it gets the requests that are meant for this name.
        remote = "http://hub.invalid"
        (self.home / "saved").write_text("hub-secret")
        for variables, sent in (
            ({"MODEL_ENDPOINT": remote, "HF_TOKEN": "hub-secret"}, None),
            ({"HF_ENDPOINT": remote, "HF_TOKEN_PATH": "~/saved"}, None),
            ({"HF_ENDPOINT": remote, "HF_TOKEN": "other"}, "Bearer other"),
        ):
            proxy = Hub(self, FILES)
            self.dyno(*SHOW, code=1, http_proxy=proxy.url, no_proxy="", NO_PROXY="", **variables)
            self.assertEqual([request[2]["Authorization"] for request in proxy.requests], [sent])

    def test_a_draft_is_neither_ranked_nor_downloaded(self):
        model = self.model.read_bytes()
        files = {name: model for name in ("mtp-Q8_0.gguf", "m-dflash-F16.gguf", "imatrix.gguf")}
        files["m-Q8_0.gguf"] = tiny_gguf("x", architecture="gemma4-assistant")
        files["imatrix/m-MTP-Q8_0.gguf"] = model
        variables = access_to(Hub(self, files))
        ranked = self.document("predict", "hf:own/repo", "--device", "M4", **variables)["results"]
        self.assertEqual({row["model"] for row in ranked}, {"m-MTP-Q8_0"})
        self.dyno("model", "show", "hf:own/repo:Q8_0", **variables)
        downloaded = self.home.glob(".cache/huggingface/**/*.gguf")
        self.assertEqual([path.name for path in downloaded], ["m-MTP-Q8_0.gguf"])

    def test_a_repository_without_a_plainly_named_model(self):
        only_draft = access_to(Hub(self, {"eagle3-m-Q4_K_M.gguf": tiny_gguf("x")}))
        self.assertIn("is a draft", self.dyno(*SHOW, code=1, **only_draft).stderr)
        self.dyno(*SHOW, **access_to(Hub(self, {"m-imatrix-Q4_K_M.gguf": tiny_gguf("x")})))
        self.assertEqual(len(self.document("model", "list")["models"]), 1)
