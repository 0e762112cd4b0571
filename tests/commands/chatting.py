"""Runs the program on a scripted llama-server, which it starts itself."""

import shlex
import sys
from pathlib import Path

from harness import CommandTest


def rows(document, test, **settings):
    return [
        result
        for result in document["results"]
        if result["test"] == test and settings.items() <= result["settings"].items()
    ]


def codes(document):
    return {warning["code"] for result in document["results"] for warning in result["warnings"]}


def advice(document):
    return {one["code"]: one["message"] for one in document.get("advice", [])}


class ChatTest(CommandTest):
    def server(self, *flags, label=""):
        script = Path(__file__).with_name("scripted_chat.py").resolve()
        program = self.home / "llama-server"
        program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(script)])} "$@"\n')
        program.chmod(0o755)
        words = shlex.join(map(str, [program, "--log", self.log, *flags]))
        return ["--backend", f"{label}llama-server={words}"]

    def traffic(self, *arguments, **options):
        return self.document("traffic", self.model, *arguments, **options)

    def chats(self):
        """The requests of the last server, less its warm-up."""
        calls = self.calls()
        start = max(index for index, call in enumerate(calls) if "pid" in call)
        return calls[start + 2 :]

    def are_all_stopped(self):
        """A process that has ended, but has not been waited for, has no executable."""
        started = [call["pid"] for call in self.calls() if "pid" in call]
        return not any(Path(f"/proc/{process}/exe").exists() for process in started)
