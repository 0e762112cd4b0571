"""The server backends, against servers that go wrong in the ways that real ones do."""

import signal

from harness import CommandTest, find
from scripted_servers import Ollama, OpenAi

WORK = ["-p", "100", "-n", "8", "-r", "1"]


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


class ServerTest(CommandTest):
    def bench(self, server, *arguments, model="tiny", **options):
        """The prefill and the decode result."""
        kind = "ollama" if isinstance(server, Ollama) else "openai"
        backend = f"{kind}={server.url}"
        self.last = self.document(
            "bench", model, "--backend", backend, *WORK, *arguments, **options
        )
        return find(self.last, kind, "pp100"), find(self.last, kind, "tg8")

    def test_rates_come_from_a_servers_clock_only_where_ours_agrees(self):
        for server, depth in ((Ollama(self), 0), (Ollama(self), 200), (OpenAi(self, "llama"), 0)):
            prefill, decode = self.bench(server, "-d", depth)
            self.assertEqual((prefill["status"], decode["status"]), ("ok", "ok"))
            self.assertEqual(prefill["metrics"]["prompt_tokens"], depth + 100 + (depth > 0))
        self.assertIn(100, [len(prompt) for prompt in server.prompts()])
        self.assertLess({"p50", "p90", "p99"}, set(find(self.last, "openai", "ttft")["metrics"]))
        for result in self.bench(Ollama(self, "wrong unit")):
            self.assertIn(result["metrics"]["timed_by"], ("stream", "difference"))
        self.assertIn("first token", self.dyno("show", "last").stdout)

    def test_a_server_with_one_model_needs_none_named(self):
        backend = f"openai={OpenAi(self, 'llama').url}"
        decode = find(self.document("bench", "--backend", backend, *WORK), "openai", "tg8")
        self.assertEqual(decode["status"], "ok")
        self.assertIn("tiny", decode["model"])
        refusal = self.dyno("bench", "--backend", f"ollama={Ollama(self).url}", code=2).stderr
        self.assertIn("several models: tiny:latest, other:1b", refusal)

    def test_no_two_prompts_start_alike_even_across_runs(self):
        server = Ollama(self)
        self.bench(server)
        self.bench(server)
        starts = [prompt.split()[0] for prompt in server.prompts()]
        self.assertEqual(len(set(starts)), len(starts))
        self.assertGreaterEqual(len(starts), 8)
        contexts = [
            body["options"]["num_ctx"] for _, body, _ in server.requests if "prompt" in body
        ]
        self.assertGreater(min(contexts), 108)

    def test_a_reply_that_did_other_work_is_never_a_sample(self):
        for server, arguments, broken, reason in (
            (Ollama(self, "short"), [], 1, "ended after 2 of 9 tokens"),
            (Ollama(self, "broken"), [], 1, "out of memory"),
            (Ollama(self, "cut"), [], 1, "before its last message"),
            (Ollama(self, "cached"), [], 0, "came from the server's cache"),
            (Ollama(self, "uncounted"), [], 0, "did not count"),
            (Ollama(self, "truncating"), [], 0, "context may be too small"),
            (OpenAi(self, "short"), [], 1, "ended after 2 of 9 tokens"),
        ):
            with self.subTest(server.faults):
                results = self.bench(server, *arguments, code=1)
                self.assertEqual(
                    (results[broken]["status"], results[broken]["samples"]), ("error", [])
                )
                self.assertIn(reason, results[broken]["reason"])
                self.assertEqual(results[1 - broken]["status"], "ok")

    def test_a_bad_attempt_is_flagged_and_made_again(self):
        _, decode = self.bench(Ollama(self, "short once"))
        self.assertEqual(len(decode["samples"]), 1)
        self.assertIn("discarded-replies", codes(decode))
        _, decode = self.bench(OpenAi(self, "no running on"))
        self.assertEqual(decode["metrics"]["discarded_attempts"], 2)

    def test_reasoning_and_several_tokens_in_a_chunk_all_count(self):
        for faults in (["chat only"], ["one piece"]):
            _, decode = self.bench(OpenAi(self, *faults))
            self.assertEqual((decode["status"], decode["basis"]), ("ok", "measured"))
        self.assertEqual(decode["metrics"]["timed_by"], "difference")

    def test_a_cache_that_is_off_stays_off_and_a_depth_is_timed_all_the_same(self):
        for server in (OpenAi(self, "llama"), Ollama(self, "forgetful")):
            prefill, _ = self.bench(server, "-d", "100")
            self.assertEqual(prefill["metrics"]["timed_by"], "difference")
            self.assertFalse(any(body.get("cache_prompt") for _, body, _ in server.requests))

    def test_a_count_that_leaves_the_cached_tokens_out_is_no_cut_prompt(self):
        for result in self.bench(Ollama(self, "counts only new"), "-d", "100"):
            self.assertEqual(result["status"], "ok")
            self.assertGreaterEqual(result["metrics"]["cached_tokens"], 100)

    def test_a_model_that_the_user_pins_during_our_turn_is_left_to_them(self):
        server = Ollama(self, "pinned meanwhile")
        self.assertIn("another client of Ollama", self.bench(server, code=1)[0]["reason"])
        self.assertEqual((len(server.prompts()), server.loaded), (1, {"tiny:latest"}))

    def test_a_server_that_limits_requests_is_waited_for(self):
        for result in self.bench(OpenAi(self, "limited")):
            self.assertEqual(result["status"], "ok")

    def test_drafts_and_other_clients_are_recorded(self):
        _, decode = self.bench(OpenAi(self, "llama", "drafts"), model=self.model)
        self.assertIn("speculation", codes(decode))
        self.assertEqual(decode["metrics"]["accepted_draft_tokens"], 6)
        self.assertNotIn("ceiling", decode)
        _, decode = self.bench(OpenAi(self, "llama", "shared"))
        self.assertEqual((codes(decode)[0], decode["metrics"]["disturbed"]), ("server-busy", True))

    def test_what_the_user_has_loaded_is_not_touched(self):
        for loaded, harm in (("other:1b", "evict"), ("tiny:latest", "restart")):
            server = Ollama(self, loaded=[loaded])
            document = self.document("bench", "tiny", *WORK, code=1, LLM_DYNO_SERVERS=server.url)
            reason = find(document, "ollama", "tg8")["reason"]
            self.assertRegex(reason, f"could {harm}.* --backend ollama={server.url}")
            self.assertNotIn("/api/generate", [path for path, *_ in server.requests])
        server = Ollama(self, "pinned", loaded=["tiny:latest"])
        self.assertIn("ollama stop tiny:latest", self.bench(server, code=1)[0]["reason"])
        as_openai = ["bench", "tiny", "--backend", f"openai={server.url}", *WORK]
        self.assertIn("ollama stop tiny:latest", self.dyno(*as_openai, "--json", code=1).stdout)
        self.assertEqual(server.prompts(), [])
        server = OpenAi(self, "sleeping")
        self.assertIn("is sleeping", self.bench(server, code=1)[0]["reason"])
        self.assertEqual(server.prompts(), [])

    def test_a_server_without_usage_gives_estimates(self):
        for result in self.bench(OpenAi(self, "strict")):
            self.assertEqual(result["basis"], "estimated")
            self.assertIn("estimated-tokens", codes(result))

    def test_parallel_requests_are_sent_at_once(self):
        backends = ["--backend", "cpu", "--backend", f"openai={OpenAi(self, 'llama').url}/v1/"]
        work = ["-p", "0", "-n", "4", "-r", "1", "--parallel", "1,3"]
        results = self.document("bench", self.model, *backends, *work)["results"]
        rows = {(r["label"], r["test"]): r for r in results if r["settings"].get("parallel") == 3}
        self.assertEqual(rows["cpu", "tg4"]["status"], "ok")
        self.assertEqual(rows["openai", "latency"]["metrics"]["requests"], 3)
        self.assertIn("unverified-model", codes(rows["openai", "tg4"]))

    def test_only_what_we_loaded_is_unloaded(self):
        server = Ollama(self, loaded=["other:1b"])
        self.bench(server)
        self.assertEqual(server.loaded, {"other:1b"})
        _, decode = self.bench(server, model="other")
        self.assertEqual(server.loaded, {"other:1b"})
        self.assertIn("already-loaded", codes(decode))
        self.assertNotIn("num_thread", server.requests[-1][1]["options"])

        server = Ollama(self, "aliases", loaded=["other:1b"])
        self.assertEqual(self.bench(server)[0]["settings"]["served_model"], "other:1b")
        server = OpenAi(self, "on demand")
        self.assertIn("Load it there first", self.bench(server, code=1)[0]["reason"])

        server = Ollama(self, "hang")
        host = self.start("bench", "tiny", "--backend", f"ollama={server.url}", *WORK)
        self.assertTrue(server.waiting.wait(300))
        host.send_signal(signal.SIGINT)
        self.assertEqual((host.wait(), server.loaded), (130, set()))

    def test_a_cloud_model_or_an_absent_server_is_unavailable(self):
        server = Ollama(self)
        self.assertIn("cloud", self.bench(server, model="big:cloud", code=1)[0]["reason"])
        self.assertIn("ollama create", self.bench(server, model=self.model, code=1)[0]["reason"])
        server.shutdown()
        server.server_close()
        self.assertIn("nothing answers", self.bench(server, code=1)[0]["reason"])

    def test_a_key_is_sent_and_never_shown_or_stored(self):
        server = OpenAi(self, "key")
        others = {name + "_API_KEY": "right-secret" for name in ("OPENAI", "OLLAMA", "LLAMA")}
        self.assertIn("wants a key", self.bench(server, code=1, **others)[0]["reason"])
        self.assertFalse(any(headers["Authorization"] for *_, headers in server.requests))
        self.bench(OpenAi(self, "key", "llama"), **others)
        self.bench(server, LLM_DYNO_API_KEY="right-secret")
        refused, _ = self.bench(server, code=1, LLM_DYNO_API_KEY="wrong-secret")
        self.assertIn("refuses the key", refused["reason"])
        echoed, _ = self.bench(OpenAi(self, "echo"), code=1, LLM_DYNO_API_KEY="echoed-secret")
        self.assertIn("Bearer [key]", echoed["reason"])
        in_url = server.url.replace("//", "//me:url-secret@")
        outcome = self.dyno("bench", "tiny", "--backend", f"openai={in_url}", code=2)
        self.assertNotIn("secret", outcome.stderr)
        self.assertNotIn(b"-secret", (self.home / "data/results.sqlite").read_bytes())

    def test_running_servers_are_found_and_garbage_is_flagged(self):
        servers = [Ollama(self), OpenAi(self, "garbage")]
        variables = {"LLM_DYNO_SERVERS": ",".join(s.url for s in servers), "LLM_DYNO_API_KEY": "k"}
        document = self.document("bench", "tiny", *WORK, "--eval", "math", **variables)
        self.assertIn("does not exist", find(document, "cpu", "tg8")["reason"])
        self.assertEqual(find(document, "ollama", "math")["value"], 100)
        self.assertEqual(find(document, "ollama", "math-agreement")["value"], 0)
        self.assertIn("garbage", codes(find(document, "openai", "tg8")))
        self.assertNotIn("garbage", codes(find(document, "ollama", "tg8")))
        self.assertIn("openai (garbage)", self.dyno("show", "last").stdout)
        self.assertFalse(any(headers["Authorization"] for *_, headers in servers[1].requests))
        self.assertIn("does not exist", self.dyno("bench", "absent", code=1, **variables).stderr)

    def test_a_synthetic_model_is_not_evaluated(self):
        document = self.document("bench", self.model, "--backend", "cpu", *WORK, "--eval", "math")
        result = find(document, "cpu", "math")
        self.assertEqual(result["status"], "skipped")
        self.assertIn("random weights", result["reason"])
