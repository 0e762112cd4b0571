"""Stands in for llama-bench or, with -H among its arguments, for an RPC server.

They greet each other as the real ones do. FAULT in the environment names what goes wrong, and OLD
makes both of an earlier age.
"""

import json
import os
import socket
import struct
import sys
import time

arguments = sys.argv[1:]
fault = os.environ.get("FAULT", "")
is_old = "OLD" in os.environ
capabilities = b"" if is_old else bytes(24)


def value(flag, default=None):
    return arguments[arguments.index(flag) + 1] if flag in arguments else default


def say(text):
    print(text, file=sys.stderr, flush=True)


def fail(text):
    say(text)
    sys.exit(134)


def serve():
    say(f"Starting RPC server with {arguments}")
    if fault == "no-device":
        fail("no device is usable")
    listener = socket.create_server((value("-H"), int(value("-p"))))
    while fault == "busy":
        time.sleep(1)
    while True:
        with listener.accept()[0] as client, client.makefile("rb") as stream:
            try:
                if stream.read(9) != struct.pack("<BQ", 14, len(capabilities)):
                    continue
                stream.read(len(capabilities))
                reply = bytes([9 if fault == "version" else 3, 1, 0]) + (
                    b"" if is_old else bytes(25)
                )
                client.sendall(struct.pack("<Q", len(reply)) + reply)
                while ping := stream.read(1):
                    client.sendall(ping)
            except OSError:
                pass


def connect(endpoint):
    host, port = endpoint.split(":")
    try:
        server = socket.create_connection((host, int(port)))
        server.sendall(struct.pack("<BQ", 14, len(capabilities)) + capabilities)
        major = server.recv(99)[8]
    except (OSError, IndexError):
        fail(f"Failed to connect to {endpoint}")
    if major != 3:
        fail(f"RPC server version mismatch: {major}.1.0")
    return server


def work(servers, repetitions):
    for _ in range(repetitions):
        time.sleep(0.01)
        for server in servers:
            server.sendall(b"x")
            if not server.recv(1):
                fail("Remote RPC server crashed or returned malformed response")


def bench():
    if "--help" in arguments:
        flags = ["-m", "-p", "-n", "-d", "-r", "-t", "-ub", "-ngl", "-ts", "-ctk", "-ctv"]
        flags += (
            ["-fa <0|1>", "-mmp", "-o <json|md>"]
            if is_old
            else ["-fa <on|off|auto>", "-lm", "-o <jsonl|md>", "-oe"]
        )
        return print("\n".join([*flags, "-rpc, --rpc", "--list-devices"]))
    servers = [connect(endpoint) for endpoint in value("--rpc", "").split(",") if endpoint]
    if "--list-devices" in arguments:
        return print("Available devices:")
    if fault == "load":
        fail("main: error: failed to load model")
    table = print if is_old else say
    backends = "RPC" if servers and fault != "unused" else "CPU"
    table("| backend | test | t/s |\n| - | - | - |")
    for prompt, generated in ((int(value("-p")), 0), (0, int(value("-n")))):
        work(servers, int(value("-r", 1)))
        speed = float(os.environ.get("SPEED", 10))
        row = {
            "backends": backends,
            "n_gpu_layers": int(value("-ngl", 99)),
            "n_prompt": prompt,
            "n_gen": generated,
        }
        row |= {"n_depth": int(value("-d", 0)), "avg_ts": speed, "samples_ts": [speed]}
        if not is_old:
            print(json.dumps(row), flush=True)
        test = f"pp{prompt}" if prompt else f"tg{generated}"
        table(f"| {backends} | {test} @ d{row['n_depth']} | {speed} ± 0.00 |")
        if fault == "gpu":
            fail("HW Exception by GPU node-1 reason :GPU Hang")
        if fault == "memory":
            os.kill(os.getpid(), 9)
        while fault == "hang":
            time.sleep(1)
    return table("\nbuild: abc (1)")


serve() if "-H" in arguments else bench()
