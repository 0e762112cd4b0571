import json
import signal
import subprocess

from harness import PROGRAM, QUICK, CommandTest, find, wait_until


def is_running(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


class ProcessTest(CommandTest):
    def start_and_hang_in_round_three(self, launcher=""):
        flag, backend = self.scripted("work,work,hang")
        backend = backend.replace("=", f"={launcher} ", 1)
        host = self.start("bench", self.model, flag, backend, "-p", "4", "-n", "2", "--json")
        wait_until(lambda: len(self.calls()) == 3)
        self.assertTrue(all(map(is_running, self.calls()[2]["processes"])))
        return host

    def assert_two_rounds_kept_and_no_child_left(self):
        stored = self.document("show", "last")
        self.assertFalse(stored["run"]["complete"])
        self.assertEqual(len(find(stored, "llama-bench", "pp4")["samples"]), 2)
        wait_until(lambda: not any(map(is_running, self.calls()[2]["processes"])))

    def test_an_interrupt_prints_and_keeps_finished_rounds(self):
        host = self.start_and_hang_in_round_three()
        host.send_signal(signal.SIGINT)
        printed = json.loads(host.communicate()[0])
        self.assertEqual(host.returncode, 130)
        self.assertEqual(printed, self.document("show", "last"))
        self.assert_two_rounds_kept_and_no_child_left()

    def test_a_killed_host_takes_its_children_and_frees_the_lock(self):
        host = self.start_and_hang_in_round_three()
        waiting = self.start("bench", self.model, *self.scripted(name="B"), *QUICK)
        self.assertIn(f"another llm-dyno (bench, process {host.pid})", waiting.stderr.readline())
        self.assertEqual(len(self.calls()), 3)
        waiting.send_signal(signal.SIGSTOP)  # Keeps its run out of the history for a moment.
        host.kill()
        self.assert_two_rounds_kept_and_no_child_left()
        waiting.send_signal(signal.SIGCONT)
        self.assertEqual(waiting.wait(), 0)

    def test_a_launcher_with_its_own_process_group_ends_too(self):
        for ending in (signal.SIGTERM, signal.SIGKILL):
            self.log.unlink(missing_ok=True)
            host = self.start_and_hang_in_round_three(launcher="timeout 800")
            host.send_signal(ending)
            host.wait()
            self.assert_two_rounds_kept_and_no_child_left()

    def test_a_nested_command_inherits_the_lock(self):
        launcher = self.home / "launcher"
        launcher.write_text(
            f'#!/bin/sh\n[ "$1" = --help ] || "{PROGRAM}" bench "{self.model}" --backend cpu'
            " -p 1 -n 0 -r 1 >&2\n"
        )
        launcher.chmod(0o755)
        backend = f"llama-bench='{launcher}'"
        document = self.document("bench", self.model, "--backend", backend, *QUICK, code=1)
        self.assertIn("Saved.", find(document, "llama-bench", "tg2")["reason"])

    def test_commands_at_once_all_reach_the_history(self):
        hosts = [self.start("bench", self.model, "--backend", "cpu", *QUICK) for _ in range(6)]
        self.assertEqual([host.wait() for host in hosts], [0] * 6)
        self.assertEqual([run["result_count"] for run in self.document("runs")["runs"]], [6] * 6)
