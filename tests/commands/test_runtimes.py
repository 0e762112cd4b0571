import hashlib
import json

from harness import QUICK, RUNTIME, CommandTest, find

BUILT = json.loads((RUNTIME / "manifest.json").read_text())


class RuntimeTest(CommandTest):
    def install(self, name, script=None, **changes):
        """A runtime that leaves a mark, then runs the script or else the real one."""
        folder = self.home / "data/runtimes" / name
        (folder / "lib").mkdir(parents=True)
        (folder / "lib/libextra.so").write_text("library")
        script = script or f'exec "{RUNTIME / BUILT["executable"]}"'
        (folder / "run").write_text(f'#!/bin/sh\necho "$LD_LIBRARY_PATH" > started\n{script}\n')
        (folder / "run").chmod(0o755)
        files = {
            file: hashlib.sha256((folder / file).read_bytes()).hexdigest()
            for file in ("run", "lib/libextra.so")
        }
        manifest = BUILT | {"id": name, "rank": 10, "executable": "run", "files": files} | changes
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    def bench(self, *arguments, **options):
        document = self.document(
            "bench", self.model, "--backend", "cpu", *QUICK, *arguments, **options
        )
        return find(document, "cpu", "tg2")

    def assert_refused(self, reason):
        self.assertIn(reason, self.bench(code=1)["reason"])
        self.assertFalse((self.home / "started").exists())

    def test_the_best_compatible_runtime_runs_with_its_libraries_first(self):
        self.install("older", version="1.9.0")
        best = self.install("best", version="1.10.0")
        self.install("outranked", version="2.0.0", rank=5)
        self.install("future", rank=99, protocol=99)
        self.install("foreign", rank=99, platform={"os": "linux", "arch": "riscv64"})
        self.install("gpu", rank=99, backend="cuda")
        (self.install("broken", rank=99) / "manifest.json").write_text("{")
        self.assertEqual(self.bench(LD_LIBRARY_PATH="/other")["settings"]["runtime"], "best")
        self.assertEqual((self.home / "started").read_text(), f"{best}/lib:/other\n")

    def test_an_unreadable_manifest_is_not_passed_over_in_silence(self):
        self.install("typo", rank="10")
        outcome = self.dyno("bench", self.model, "--backend", "cpu", *QUICK)
        self.assertIn("typo/manifest.json is not a valid manifest", outcome.stderr)

    def test_a_changed_file_is_refused(self):
        (self.install("changed") / "lib/libextra.so").write_text("other")
        self.assert_refused("lib/libextra.so does not have the SHA-256")

    def test_an_unlisted_library_is_refused(self):
        (self.install("extra") / "lib/libc.so.6").write_text("other")
        self.assert_refused("lib/libc.so.6 has no checksum")

    def test_an_unlisted_executable_is_refused(self):
        folder = self.install("unlisted", executable="other")
        (folder / "other").write_bytes((folder / "run").read_bytes())
        self.assert_refused("other has no checksum")

    def test_a_path_out_of_the_folder_is_refused(self):
        outside = self.install("donor", backend="other") / "run"
        checksum = hashlib.sha256(outside.read_bytes()).hexdigest()
        for rank, path in enumerate(("../donor/run", str(outside), "link"), start=10):
            folder = self.install(f"r{rank}", rank=rank, executable=path, files={path: checksum})
            (folder / "link").symlink_to(outside)
            self.assert_refused(f"{path} lies outside its folder")

    def test_a_runtime_that_misbehaves_becomes_a_row(self):
        hello = """echo '{"type": "hello", "protocol": 1}'; echo trouble >&2"""
        cases = [
            (f"{hello}; kill -SEGV $$", "error", "signal 11.*\ntrouble"),
            (f"{hello}; echo nonsense; cat", "error", "broke the protocol.*nonsense"),
            (f"{hello}; {hello}; cat", "error", "out of turn"),
            (f"{hello}; sleep 900", "timeout", "did not finish.*\ntrouble"),
            (
                "echo 'error while loading shared libraries: libabsent.so' >&2; exit 127",
                "unavailable",
                "libabsent.so\nInstall that library",
            ),
            (hello.replace("1", "7"), "error", "speaks protocol 7"),
        ]
        for rank, (script, status, reason) in enumerate(cases, start=10):
            self.install(f"r{rank}", script, rank=rank)
            result = self.bench("--max-secs", "0.1", code=1)
            self.assertEqual(result["status"], status)
            self.assertRegex(result["reason"], reason)

    def test_a_failed_probe_keeps_the_cache(self):
        before = (self.home / "cache/fingerprint.json").read_text()
        self.install("failing", "echo trouble >&2; exit 3")
        self.assertIn("trouble", self.dyno("probe", "--force", code=1).stderr)
        self.assertEqual((self.home / "cache/fingerprint.json").read_text(), before)
