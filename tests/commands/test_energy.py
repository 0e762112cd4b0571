"""Energy, from scripted counters."""

import os
import threading
import time

from chatting import ChatTest, codes, rows
from harness import BUILD


class EnergyTest(ChatTest):
    def count_energy(self, watts):
        """Keeps a RAPL package's counter going, which wraps every 20 J."""
        zone = self.home / "sys/class/powercap/intel-rapl:0"
        zone.mkdir(parents=True)
        (zone / "name").write_text("package-0\n")
        (zone / "max_energy_range_uj").write_text("20000000\n")
        stop = threading.Event()

        def update():
            (zone / "next").write_text(f"{int(1e6 * watts * time.monotonic()) % 20_000_000}\n")
            (zone / "next").rename(zone / "energy_uj")

        def keep_going():
            while not stop.wait(0.005):
                update()

        update()
        thread = threading.Thread(target=keep_going)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stop.set)

    def test_bench_gives_energy_only_for_tests_that_are_long_enough(self):
        self.count_energy(watts=40)
        work = ["--backend", "cpu", "-p", "1", "-n", "1000", "-r", "1", "-t", "1"]
        document = self.document("bench", self.model, *work)
        [power], [energy], [speed] = (
            rows(document, test) for test in ("power", "energy", "tg1000")
        )
        self.assertEqual((power["settings"]["during"], power["unit"]), ("tg1000", "W"))
        self.assertAlmostEqual(power["value"] / 40, 1, delta=0.25)
        self.assertAlmostEqual(energy["value"] * speed["value"], power["value"], places=3)
        self.assertIn("slow-counter", codes(document))
        self.assertIn("Read from RAPL package-0", self.dyno("show", document["run"]["id"]).stdout)

    def test_traffic_tells_the_phases_apart_for_one_user(self):
        self.count_energy(watts=40)
        server = self.server("--first-ms", "400", "--step-ms", "40")
        document = self.traffic(*server, "--workload", "code", "--max-secs", "2")
        joules = {row["settings"]["during"]: row["value"] for row in rows(document, "energy")}
        # A reply's first token bears its whole prompt, which has far more tokens.
        self.assertEqual(sorted(joules, key=joules.get), ["prefill", "decode", "all"])

    def test_probe_names_the_counters_and_what_would_enable_the_rest(self):
        self.assertIn("modprobe intel_rapl_msr", self.dyno("probe").stdout)
        listing = self.home / "nvidia-smi"
        listing.write_text("#!/bin/sh\necho 'Tesla T4, 15360, 00000000:01:00.0'\n")
        listing.chmod(0o755)
        libraries = str(BUILD / "tests/nvml")
        path = f"{self.home}:{os.environ['PATH']}"
        probed = self.dyno("probe", PATH=path, LD_LIBRARY_PATH=libraries).stdout
        self.assertIn("Energy is read from NVML GPU 0.", probed)
        self.assertIn("Volta", probed)
