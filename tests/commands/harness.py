"""Runs the built program in a home of its own."""

import atexit
import functools
import hashlib
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import closing
from pathlib import Path

BUILD = Path(os.environ["DYNO_BUILD"])
TEST_CACHE = Path(os.environ["DYNO_TEST_CACHE"])
PROGRAM = BUILD / "bin/llm-dyno"
RUNTIME = BUILD / "lib/llm-dyno/runtimes/cpu"
BUILT_RUNTIME = RUNTIME / "bin/llm-dyno-cpu"
QUICK = ["-p", "4", "-n", "2", "-r", "1"]
PATIENCE_SECONDS = 300


def new_folder():
    folder = Path(tempfile.mkdtemp(prefix="llm-dyno test ")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def environment(home, **variables):
    """Nothing in it leads to this machine's own models, servers or keys."""
    own = ("LLM_DYNO_", "XDG_", "HF_", "HUGGINGFACE_", "OLLAMA_", "LLAMA_", "OPENAI_")
    own += ("REMOTE_", "RPC_", "RESULTDIR")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(own)}
    isolated = {
        "HOME": str(home),
        "LLM_DYNO_HOME": str(home),
        "LLM_DYNO_LOCK": str(home / "lock"),
        "LLM_DYNO_SERVERS": "none",
        "LLM_DYNO_SYSFS": str(home / "sys"),
        # Tests run side by side, and most have no need of tuned plans.
        "LLM_DYNO_MAX_LOAD": "10000",
        "LLM_DYNO_TUNING": "cached",
        "OLLAMA_MODELS": str(home / "ollama"),
    }
    return inherited | isolated | variables


@functools.cache
def shared_folder():
    """A small model and a fingerprint, made once for all the tests of a module."""
    home = new_folder()

    def run(*arguments):
        subprocess.run(
            [PROGRAM, *arguments], env=environment(home), cwd=home, check=True, capture_output=True
        )

    run("model", "synth", "SmolLM2-135M:layers=1", "-o", "small.gguf")
    # Probing is slow, so all modules start from one probe. The program checks that it still holds.
    kept = BUILD / "tests/probed"
    if kept.exists():
        shutil.copytree(kept, home / "cache")
    run("probe")
    kept.mkdir(exist_ok=True)
    shutil.copy(home / "cache/fingerprint.json", kept)
    return home


def corpus_folder():
    """Other people's data, which is not in this project. Without it a module is skipped."""
    if not os.environ.get("LLM_DYNO_CORPUS"):
        print("Skipped: LLM_DYNO_CORPUS is not set.")
        sys.exit(77)
    return Path(os.environ["LLM_DYNO_CORPUS"]).resolve()


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise AssertionError("the awaited condition never came")
        time.sleep(0.02)


def find(document, label, test):
    [result] = [r for r in document["results"] if (r["label"], r["test"]) == (label, test)]
    return result


class CommandTest(unittest.TestCase):
    launcher = ()
    executable = PROGRAM

    def setUp(self):
        self.home = new_folder()
        self.model = shared_folder() / "small.gguf"
        self.log = self.home / "calls.log"
        shutil.copytree(shared_folder() / "cache", self.home / "cache")

    def start(self, *arguments, **variables):
        process = subprocess.Popen(
            [*self.launcher, self.executable, *map(str, arguments)],
            env=environment(self.home, **variables),
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def dyno(self, *arguments, code=0, **variables):
        process = self.start(*arguments, **variables)
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
        self.assertEqual(process.returncode, code, output + errors)
        return subprocess.CompletedProcess(arguments, code, output, errors)

    def document(self, *arguments, **options):
        return json.loads(self.dyno(*arguments, "--json", **options).stdout)

    def scripted(self, behaviour="work", name="A"):
        """The arguments that add a scripted llama-bench."""
        script = Path(__file__).with_name("scripted_llama_bench.py").resolve()
        words = [sys.executable, str(script), str(self.log), name, behaviour]
        return ["--backend", "llama-bench=" + shlex.join(words)]

    def build(self, name, build_type="Release", **times):
        """Installs a scripted runtime, or replaces it in place as a rebuild would."""
        folder = self.home / "data/runtimes/scripted"
        folder.mkdir(parents=True, exist_ok=True)
        script = {"name": name, "log": str(self.log), "build_type": build_type, "times": times}
        source = Path(__file__).with_name("scripted_runtime.py").read_text()
        contents = {
            "run": f"#!{sys.executable} -S\n{source}# {name}\n",
            "script.json": json.dumps(script),
        }
        for file, content in contents.items():
            (folder / file).write_text(content)
        (folder / "run").chmod(0o755)
        files = {file: hashlib.sha256(text.encode()).hexdigest() for file, text in contents.items()}
        manifest = json.loads((RUNTIME / "manifest.json").read_text())
        manifest |= {"id": "scripted", "rank": 10, "executable": "run", "files": files}
        (folder / "manifest.json").write_text(json.dumps(manifest))

    def forget_warnings(self):
        """Beside other work, a run's warnings would keep it from calibrating."""
        with closing(sqlite3.connect(self.home / "data/results.sqlite")) as database, database:
            database.execute(
                "UPDATE results SET document = json_set(document, '$.warnings', json('[]'))"
            )

    def calls(self):
        lines = self.log.read_text().splitlines(keepends=True) if self.log.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]
