"""The packages, made from this build and installed outside the checkout."""

import functools
import re
import shlex
import shutil
import subprocess
import unittest
from pathlib import Path

from browser import CHROMIUM, Browser
from harness import BUILD, QUICK, TEST_CACHE, CommandTest, find, new_folder

PINNED_BENCH = TEST_CACHE / "pinned-llama.cpp/build/bin/llama-bench"


def run(*words):
    outcome = subprocess.run(words, capture_output=True, text=True)
    if outcome.returncode != 0:
        raise AssertionError(outcome.stdout + outcome.stderr)
    return outcome.stdout


@functools.cache
def packages():
    folder = new_folder()
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


class PackageTest(CommandTest):
    def use(self, prefix):
        """Runs that prefix's program, through a link, and checks that it is complete."""
        self.executable = self.home / "link"
        self.executable.symlink_to(prefix / "bin/llm-dyno")
        runtimes = self.document("runtime", "list")["runtimes"]
        self.assertIn(("cpu", "chosen"), [(r["backend"], r["state"]) for r in runtimes])
        self.assertTrue(all(Path(r["folder"]).is_relative_to(prefix) for r in runtimes))
        self.dyno("runtime", "verify")
        share = prefix / "share"
        self.assertEqual((share / "man/man1/llm-dyno.1").read_text(), self.dyno("--manual").stdout)
        for file in (
            "bash-completion/completions/llm-dyno",
            "zsh/vendor-completions/_llm-dyno",
            "fish/vendor_completions.d/llm-dyno.fish",
            "doc/llm-dyno/docs/commands.md",
        ):
            self.assertTrue((share / file).is_file(), file)
        for program in (self.executable, prefix / "lib/llm-dyno/runtimes/cpu/bin/llm-dyno-cpu"):
            self.assertNotIn(str(BUILD), run("ldd", program))

    def use_tarball(self):
        [tarball] = packages().glob("*.tar.gz")
        run("tar", "-xf", tarball, "-C", self.home)
        self.use((self.home / tarball.name.removesuffix(".tar.gz")).rename(self.home / "a b é"))

    def test_the_tarball_runs_from_any_folder(self):
        self.use_tarball()
        document = self.document("bench", self.model, "--backend", "cpu", *QUICK)
        self.assertGreater(find(document, "cpu", "tg2")["value"], 0)

    @unittest.skipUnless(PINNED_BENCH.exists(), "needs the pinned llama.cpp")
    def test_the_tarball_makes_its_own_plugin(self):
        self.use_tarball()
        backend = "llama-bench=" + shlex.quote(str(PINNED_BENCH))
        bench = ["bench", self.model, "--backend", backend, "--with-plugin", "-t", "1", *QUICK]
        self.assertGreater(find(self.document(*bench), "llama-bench+plugin", "tg2")["value"], 0)
        [shim] = self.home.glob("data/runtimes/plugin-*/lib/libggml-dyno.so")
        self.assertIn(str(shim.with_name("libdyno-plugin-core.so")), run("ldd", shim))

    @unittest.skipUnless(shutil.which("dpkg") and CHROMIUM, "needs dpkg and Chromium")
    def test_a_checkup_from_the_deb_fits_one_screen_and_ends_in_its_report(self):
        [deb] = packages().glob("*.deb")
        self.assertRegex(run("dpkg-deb", "--field", deb, "Depends"), "libpcre2.*libsqlite3")
        run("apt-get", "--simulate", "install", deb)
        root = self.home / "root"
        (root / "var/lib/dpkg").mkdir(parents=True)
        dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-depends,not-root,bad-path"]
        run(*dpkg, "--install", deb)
        self.use(root / "usr")

        (self.home / "models").mkdir()
        shutil.copy(self.model, self.home / "models/found.gguf")
        outcome = self.dyno("checkup", LLM_DYNO_MODELS="~/models", PATH=str(self.home))
        self.assertLessEqual(len(outcome.stdout.splitlines()), 36)
        for expected in (
            "ceilings",
            "SmolLM2-135M:Q4_K_M:layers=1",
            "cpu: Decode's roof",
            "What to run",
        ):
            self.assertIn(expected, outcome.stdout)
        self.assertNotIn("unavailable", outcome.stdout)
        kinds = {result["kind"] for result in self.document("show", "last")["results"]}
        self.assertEqual(kinds, {"probe", "kernel", "bench", "profile", "predict"})
        page = Browser()
        self.addCleanup(page.close)
        page.open(Path(re.search(r"Report: (.*)", outcome.stderr)[1]), width=375, theme="dark")
        self.assertRegex(page.charts(), r"(?s)Prefill.*Decode.*by operation.*Roofline")
        self.assertEqual(page.value("document.documentElement.dataset.theme"), "dark")
        self.assertLessEqual(page.value("document.documentElement.scrollWidth"), 375)
        self.assertEqual(page.complaints(), [])

        run(*dpkg, "--purge", "llm-dyno")
        self.assertEqual(list(root.glob("usr/**/*llm-dyno*")), [])
