"""A model hub with a rate limit, and small files for it to serve."""

import struct

from scripted_servers import Hub


def tiny_gguf(name, architecture="llama", kind="model", tensors=()):
    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    keys = {
        "general.architecture": architecture,
        "general.type": kind,
        "general.description": name * 50,
    }
    pairs = b"".join(text(key) + struct.pack("<I", 8) + text(value) for key, value in keys.items())
    places = b"".join(
        text(tensor) + struct.pack("<IQIQ", 1, 8, 0, 32 * index)
        for index, tensor in enumerate(tensors)
    )
    start = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    return start + pairs + places + bytes(64 + 32 * len(tensors))


class LimitedHub(Hub):
    """It answers 429, with `headers`, to the requests whose numbers are in `refused`."""

    def __init__(self, test, files, refused, headers):
        super().__init__(test, files)
        self.refused = refused
        self.limit_headers = headers

    def answer(self, client, body):
        if len(self.requests) not in self.refused:
            return super().answer(client, body)
        client.send_response(429)
        for name, value in self.limit_headers.items():
            client.send_header(name, value)
        client.send_header("Content-Length", "0")
        return client.end_headers()
