"""The choice between repacked weights and weights in place."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from harness import BUILT_RUNTIME, QUICK, CommandTest, environment, find

MEBIBYTE = 1 << 20
WIDENED = "synthetic:Llama-3.2-1B:PURE-IQ3_S:layers=2:vocabulary=512"
UNSHARE = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
CAN_MOUNT = Path("/sys/fs/cgroup").is_dir() and (
    subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0
)


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


class LayoutsTest(CommandTest):
    def claim_memory_limit(self, mebibytes):
        """Later commands see a cgroup with this limit, in a mount namespace of their own."""
        script = (
            "mount -t tmpfs none /sys/fs/cgroup; "
            f'echo {mebibytes * MEBIBYTE} >/sys/fs/cgroup/memory.max; exec "$@"'
        )
        self.launcher = [*UNSHARE, "sh", "-ec", script, "sh"]

    def test_results_say_which_ran_and_count_its_bytes(self):
        backends = ["--backend", "cpu", *self.scripted()]
        document = self.document("bench", WIDENED, *QUICK, *backends, "--layout", "auto,in-place")
        ours, in_place, theirs = (
            find(document, label, "tg2") for label in ("cpu", "cpu-in-place", "llama-bench")
        )
        self.assertEqual(ours["settings"]["layout"], "repacked")
        self.assertEqual(in_place["settings"]["layout"], "in-place")
        self.assertNotIn("layout", theirs["settings"])
        growth = ours["metrics"]["weight_growth"]
        self.assertGreater(growth, 0.2)
        self.assertEqual(in_place["metrics"]["bytes"], theirs["metrics"]["bytes"])
        self.assertAlmostEqual(ours["metrics"]["bytes"] / theirs["metrics"]["bytes"], 1 + growth, 2)
        shown = " ".join(self.dyno("show", "last").stdout.split())
        self.assertIn(f"weights repacked (+{growth:.0%})", shown)
        self.assertIn("weights in place", shown)

        self.forget_warnings()
        for run in (ours, in_place):
            layout = ["--layout", run["settings"]["layout"]]
            tests = ["-p", "0", "-n", "2", "-d", "0"]
            predicted = self.document("predict", WIDENED, "--backend", "cpu", *tests, *layout)
            speed = find(predicted, "cpu", "tg2")
            self.assertEqual((speed["basis"], speed["value"]), ("measured", run["value"]))
            self.assertIn(" ".join(layout), speed["metrics"]["check"])

    def test_stored_runs_in_different_layouts_are_told_apart(self):
        bench = ["bench", self.model, *QUICK, "--backend", "cpu", "--layout"]
        runs = [self.document(*bench, layout)["run"]["id"] for layout in ("repacked", "in-place")]
        self.assertIn("layout: repacked against in-place", self.dyno("compare", *runs).stdout)

    def test_a_baseline_that_knows_no_layouts_still_runs_and_is_flagged(self):
        self.build("old")
        bench = ["bench", self.model, "-p", "4", "-n", "2"]
        self.dyno(*bench, "-r", "1", "--save-baseline")
        (self.home / "data/runtimes/scripted").rename(self.home / "gone")
        process = self.start(*bench, "-r", "1", "--compare", "--layout", "in-place", "--json")
        document = json.loads(process.communicate()[0])
        old, new = (find(document, label, "tg2") for label in ("baseline", "cpu"))
        self.assertEqual([r["settings"]["layout"] for r in (old, new)], ["repacked", "in-place"])
        self.assertIn("uneven-layout", codes(new))

    def test_the_flag_is_refused_where_it_would_be_ignored(self):
        for command in (
            ["bench", self.model, *self.scripted()],
            ["generate", self.model, "-p", "a", "--backend", "cuda"],
            ["predict", self.model, "--backend", "llama-bench"],
            ["tune", "--show"],
        ):
            refusal = self.dyno(*command, "--layout", "in-place", code=2).stderr
            self.assertIn("has no use for --layout", refusal)
        refusal = self.dyno("bench", self.model, "--layout", "sideways", code=2).stderr
        self.assertIn("auto, repacked or in-place", refusal)

    @unittest.skipUnless(CAN_MOUNT, "needs a mount namespace")
    def test_less_memory_means_less_repacking_and_then_the_disk(self):
        # The weights take 200 MiB as stored.
        self.dyno("model", "synth", WIDENED.replace("layers=2", "layers=8"), "-o", "m.gguf")
        bench = ["bench", "m.gguf", "-p", "0", "-n", "1", "-r", "1", "--backend", "cpu"]
        for mebibytes, layout in ((512, "repacked"), (330, "mixed"), (256, "in-place")):
            self.claim_memory_limit(mebibytes)
            speed = find(self.document(*bench), "cpu", "tg1")
            self.assertEqual(speed["settings"]["layout"], layout)
            self.assertEqual("repacked_percent" in speed["settings"], layout == "mixed")
            self.assertNotIn("reads-from-disk", codes(speed))
        self.claim_memory_limit(128)
        self.assertIn("reads-from-disk", codes(find(self.document(*bench), "cpu", "tg1")))
        generate = ["generate", "m.gguf", "-p", "a", "-n", "2"]
        self.assertIn("weights in place", self.dyno(*generate).stderr)
        refusal = self.dyno(*generate, "--layout", "repacked", code=1).stderr
        self.assertIn("--layout in-place", refusal)

    @unittest.skipUnless(Path("/proc/self/status").exists(), "needs /proc")
    def test_weights_in_place_take_no_memory_that_cannot_be_evicted(self):
        self.dyno("model", "synth", WIDENED, "-o", "m.gguf")
        model = self.home / "m.gguf"

        def anonymous_bytes(limit):
            load = {"type": "load", "model": str(model), "threads": 1, "kv_type": "f16"}
            load |= {"context": 8, "lora": "", "weight_limit_bytes": limit}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen([BUILT_RUNTIME], env=environment(self.home), **pipes) as runtime:
                print(json.dumps(load), file=runtime.stdin, flush=True)
                runtime.stdout.readline()
                self.assertEqual(json.loads(runtime.stdout.readline())["type"], "loaded")
                status = Path(f"/proc/{runtime.pid}/status").read_text()
            return 1024 * int(status.split("RssAnon:")[1].split()[0])

        self.assertGreater(anonymous_bytes(1 << 40), model.stat().st_size)
        self.assertLess(anonymous_bytes(0), model.stat().st_size / 3)
