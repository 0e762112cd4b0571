"""A stand-in for llama-server that chats at a scripted pace, and goes wrong on cue.

It is a program, so that the llama-server backend can start it. A word counts as a token.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from pathlib import Path

HELP = """\
-t,    --threads N                      number of threads
-np,   --parallel N                     number of server slots
--port PORT                             port to listen
--api-key KEY                           (env: LLAMA_API_KEY)
--draft, --draft-max N                  the argument has been removed. use --spec-draft-n-max
--spec-draft-n-max N                    number of tokens to draft
--spec-draft-p-min, --draft-p-min P     minimum probability
--spec-type none,ngram-mod
                                        comma-separated list of types
"""

parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--help", action="store_true")
parser.add_argument("--host")
parser.add_argument("--port", type=int)
parser.add_argument("-np", type=int, default=1)
parser.add_argument("-c", type=int, default=4096)
parser.add_argument("--spec-type")
parser.add_argument("--log", type=Path)
parser.add_argument("--first-ms", type=float, default=5)
parser.add_argument("--step-ms", type=float, default=1)
parser.add_argument("--draft-gain", type=float, default=1)
parser.add_argument("--reply-tokens", type=int, default=10)
parser.add_argument("--fault", action="append", default=[])
OPTIONS, _ = parser.parse_known_args()


def log(**entry):
    if OPTIONS.log:
        with OPTIONS.log.open("a") as file:
            file.write(json.dumps(entry) + "\n")


class Server:
    def __init__(self):
        self.slots = asyncio.Semaphore(OPTIONS.np)
        self.busy = 0
        self.chats = 0
        self.connections = 0
        self.seen = {}

    async def serve(self, reader, writer):
        self.connections += 1
        connection = self.connections
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                arrived = time.monotonic()
                headers = dict(line.lower().split(": ", 1) for line in head.splitlines()[1:-1])
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                path = head.split()[1]
                if headers.get("authorization") != f"bearer {os.environ['LLAMA_API_KEY']}":
                    self.send(writer, {"error": "no key"}, 401)
                elif path == "/v1/chat/completions":
                    await self.chat(writer, json.loads(body), arrived, connection)
                else:
                    self.describe(writer, path)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def send(self, writer, body, status=200):
        data = json.dumps(body).encode()
        writer.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(data), data))

    def describe(self, writer, path):
        properties = {
            "default_generation_settings": {"n_ctx": OPTIONS.c},
            "total_slots": OPTIONS.np,
        }
        pages = {"/health": {}, "/v1/models": {"data": [{"id": "only"}]}, "/props": properties}
        self.send(writer, pages.get(path, {}), 200 if path in pages else 404)

    def count(self, messages):
        """Gives the prompt's tokens, and those of the longest earlier prompt that it extends."""
        keys = [hash(json.dumps(messages[: end + 1])) for end in range(len(messages))]
        cached = max(self.seen.get(key, 0) for key in keys)
        self.seen[keys[-1]] = sum(len(message["content"].split()) for message in messages)
        return self.seen[keys[-1]], 0 if "forgetful" in OPTIONS.fault else cached

    async def chat(self, writer, body, arrived, connection):
        self.chats += 1
        is_timed = self.chats > 2
        if is_timed and "crash" in OPTIONS.fault:
            print("out of memory", flush=True)
            os._exit(9)
        if is_timed and "hang" in OPTIONS.fault:
            log(hanging=True)
            await asyncio.sleep(900)
        is_full = "no queue" in OPTIONS.fault and self.busy >= OPTIONS.np
        if is_full or (is_timed and "flaky" in OPTIONS.fault and self.chats % 4 == 0):
            return self.send(writer, {"error": "busy"}, 500)
        if "talkative" in OPTIONS.fault:
            print("x" * 100_000, flush=True)
        self.busy += 1
        async with self.slots:
            times = await self.stream(writer, body)
        self.busy -= 1
        if OPTIONS.log:
            ttft_ms, latency_ms = (1e3 * (moment - arrived) for moment in times)
            log(body=body, connection=connection, ttft_ms=ttft_ms, latency_ms=latency_ms)

    async def stream(self, writer, body):
        def chunk(event):
            data = b"data: %s\n\n" % json.dumps(event).encode()
            return b"%x\r\n%s\r\n" % (len(data), data)

        prompt, cached = self.count(body["messages"])
        count = min(body["max_tokens"], OPTIONS.reply_tokens)
        step = 1e-3 * OPTIONS.step_ms / (OPTIONS.draft_gain if OPTIONS.spec_type else 1)
        piece = chunk({"choices": [{"delta": {"content": " word"}}]})
        is_held = "held" in OPTIONS.fault
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        await asyncio.sleep(1e-3 * OPTIONS.first_ms)
        first = time.monotonic()
        for index in range(count):
            if index > 0:
                await asyncio.sleep(first + index * step - time.monotonic())
            if not is_held:
                writer.write(piece)
        timings = {"prompt_n": prompt - cached, "cache_n": cached, "predicted_n": count}
        timings |= {"prompt_ms": OPTIONS.first_ms, "predicted_ms": 1e3 * step * (count - 1)}
        if OPTIONS.spec_type:
            timings |= {"draft_n": 8, "draft_n_accepted": 6}
        ending = chunk({"choices": [{"delta": {}, "finish_reason": "length"}], "timings": timings})
        last = time.monotonic()
        writer.write(piece * (count if is_held else 0) + ending + b"0\r\n\r\n")
        return first, last


async def main():
    log(pid=os.getpid(), arguments=sys.argv[1:], host=os.environ.get("LLAMA_ARG_HOST"))
    if "no start" in OPTIONS.fault:
        sys.exit("cannot load the model")
    server = await asyncio.start_server(Server().serve, OPTIONS.host, OPTIONS.port, backlog=1024)
    await server.serve_forever()


if OPTIONS.help:
    print(HELP)
else:
    asyncio.run(main())
