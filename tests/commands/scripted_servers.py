"""Servers on free loopback ports that answer as the real ones do, or go wrong on cue."""

import hashlib
import itertools
import json
import threading
import time
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT_TOKEN_SECONDS = 0.002
STEP_SECONDS = 0.025


class Work:
    """Takes the time that a model would, and keeps it as a server does."""

    def __init__(self, prompt_tokens):
        started = time.monotonic()
        time.sleep(prompt_tokens * PROMPT_TOKEN_SECONDS)
        self.first = self.last = time.monotonic()
        self.prompt_seconds = self.first - started

    def generate(self, pieces):
        for index, piece in enumerate(pieces):
            time.sleep(max(0, self.first + index * STEP_SECONDS - time.monotonic()))
            self.last = time.monotonic()
            yield piece

    def decode_seconds(self):
        return self.last - self.first


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        self.server.requests.append((self.path, body, self.headers))
        self.server.answer(self, body)

    def send(self, body, status=200, length=None, retry_after=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Length", str(length or len(data)))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, lines):
        self.send_response(200)
        self.end_headers()
        for line in lines:
            self.wfile.write(line.encode())


class Server(ThreadingHTTPServer):
    def __init__(self, test, *faults):
        super().__init__(("127.0.0.1", 0), Handler)
        self.faults = set(faults)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        test.addCleanup(self.server_close)
        test.addCleanup(self.shutdown)

    def handle_error(self, *_):
        pass  # A client that hangs up is part of some tests.

    def prompts(self):
        return [body["prompt"] for _, body, _ in self.requests if body.get("prompt")]

    def pieces(self, prompt, count):
        if isinstance(prompt, str) and prompt.endswith("="):
            left, sign, right = prompt.splitlines()[-1].split()[:3]
            a, b = int(left), int(right)
            answer = {"+": a + b, "-": a - b, "*": a * b}[sign]
            return [" @@#" if "garbage" in self.faults else f" {answer}", "\n"]
        if count > 2 and ("short" in self.faults or (count == 9 and self.take("short once"))):
            count = 2
        return [" word"] * count

    def take(self, fault):
        present = fault in self.faults
        self.faults.discard(fault)
        return present


class Ollama(Server):
    def __init__(self, test, *faults, loaded=()):
        super().__init__(test, *faults)
        self.loaded = set(loaded)
        self.previous = []
        self.waiting = threading.Event()

    def answer(self, client, body):
        if client.path == "/api/version":
            return client.send({"version": "9.9"})
        if client.path == "/v1/models":
            return client.send({"data": [{"id": name} for name in self.loaded]})
        if client.path == "/api/tags":
            cloud = {"name": "big:cloud", "remote_host": "elsewhere"}
            return client.send({"models": [{"name": "tiny:latest"}, {"name": "other:1b"}, cloud]})
        if client.path == "/api/show":
            blob = "1" if "aliases" in self.faults else body["model"][0]
            return client.send({"modelfile": f"FROM /blobs/sha256-{blob * 64}"})
        if client.path == "/api/ps":
            # Ollama gives this time in its own zone, which may not be ours.
            stay = timedelta(days=999 if "pinned" in self.faults else 0, minutes=5)
            expiry = (datetime.now(timezone(timedelta(hours=9))) + stay).isoformat()
            state = {"size": 9, "context_length": 4096, "expires_at": expiry}
            running = [{"name": name} | state for name in self.loaded]
            return client.send({"models": running})
        if body.get("keep_alive") == 0:
            self.loaded.discard(body["model"])
        else:
            self.loaded.add(body["model"])
        if "prompt" not in body:
            return client.send({"done": True})
        if self.take("pinned meanwhile"):
            self.faults.add("pinned")
        return client.stream(json.dumps(event) + "\n" for event in self.events(body))

    def events(self, body):
        words = body["prompt"].split()
        kept = len(self.previous) if words[: len(self.previous)] == self.previous else 0
        self.previous = words
        work = Work(
            len(words) + 1 if "forgetful" in self.faults else len(words) - kept + (not kept)
        )
        pieces = self.pieces(body["prompt"], body["options"]["num_predict"])
        yield from ({"thinking": piece, "done": False} for piece in work.generate(pieces))
        if len(pieces) > 2 and "hang" in self.faults:
            self.waiting.set()
            time.sleep(900)
        if len(pieces) > 2 and "broken" in self.faults:
            yield {"error": "out of memory"}
        if len(pieces) > 2 and "cut" in self.faults:
            return
        counted = min(len(words), 50) if "truncating" in self.faults else len(words)
        if "counts only new" in self.faults:
            counted -= kept
        unit = 1e3 if "wrong unit" in self.faults else 1e9
        last = {
            "done": True,
            "prompt_eval_count": counted + 1,
            "prompt_eval_duration": int(work.prompt_seconds * unit),
            "eval_count": len(pieces),
            "eval_duration": int(work.decode_seconds() * unit),
        }
        if "cached" in self.faults:
            last["prompt_eval_cached_count"] = counted
        if "uncounted" in self.faults:
            del last["prompt_eval_count"]
        yield last


class OpenAi(Server):
    """With the fault "llama", it is llama-server."""

    def answer(self, client, body):
        if "key" in self.faults and client.headers["Authorization"] != "Bearer right-secret":
            kind = "authentication_error" if "llama" in self.faults else "other"
            error = {"type": kind, "message": f"bad {client.headers['Authorization']}"}
            return client.send({"error": error}, 401)
        if body and "limited" in self.faults and len(self.prompts()) % 4 == 0:
            return client.send({"error": "slow down"}, 429, retry_after="1")
        if client.path == "/slots":
            return client.send([{"is_processing": "shared" in self.faults}])
        if client.path == "/v1/models":
            status = {"status": {"value": "sleeping"}} if "sleeping" in self.faults else {}
            return client.send({"data": [{"id": "org/tiny", "meta": {"n_vocab": 5000}} | status]})
        if client.path == "/api/v0/models" and "on demand" in self.faults:
            return client.send({"data": [{"id": "org/tiny", "state": "not-loaded"}]})
        if client.path == "/props" and "llama" in self.faults:
            return client.send({"default_generation_settings": {}, "total_slots": 1})
        if client.path == "/completion":
            return client.stream(f"data: {json.dumps(e)}\n\n" for e in self.llama_events(body))
        if not body or ("chat only" in self.faults and "messages" not in body):
            return client.send({"error": "not found"}, 404)
        if "strict" in self.faults and {"ignore_eos", "stream_options"} & set(body):
            return client.send({"error": "unknown field"}, 400)
        if "echo" in self.faults:
            return client.send({"error": client.headers["Authorization"]}, 500)
        frames = (f"data: {json.dumps(event)}\r\n\r\n" for event in self.events(body))
        return client.stream(itertools.chain([": ping\n\n"], frames, ["data: [DONE]\n\n"]))

    def llama_events(self, body):
        count, prompt = body["n_predict"], len(body["prompt"])
        work = Work(prompt)
        yield from ({"content": piece, "stop": False} for piece in work.generate("x" * count))
        timings = {"cache_n": 0, "prompt_n": prompt, "predicted_n": count}
        rates = {"prompt_ms": 1e3 * work.prompt_seconds, "predicted_per_second": 12345}
        rates["predicted_ms"] = 1e3 * work.decode_seconds()
        if "drafts" in self.faults and count > 2:
            rates |= {"draft_n": 8, "draft_n_accepted": 6}
        yield {"content": "", "stop": True, "timings": timings | rates}

    def events(self, body):
        prompt = body.get("prompt") or body["messages"][0]["content"]
        pieces = self.pieces(prompt, body["max_tokens"])
        count = len(pieces)
        pieces = Work(len(prompt.split())).generate(pieces)
        if "one piece" in self.faults:
            pieces = ["".join(pieces)]
        yield {"choices": [{"delta": {"role": "assistant", "content": ""}}]}
        for index, piece in enumerate(pieces):
            key = ("reasoning", "reasoning_content")[index % 2]
            delta = {"delta": {"content": None, key: piece}}
            yield {"choices": [delta if "messages" in body else {"text": piece}]}
        if "no running on" in self.faults and body.get("ignore_eos") and count > 2:
            yield {"error": {"message": "unexpected token"}}
        yield {"choices": [{"delta": {}, "finish_reason": "length"}]}
        if "stream_options" in body:
            usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": count}
            yield {"choices": [], "usage": usage}


class Hub(Server):
    """Hugging Face, with one repository."""

    COMMIT = "ab" * 20

    def __init__(self, test, files, *faults):
        super().__init__(test, *faults)
        self.files = files

    def answer(self, client, _):
        if client.headers["Authorization"] != "Bearer hub-secret":
            return client.send({"error": "gated"}, 401)
        if client.path == "/api/models/own/repo?blobs=true":
            siblings = [
                {"rfilename": name, "size": len(data), "lfs": {"sha256": self.checksum(data)}}
                for name, data in self.files.items()
            ]
            return client.send({"sha": self.COMMIT, "siblings": siblings})
        data = self.files[client.path.split(f"/resolve/{self.COMMIT}/")[1]]
        is_ranged = client.headers["Range"] and "no ranges" not in self.faults
        start, last = (client.headers["Range"] if is_ranged else "bytes=0-")[6:].split("-")
        first, data = int(start), data[: int(last or len(data)) + 1]
        if "corrupt" in self.faults:
            data = data[:-1] + b"?"
        end = max(first, len(data) // 2) if "breaks off" in self.faults else len(data)
        return client.send(data[first:end], 206 if is_ranged else 200, length=len(data) - first)

    @staticmethod
    def checksum(data):
        return hashlib.sha256(data).hexdigest()
