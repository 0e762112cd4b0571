"""What `make` does on systems other than Debian, with stand-ins for their package managers."""

import shutil
import subprocess
import unittest
from pathlib import Path

from harness import new_folder

ROOT = Path(__file__).resolve().parents[2]
CHART = Path("/usr/share/javascript/chart.js/chart.min.js")


class PackageManagerTest(unittest.TestCase):
    def installed_with(self, **programs):
        folder = new_folder()
        (folder / "bash").symlink_to(shutil.which("bash"))
        for name, body in (programs | {"sudo": '"$@"'}).items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        script = [ROOT / "scripts/install-packages.sh", "build", "test"]
        return subprocess.check_output(script, env={"PATH": str(folder)}, text=True).strip()

    def test_dnf_installs_only_what_is_missing(self):
        rpm = 'case "$*" in *fmt-devel | *glslc) exit 1; esac'
        installed = self.installed_with(rpm=rpm, dnf='echo "$*"')
        self.assertEqual(installed, "install -y fmt-devel glslc")

    def test_pacman_installs_without_a_partial_upgrade(self):
        pacman = 'case "$*" in "-T hwloc") exit 127 ;; -S*) echo "$*"; esac'
        self.assertEqual(self.installed_with(pacman=pacman), "-S --needed --noconfirm hwloc")


@unittest.skipUnless(CHART.exists(), "needs libjs-chart.js")
class ChartLibraryTest(unittest.TestCase):
    def configure(self, source):
        folder = new_folder()
        options = [f"-DDYNO_CHART_URL={source.as_uri()}", f"-DCMAKE_IGNORE_PATH={CHART.parent}"]
        command = ["cmake", *options, "-P", ROOT / "cmake/report_assets.cmake"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True), folder

    def test_it_is_downloaded_where_the_system_has_none(self):
        outcome, folder = self.configure(CHART)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertEqual((folder / "downloads/chart.min.js").read_bytes(), CHART.read_bytes())

    def test_another_file_or_none_is_refused_with_the_next_step(self):
        for source in (ROOT / "README.md", ROOT / "absent"):
            outcome, _ = self.configure(source)
            self.assertNotEqual(outcome.returncode, 0)
            self.assertIn("-DDYNO_CHART_LIBRARY", outcome.stderr)
