"""`traffic` and `tune --workload`, on a scripted llama-server."""

import json
import signal

from chatting import ChatTest, advice, codes, rows
from harness import find, wait_until


class TrafficTest(ChatTest):
    def test_users_hold_growing_conversations_on_their_own_connections(self):
        work = ["--workload", "agent", "--users", "3", "--context", "2k", "--max-secs", "1"]
        server = self.server("-np", "3", "--fault", "talkative")
        document = self.traffic(*server, *work, "--html=r.html", LLAMA_ARG_HOST="0.0.0.0")
        chats = self.chats()
        [goodput] = rows(document, "goodput", users=3, workload="agent")
        self.assertEqual(goodput["metrics"]["requests"], len(chats))
        self.assertLessEqual(len({chat["connection"] for chat in chats}), 3)
        messages = [chat["body"]["messages"] for chat in chats]
        self.assertEqual(len({history[0]["content"] for history in messages}), 1)
        self.assertEqual(max(messages, key=len)[-2]["content"], " word" * 10)
        counts = [result["metrics"]["requests"] for result in rows(document, "ttft")]
        self.assertEqual(counts, [sum(len(one) == 2 for one in messages), len(chats) - counts[0]])
        depths = [result["depth"] for result in rows(document, "turn")]
        self.assertEqual((len(depths), depths), (4, sorted(depths)))
        self.assertGreater(find(document, "llama-server", "cache-hits")["value"], 40)
        self.assertNotIn("lost-cache", advice(document))
        self.assertEqual(rows(document, "energy"), [])
        self.assertEqual({call.get("host", "127.0.0.1") for call in self.calls()}, {"127.0.0.1"})
        self.assertIn("turn by turn", (self.home / "r.html").read_text())
        self.assertIn("By turn", self.dyno("show", document["run"]["id"]).stdout)
        self.assertTrue(self.are_all_stopped())
        self.traffic(*server, *work)
        self.assertNotEqual(self.chats()[0]["body"]["messages"][1], messages[0][1])

    def test_arrivals_are_timed_from_when_they_were_due(self):
        # The one slot answers 20 requests a second at most, so the queue grows.
        work = ["--workload", "code", "--rate", "40", "--max-secs", "1", "-r", "1"]
        document = self.traffic(*self.server("--first-ms", "50", "--reply-tokens", "2"), *work)
        [ttft] = rows(document, "ttft", rate=40)
        # The server may answer the last of the queue after the trial has ended.
        served = sorted(chat["ttft_ms"] for chat in self.chats())[: ttft["metrics"]["requests"]]
        self.assertGreaterEqual(ttft["metrics"]["mean"], sum(served) / len(served))
        self.assertNotIn("p99", ttft["metrics"])

    def test_failures_a_lost_cache_and_a_held_stream_are_findings(self):
        faults = ["--fault", "flaky", "--fault", "forgetful", "--fault", "held"]
        document = self.traffic(*self.server(*faults), "--context", "2k", "--max-secs", "1")
        metrics = find(document, "llama-server", "goodput")["metrics"]
        self.assertGreater(metrics["failed"], 0)
        self.assertEqual(metrics["requests"] - metrics["failed"], len(self.chats()))
        self.assertLessEqual({"failed-requests", "held-stream"}, codes(document))
        # A client that is preempted inside a burst sees that one reply as a stream.
        streamed = sum(row["metrics"]["requests"] for row in rows(document, "decode"))
        self.assertLess(streamed, len(self.chats()) / 2)
        self.assertIn("tokens again", advice(document)["lost-cache"])

    def test_the_search_finds_the_users_that_a_server_takes(self):
        server = self.server("-np", "3", "--fault", "no queue", "--step-ms", "4")
        work = ["--workload", "summarize", "--max-ttft", "60s", "--max-secs", "12"]
        document = self.traffic(*server, *work)
        capacity = find(document, "llama-server", "capacity")
        self.assertEqual((capacity["value"], capacity["unit"]), (3, "users"))
        self.assertEqual(len(rows(document, "goodput", users=3)[0]["samples"]), 2)
        self.assertIn("holds 3 users, confirmed", advice(document)["capacity"])

    def test_two_sets_of_flags_get_the_same_conversations_and_a_verdict(self):
        slow = self.server("--step-ms", "30", label="old:=")
        fast = self.server(
            "--step-ms", "30", "--spec-type", "x", "--draft-gain", "2", label="new:="
        )
        document = self.traffic(*slow, *fast, "--workload", "code", "-r", "2", "--max-secs", "8")
        asked = [call["body"]["messages"] for call in self.calls() if "body" in call]
        self.assertEqual(asked.count(asked[-1]), 2)
        self.assertEqual(find(document, "new", "draft-acceptance")["value"], 75)
        self.assertEqual(
            {one["test"] for one in document["comparisons"]}, {"ttft", "decode", "throughput"}
        )

    def test_a_server_that_fails_says_why_and_none_is_left_running(self):
        for fault, reason in (("no start", "cannot load the model"), ("crash", "out of memory")):
            failed = self.traffic(*self.server("--fault", fault), "--max-secs", "1", code=1)
            self.assertIn(reason, failed["results"][0]["reason"])
        for number in (signal.SIGINT, signal.SIGKILL):
            self.log.unlink()
            process = self.start("traffic", self.model, *self.server("--fault", "hang"))
            wait_until(lambda: {"hanging": True} in self.calls())
            process.send_signal(number)
            process.wait()
            wait_until(self.are_all_stopped)

    def test_a_file_of_conversations_is_replayed_as_people_save_it(self):
        call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
        messages = [
            {"role": "user", "content": [{"type": "text", "text": "Grüß dich"}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": "secret result", "tool_call_id": "1"},
        ]
        shared = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
        lines = [
            {"messages": messages, "max_tokens": 7},
            {"conversations": shared},
            {"prompt": "Why"},
        ]
        file = self.home / "own.jsonl"
        text = "\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
        file.write_bytes(text.encode("utf-16"))
        document = self.traffic(*self.server(), "--workload", file, "--max-secs", "1")
        bodies = [chat["body"] for chat in self.chats()]
        longest = max(bodies, key=lambda body: len(body["messages"]))
        self.assertEqual((longest["max_tokens"], longest["messages"][1]["tool_calls"]), (7, [call]))
        openings = [body["messages"][0]["content"] for body in bodies if len(body["messages"]) == 1]
        self.assertEqual({one.split(". ")[1] for one in openings}, {"Grüß dich", "Hi", "Why"})
        self.assertEqual(len(set(openings)), len(openings))
        self.assertNotIn("secret", json.dumps(document))
        file.write_text('{"prompt": "a"}\n{"messages": [{"role": "boss", "content": "b"}]}\n')
        refused = self.dyno("traffic", self.model, "--workload", file, code=1)
        self.assertIn("line 2: a message has the role 'boss'", refused.stderr)

    def test_flags_that_make_no_sense_are_refused(self):
        for flags, reason in (
            (["--users", "2", "--rate", "1"], "Give one of them"),
            (["--max-ttft", "500"], "500s or 500ms"),
            (["--backend", "cpu"], "is no server"),
            (["--backend", "llama-server=llama-server --port 80"], "take --port out"),
            (["--workload", "agents"], "Use chat, agent"),
            (["--min-speed", "5", "-r", "3"], "no use for -r"),
        ):
            self.assertIn(reason, self.dyno("traffic", self.model, *flags, code=2).stderr)


class ServerTuningTest(ChatTest):
    def tune(self, gain):
        # Replies are long enough that a busy machine cannot make one look like a burst.
        pace = ["--step-ms", "25", "--reply-tokens", "30", "--draft-gain", gain]
        server = self.server(*pace, "-t", "1", "-np", "1")
        work = ["--workload", "code", "--budget-secs", "40", "-r", "6", "--threshold", "20%"]
        return advice(self.document("tune", self.model, *server, *work))

    def test_speculation_that_wins_is_confirmed_and_printed_as_a_command(self):
        found = self.tune(3)
        self.assertRegex(found["command"], r"-t 1 -np 1 -m .*small.gguf'? --spec-type ngram-mod$")
        self.assertIn("75% of its drafts kept", found["speculation"])
        self.assertTrue(self.are_all_stopped())

    def test_speculation_that_loses_is_said_to(self):
        found = self.tune(0.4)
        self.assertIn("Speculation loses", found["speculation"])
        self.assertNotIn("command", found)
