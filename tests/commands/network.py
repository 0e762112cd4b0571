"""A host and its workers, each in its own network namespace, with a real sshd on each worker."""

import atexit
import getpass
import os
import subprocess
from pathlib import Path

from harness import new_folder, wait_until


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


class Network:
    def __init__(self, workers):
        self.folder = new_folder()
        self.host = f"dyno-{os.getpid()}-host"
        self.workers = [f"dyno-{os.getpid()}-{index}" for index in range(workers)]
        self.daemons = []
        for name in (self.host, *self.workers):
            run("ip", "netns", "add", name)
            atexit.register(run, "ip", "netns", "delete", name)
            run("ip", "-n", name, "link", "set", "lo", "up")
        key = self.folder / "key"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        Path("/run/sshd").mkdir(exist_ok=True)
        (self.folder / "sshd").write_text(
            f'HostKey "{key}"\nAuthorizedKeysFile "{key}.pub"\nSetEnv "HOME={self.folder}"\n'
            "StrictModes no\nUsePAM no\nPidFile none\nPermitRootLogin prohibit-password\n"
        )
        (self.folder / "known").write_text(f"* {key.with_suffix('.pub').read_text()}")
        self.ssh_configuration = self.folder / "ssh"
        self.ssh_configuration.write_text(
            f'IdentityFile "{key}"\nUserKnownHostsFile "{self.folder}/known"\n'
            f"User {getpass.getuser()}\n"
            "StrictHostKeyChecking yes\nKexAlgorithms curve25519-sha256\nIdentityAgent none\n"
        )
        for index in range(workers):
            self.add_worker(index)

    @staticmethod
    def address(index):
        return f"10.77.{index}.2"

    def add_worker(self, index):
        name, near = self.workers[index], f"to{index}"
        run(
            "ip", "-n", self.host, "link", "add", near, "type", "veth", "peer", "far", "netns", name
        )
        for space, link, last in ((self.host, near, 1), (name, "far", 2)):
            run("ip", "-n", space, "address", "add", f"10.77.{index}.{last}/24", "dev", link)
            run("ip", "-n", space, "link", "set", link, "up")
        words = ["ip", "netns", "exec", name, "/usr/sbin/sshd", "-D", "-f", self.folder / "sshd"]
        daemon = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.daemons.append(daemon)
        atexit.register(daemon.terminate)
        wait_until(lambda: self.listeners(index, 22))

    def listeners(self, index, port=50052):
        lines = run(
            "ip", "netns", "exec", self.workers[index], "ss", "-Hltn4", f"sport = :{port}"
        ).splitlines()
        return [line.split()[3] for line in lines]

    def set_link(self, index, state):
        run("ip", "-n", self.host, "link", "set", f"to{index}", state)

    def processes(self, space):
        """Maps the id of each process but our own sshd to its command line."""
        found = {}
        for process in map(int, run("ip", "netns", "pids", space).split()):
            try:
                found[process] = Path(f"/proc/{process}/cmdline").read_text()
            except OSError:
                continue
        return {
            p: line for p, line in found.items() if p not in [daemon.pid for daemon in self.daemons]
        }

    def is_idle(self):
        return not any(self.processes(space) for space in (self.host, *self.workers))
