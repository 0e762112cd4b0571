"""Servers on free loopback ports that answer as the real ones do, or go wrong on cue."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        self.server.requests.append((self.path, body, self.headers))
        self.server.answer(self, body)

    def send(self, body, status=200, length=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(data)))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, lines):
        self.send_response(200)
        self.end_headers()
        for line in lines:
            self.wfile.write(line.encode())
            time.sleep(0.004)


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
    """It takes 1 ms for a prompt's token and 10 ms for a generated one, by its own account."""

    def __init__(self, test, *faults, loaded=()):
        super().__init__(test, *faults)
        self.loaded = set(loaded)
        self.previous = []
        self.waiting = threading.Event()

    def answer(self, client, body):
        if client.path == "/api/version":
            return client.send({"version": "9.9"})
        if client.path == "/v1/models":
            return client.send({"data": []})
        if client.path == "/api/tags":
            cloud = {"name": "big:cloud", "remote_host": "elsewhere"}
            return client.send({"models": [{"name": "tiny:latest"}, {"name": "other:1b"}, cloud]})
        if client.path == "/api/show":
            blob = "1" if "aliases" in self.faults else body["model"][0]
            return client.send({"modelfile": f"FROM /blobs/sha256-{blob * 64}"})
        if client.path == "/api/ps":
            running = [{"name": n, "size": 9, "context_length": 4096} for n in self.loaded]
            return client.send({"models": running})
        if body.get("keep_alive") == 0:
            self.loaded.discard(body["model"])
        else:
            self.loaded.add(body["model"])
        if "prompt" not in body:
            return client.send({"done": True})
        return client.stream(json.dumps(event) + "\n" for event in self.events(body))

    def events(self, body):
        words = body["prompt"].split()
        kept = len(self.previous) if words[: len(self.previous)] == self.previous else 0
        self.previous = words
        pieces = self.pieces(body["prompt"], body["options"]["num_predict"])
        yield from ({"thinking": piece, "done": False} for piece in pieces)
        if len(pieces) > 2 and "hang" in self.faults:
            self.waiting.set()
            time.sleep(900)
        if len(pieces) > 2 and "broken" in self.faults:
            yield {"error": "out of memory"}
        if len(pieces) > 2 and "cut" in self.faults:
            return
        counted = min(len(words), 50) if "truncating" in self.faults else len(words)
        last = {
            "done": True,
            "prompt_eval_count": counted + 1,
            "prompt_eval_duration": (counted - kept + (kept == 0)) * 10**6,
            "eval_count": len(pieces),
            "eval_duration": (len(pieces) - 1) * 10**7,
        }
        if "forgetful" in self.faults:
            last["prompt_eval_duration"] = (counted + 1) * 10**6
        if "cached" in self.faults:
            last["prompt_eval_cached_count"] = counted
        if "uncounted" in self.faults:
            del last["prompt_eval_count"]
        yield last


class OpenAi(Server):
    """With the fault "llama", it is llama-server, and its timings are as Ollama's above."""

    def answer(self, client, body):
        if "key" in self.faults and client.headers["Authorization"] != "Bearer right-secret":
            return client.send({"error": f"bad {client.headers['Authorization']}"}, 401)
        if client.path == "/v1/models":
            return client.send({"data": [{"id": "org/tiny", "meta": {"n_vocab": 5000}}]})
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
        return client.stream([": ping\n\n", *frames, "data: [DONE]\n\n"])

    def llama_events(self, body):
        count, prompt = body["n_predict"], len(body["prompt"])
        yield from ({"content": "x", "stop": False} for _ in range(count))
        timings = {"cache_n": 0, "prompt_n": prompt, "prompt_ms": prompt, "predicted_n": count}
        rates = {"predicted_ms": 10 * (count - 1), "predicted_per_second": 12345}
        yield {"content": "", "stop": True, "timings": timings | rates}

    def events(self, body):
        prompt = body.get("prompt") or body["messages"][0]["content"]
        pieces = self.pieces(prompt, body["max_tokens"])
        count = len(pieces)
        if "one piece" in self.faults:
            pieces = ["".join(pieces)]
        if "batched" in self.faults:
            pieces = ["".join(pieces[:1]), "".join(pieces[1:])]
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
