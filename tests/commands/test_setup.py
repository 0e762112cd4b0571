"""What `make` does on other systems, with stand-ins for their package managers and CUDA."""

import os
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


class CudaToolkitTest(unittest.TestCase):
    def run_with(self, command, nvcc="13.0", driver="580.65", cards="8.9", **variables):
        folder = new_folder()
        codes = "sm_75 sm_80 sm_86 sm_89 sm_90" + (
            " sm_100 sm_120 sm_121" if nvcc == "13.0" else ""
        )
        programs = {
            "nvcc": f'case $1 in --version) echo "release {nvcc}, V" ;; *) echo {codes}; esac',
            "nvidia-smi": f"case $1 in *driver*) echo {driver} ;; *) echo {cards}; esac",
            "micromamba": 'mkdir "$5"; echo "$8"',
        }
        for name, body in programs.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        variables |= {"PATH": f"{folder}:{os.environ['PATH']}"}
        variables |= {"LLM_DYNO_TEST_CACHE": folder, "CUDA_HOME": folder}
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def test_the_toolkit_is_chosen_by_the_driver(self):
        script = [ROOT / "scripts/install-cuda.sh"]
        for nvcc, driver, installed in (
            ("12.4", "550.90", ""),
            ("12.4", "580.65", ""),
            ("11.8", "580.65", "cuda-version=13.0"),
            ("12.0", "535.183", "cuda-version=12.9"),
            ("13.0", "575.57", "cuda-version=12.9"),
        ):
            outcome = self.run_with(script, nvcc, driver)
            self.assertEqual((outcome.returncode, outcome.stdout.strip()), (0, installed))
        self.assertIn("Update the driver", self.run_with(script, driver="470.25").stderr)

    def test_kernels_are_compiled_for_the_local_cards_or_for_all(self):
        script = new_folder() / "show.cmake"
        script.write_text(
            f'include("{ROOT}/cmake/cuda_architectures.cmake")\n'
            'dyno_cuda_architectures(nvcc chosen)\nmessage("${chosen}")\n'
        )
        for options, machine, chosen in (
            ([], {"cards": "12.0 8.6 8.6"}, "86;120"),
            ([], {"cards": "12.0", "nvcc": "12.4"}, "90"),
            ([], {"cards": ""}, "80;86;89;90;120;121"),
            ([], {"cards": "", "CI": "true"}, "80;120"),
            (["-DDYNO_CUDA_PORTABLE=ON"], {}, "80;86;89;90;120;121"),
            (["-DDYNO_CUDA_ARCHITECTURES=87"], {}, "87"),
        ):
            outcome = self.run_with(["cmake", *options, "-P", script], **machine)
            self.assertEqual(outcome.stderr.strip(), chosen)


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
