"""Sweeps over real SSH.

LLM_DYNO_TEST_RPC may name the bin folder of a llama.cpp built with RPC, which then takes the place
of the stand-ins wherever a test needs no scripted fault.
"""

import functools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from harness import wait_until
from network import Network
from sweeping import SCRIPTED, SMALL, SweepTest, outcomes, toml

REAL = os.environ.get("LLM_DYNO_TEST_RPC")
WORKERS = 2 if REAL else 3
LONG = "[settings]\nprompt = 4\ngenerate = 2\nrepetitions = [1000000, 1]\nthreads = 1\n"


@functools.cache
def network():
    return Network(WORKERS)


@unittest.skipUnless(
    os.geteuid() == 0 and shutil.which("ip") and Path("/usr/sbin/sshd").exists(),
    "needs root, ip and sshd",
)
class WorkersTest(SweepTest):
    def setUp(self):
        super().setUp()
        self.network = network()
        self.launcher = ["ip", "netns", "exec", self.network.host]
        self.install()
        # Cleanups run last to first, so this one follows the end of any sweep that a test left.
        self.addCleanup(wait_until, self.network.is_idle)

    def install(self, folder="bin", scripted=not REAL):
        self.bench = self.program(
            f"{folder}/llama-bench", SCRIPTED if scripted else [f"{REAL}/llama-bench"]
        )
        server = SCRIPTED if scripted else [next(Path(REAL).glob("*rpc-server")), "-t", "1"]
        self.program(f"{folder}/ggml-rpc-server", server)

    def plan_for(self, settings, environments=(("e", ""),), workers=WORKERS, link=""):
        text = f"{settings}\n[rpc]\n{link}\n"
        for index in range(workers):
            text += f'[[worker]]\nhost = "{self.network.address(index)}"\n'
            text += f"ssh_flags = {toml(['-F', self.network.ssh_configuration])}\n"
        for name, more in environments:
            text += (
                f"[[environment]]\nname = {toml(name)}\nllama_bench = {toml(self.bench)}\n{more}\n"
            )
        self.write_plan(text)

    def start_long_cell(self, link=""):
        self.plan_for(LONG, link=link)
        process = self.start("sweep", self.plan, "--json")
        wait_until(self.cell_calls)
        running = self.results / "small__e__repetitions-1000000__rpc.log.running"
        wait_until(lambda: "t/s" in running.read_text())
        return process

    def finished(self, process):
        output, errors = process.communicate(timeout=300)
        self.assertEqual(process.returncode, 1, errors)
        return json.loads(output)

    def test_both_links_give_results_that_never_meet(self):
        self.install("-a 'b' \"$(touch pwned)\" `c`")
        text = 'it\'s "$(touch pwned)" \\ !'
        self.plan_for(
            SMALL + "threads = 1", [("-e $(x)", f"variables.ODD = {toml(text)}\nlauncher = 'nice'")]
        )
        tunnel = self.sweep()
        self.assertEqual(self.logs(), ["small__-e $(x)__rpc.log"])
        row = tunnel["results"][1]
        self.assertEqual((row["settings"]["link"], row["settings"]["workers"]), ("tunnel", WORKERS))
        self.assertIn("RPC", row["settings"]["backends"])
        self.assertIn("Linux", row["settings"]["worker2.kernel"])
        self.assertGreater(row["metrics"]["worker2.round_trip_ms"], 0)
        self.assertIn("-H 127.0.0.1 -p 50052 -c", self.log.read_text())
        self.assertEqual(
            self.document("import", self.results)["results"][0]["settings"]["link"], "tunnel"
        )
        self.assertFalse(list(self.home.rglob("pwned")) + list(self.network.folder.rglob("pwned")))
        servers_started = self.log.read_text().count("-H ")
        self.sweep()
        self.assertEqual(self.log.read_text().count("-H "), servers_started)

        self.plan.write_text(self.plan.read_text().replace("[rpc]", '[rpc]\nlink = "direct"'))
        outcome = self.dyno("sweep", self.plan, "--json")
        self.assertEqual(outcome.stderr.count("the link is direct"), 1)
        self.assertIn("-H 10.77.1.2 -p 50052", self.log.read_text())
        direct = json.loads(outcome.stdout)
        self.assertEqual(direct["results"][1]["settings"]["link"], "direct")
        refusal = self.dyno("compare", tunnel["run"]["id"], direct["run"]["id"], code=1)
        self.assertIn("never match", refusal.stderr)

    def test_each_fault_of_a_server_has_its_own_message(self):
        self.install(scripted=True)
        faults = [
            (fault, f'variables.FAULT = "{fault}"')
            for fault in ("version", "busy", "no-device", "unused")
        ]
        others = [
            ("absent", 'rpc_server = "/none/rpc-server"'),
            ("idle", "gpu_layers = 0"),
            ("old", "variables.OLD = 1"),
        ]
        self.plan_for(SMALL, faults + others, workers=1)
        reasons = {r["label"]: r.get("reason") for r in self.sweep(code=1)["results"]}
        self.assertRegex(
            reasons["version"], "speaks RPC version 9.1.0.*log ends:\nStarting RPC server"
        )
        self.assertRegex(reasons["busy"], "10.77.0.2 is busy.*log ends:\nStarting RPC server")
        self.assertRegex(reasons["no-device"], "(?s)died.*no device is usable")
        self.assertIn("no RPC result: its backends were CPU", reasons["unused"])
        self.assertIn("no RPC result: no layer was offloaded", reasons["idle"])
        self.assertIn("no /none/rpc-server, and no /none/ggml-rpc-server", reasons["absent"])
        self.assertIsNone(reasons["old"])

    def test_an_unknown_host_key_and_a_host_that_looks_like_a_flag_are_refused(self):
        self.plan_for(SMALL, workers=1)
        outcome = self.dyno("sweep", self.plan, code=1, REMOTE_HOST="-oProxyCommand=touch pwned")
        self.assertIn("ssh cannot log in", outcome.stderr)
        self.assertFalse((self.home / "pwned").exists())
        self.plan.write_text(
            self.plan.read_text().replace('["-F"', '["-o", "UserKnownHostsFile=/dev/null", "-F"')
        )
        self.assertIn("host key is unknown", self.dyno("sweep", self.plan, code=1).stderr)

    def test_a_port_of_someone_else_is_left_alone(self):
        script = "import socket; socket.create_server(('127.0.0.1', 50052)).accept()"
        other = subprocess.Popen(
            ["ip", "netns", "exec", self.network.workers[1], sys.executable, "-c", script]
        )
        try:
            wait_until(lambda: self.network.listeners(1))
            self.plan_for(SMALL)
            self.assertIn(
                "10.77.1.2 has its port 50052 in use", self.dyno("sweep", self.plan, code=1).stderr
            )
            self.assertIsNone(other.poll())  # Even a greeting would have ended it.
        finally:
            other.kill()
            other.wait()

    def test_a_killed_worker_costs_one_cell(self):
        process = self.start_long_cell()
        self.assertEqual(self.network.listeners(1), ["127.0.0.1:50052"])
        lines = self.network.processes(self.network.workers[1])
        [server] = [p for p, line in lines.items() if "\0-H\0" in line and "supervisor" not in line]
        os.kill(server, signal.SIGKILL)
        document = self.finished(process)
        self.assertEqual(outcomes(document), {"e": ["rpc", "rpc", "ok", "ok"]})
        self.assertRegex(document["results"][0]["reason"], "10.77.1.2 died: .*signal 9.*log ends")

    def test_a_worker_ends_itself_when_its_link_is_cut(self):
        process = self.start_long_cell("silence_secs = 3")
        self.network.set_link(1, "down")
        try:
            wait_until(lambda: not self.network.listeners(1) and self.logs())
        finally:
            self.network.set_link(1, "up")
        document = self.finished(process)
        self.assertEqual(outcomes(document), {"e": ["rpc", "rpc", "ok", "ok"]})
        self.assertIn("10.77.1.2 was lost", document["results"][0]["reason"])

    def test_twenty_kills_of_the_host_lose_and_repeat_nothing(self):
        def records():
            return {
                path.name: path.read_text() for path in self.results.glob(".llm-dyno/*.log.json")
            }

        def sizes_run():
            return [call.split("-ub ")[1].split()[0] for call in self.cell_calls()]

        sizes = [str(size) for size in range(1, 25)]
        self.plan_for(SMALL + f"threads = 1\nubatch = [{', '.join(sizes)}]")
        moments = random.Random(1)
        started = time.monotonic()
        process = self.start("sweep", self.plan)
        wait_until(records)
        first_cell_seconds = time.monotonic() - started
        for kill in range(20):
            if kill % 3 == 0:  # Most of a start is its preflight, and cells must be hit too.
                count = len(sizes_run())
                wait_until(
                    lambda before=count, sweep=process: (
                        len(sizes_run()) > before or sweep.poll() is not None
                    )
                )
            time.sleep(moments.uniform(0, (0.2 if kill % 3 == 0 else 1) * first_cell_seconds))
            process.kill()
            process.wait()
            wait_until(lambda: not any(map(self.network.listeners, range(WORKERS))))
            finished, runs = records(), len(sizes_run())
            process = self.start("sweep", self.plan)
            self.addCleanup(
                lambda kept=finished: self.assertLessEqual(kept.items(), records().items())
            )
            self.addCleanup(
                lambda kept=finished, runs=runs: self.assertFalse(
                    {f"small__e__ubatch-{size}__rpc.log.json" for size in sizes_run()[runs:]}
                    & kept.keys()
                )
            )
        self.assertEqual(process.wait(timeout=300), 0)
        self.assertEqual(outcomes(self.document("show", "last")), {"e": ["ok"] * 2 * len(sizes)})
        self.assertEqual(len(self.logs()), len(sizes))
        self.assertEqual(len(self.document("runs")["runs"]), 1)
