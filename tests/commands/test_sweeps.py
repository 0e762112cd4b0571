"""Sweeps on one host."""

import json
import os
import signal
import subprocess
import unittest
from pathlib import Path

from harness import TEST_CACHE, wait_until
from sweeping import SMALL, SweepTest, outcomes, toml

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
LLAMA_BENCH = TEST_CACHE / "llama.cpp/bin/llama-bench"


def environment(name, more="", **variables):
    pairs = ", ".join(f"{key} = {toml(value)}" for key, value in variables.items())
    return (
        f'[[environment]]\nname = {toml(name)}\nllama_bench = "bin/llama-bench"\n'
        f"variables = {{{pairs}}}\n{more}\n"
    )


def running(text):
    return subprocess.run(["pgrep", "-f", text], capture_output=True).returncode == 0


class OneHostTest(SweepTest):
    def setUp(self):
        super().setUp()
        self.bench = self.program("bin/llama-bench")

    def test_cells_are_named_spelled_ranked_and_run_again_only_when_changed(self):
        contexts = (
            "mmap = false\nflash_attention = true\nubatch = [64, 128]\n"
            '[[context]]\nname = "a"\n[[context]]\nname = "long"\ndepth = 8\nubatch = 32\n'
        )
        plan = (
            SMALL
            + contexts
            + environment("new", SPEED=20)
            + environment("old", "context.long.ubatch = 16", OLD=1)
        )
        self.write_plan(plan)
        first = self.sweep()
        parts = ["longctx8", "ubatch-128", "ubatch-64"]
        self.assertEqual(
            self.logs(), [f"small__{name}__{part}.log" for name in ("new", "old") for part in parts]
        )
        self.assertIn("-d 8 -r 1 -ub 32 -fa on -lm none -o jsonl -oe md", self.cell_calls()[2])
        self.assertTrue(self.cell_calls()[5].endswith("-d 8 -r 1 -ub 16 -fa 1 -mmp 0"))
        self.assertRegex(
            self.dyno("show", "last").stdout, r"ubatch-64 +tg2 +20.0 +10.0 +new \+100%"
        )
        self.assertIn("host.kernel", first["results"][0]["settings"])
        imported = self.document("import", self.results)["results"]
        self.assertEqual(
            sorted(r["value"] for r in imported), sorted(r["value"] for r in first["results"])
        )

        again = self.sweep()
        self.assertEqual((again["results"], len(self.cell_calls())), (first["results"], 6))
        self.write_plan(plan.replace("ubatch = 16", "ubatch = 24"))
        changed = self.sweep()
        self.assertEqual(len(self.cell_calls()), 7)
        self.assertNotEqual(changed["run"]["id"], first["run"]["id"])
        self.assertEqual(self.document("show", first["run"]["id"])["results"], first["results"])
        self.assertTrue((self.results / "small__old__longctx8.log.earlier-1").exists())
        self.bench.write_text(self.bench.read_text() + "# rebuilt\n")
        self.sweep()
        self.assertEqual(len(self.cell_calls()), 13)
        self.write_plan(plan.replace('"new"', '"newer"').replace("ubatch = 16", "ubatch = 24"))
        self.sweep()
        self.assertEqual(len(self.document("runs")["runs"]), 5)

    def test_versions_follow_the_variables_and_a_lost_program_costs_its_own_cells(self):
        (self.home / "rocm/.info").mkdir(parents=True)
        (self.home / "rocm/.info/version").write_text("7.2.0\n")
        lost = self.program("lost/llama-bench")
        script = 'case $* in *-oe*) rm "$0";; esac; exec "$@"'
        remover = f"launcher = {toml(['sh', '-c', script, lost])}"
        first = environment("first", remover, ROCM_PATH=self.home / "rocm", PATH="/none")
        second = environment("second").replace("bin/", "lost/")
        self.write_plan(
            SMALL + first + second + environment("third", "cpu_experts = 1") + environment("last")
        )
        outcome = self.dyno("sweep", self.plan, "--json", code=1)
        document = json.loads(outcome.stdout)
        self.assertEqual(document["results"][0]["settings"]["host.rocm"], "7.2.0")
        states = [states[0] for states in outcomes(document).values()]
        self.assertEqual(states, ["ok", "unavailable", "unavailable", "ok"])
        self.assertLess(outcome.stderr.index("has no -ncmoe"), outcome.stderr.index("[1/4"))
        self.assertIn("2 of 4 cells are done", self.dyno("sweep", self.plan, "--status").stderr)

    def test_a_failure_costs_one_cell_and_is_named(self):
        faults = [environment(fault, FAULT=fault) for fault in ("gpu", "memory", "load")]
        hang = environment("hang", "deadline_secs = 2", FAULT="hang")
        broken = '[[environment]]\nname = "broken"\nlauncher = "false --"\n'
        self.write_plan(SMALL + "".join(faults) + hang + environment("good") + broken)
        outcome = self.dyno("sweep", self.plan, "--json", code=1)
        expected = {
            "gpu": ["ok", "gpu-hang"],
            "memory": ["ok", "out-of-memory"],
            "load": ["load-failure"] * 2,
        }
        expected |= {"hang": ["ok", "timeout"], "good": ["ok", "ok"], "broken": ["error", "error"]}
        self.assertEqual(outcomes(json.loads(outcome.stdout)), expected)
        self.assertLess(outcome.stderr.index("broken is left out"), outcome.stderr.index("[1/6"))
        self.assertEqual(outcomes(self.document("import", self.results))["hang"], ["ok", "timeout"])
        self.write_plan(SMALL + "".join(faults) + environment("good"))
        self.sweep(code=1)
        self.assertEqual(len(self.cell_calls()), 5)
        self.sweep("--retry-failed", code=1)
        self.assertEqual(len(self.cell_calls()), 8)

    def test_only_complete_old_logs_count_as_done(self):
        self.write_plan(SMALL + "flash_attention = true\n" + "".join(map(environment, "abcd")))
        rows = "| fa | test | t/s |\n| 1 | pp4 | 7.00 ± 0.00 |\n| 1 | tg2 | 7.00 ± 0.00 |\n"
        footer = "\nbuild: abc (1)\n"
        self.results.mkdir()
        for name, text in (
            ("a__fa1", rows + footer),
            ("b", rows),
            ("c", "GPU Hang\n"),
            ("d", rows.replace("| 1", "| 0") + footer),
        ):
            (self.results / f"small__{name}.log").write_text(text)
        self.assertEqual([r["value"] for r in self.sweep()["results"]], [7, 7] + [10] * 6)
        self.assertEqual((self.results / "small__c.log.earlier-1").read_text(), "GPU Hang\n")
        (self.results / "small__e.log").write_text(rows + footer)
        self.write_plan(SMALL + environment("e", 'kv_type = "q4_0"'))
        self.assertEqual([r["value"] for r in self.sweep()["results"]], [10, 10])

    def test_models_are_found_once_each(self):
        folder = self.home / "a [b]"
        folder.mkdir()
        for name in ("x.gguf", "y $(z).gguf", "mmproj.gguf"):
            (folder / name).symlink_to(self.model)
        self.plan = folder / "plan.toml"
        self.write_plan(environment("e"), ["*.gguf", "~/a [b]/x.gguf", "gone.gguf", "none/*"])
        outcome = self.dyno("sweep", self.plan, "--dry-run")
        self.assertIn("# 2 cells", outcome.stdout)
        self.assertIn(f"-m '{folder}/y $(z).gguf'", outcome.stdout)
        self.assertEqual(outcome.stderr.count("warning"), 2)
        self.write_plan(environment("e"), ["gone.gguf"])
        self.assertIn("none of the plan's models", self.dyno("sweep", self.plan, code=1).stderr)
        self.assertFalse((folder / "results").exists())

    def test_mistakes_are_reported_before_anything_starts(self):
        huge = "".join(f"{key} = {list(range(1, 50))}\n" for key in ("batch", "ubatch", "threads"))
        for text, hint in (
            (
                environment("e", "ubach = 1"),
                "line 6: 'ubach' is not a key here. Did you mean 'ubatch'?",
            ),
            (
                environment("e", "context.lnog.ubatch = 1") + '[[context]]\nname = "long"',
                "Did you mean 'long'?",
            ),
            (environment("e", 'tensor_split = "5,5"'), '"5/5"'),
            (environment("e", 'flags = "-ub 5"'), "the setting 'ubatch'"),
            (environment("e", "depth = -1"), "line 6: this value must be a whole number"),
            (environment("e") + environment("E"), "line 8: 'E' is the name of another"),
            (environment("../e"), "may not hold '/'"),
            (environment("e", 'backend = "a:=cpu"'), "take 'a:=' out"),
            (environment("e", huge), "100,000 cells"),
            ('workers = ["big"]\n[rpc]\nlink = "direct"\n' + environment("e"), "Set its rpc_host"),
        ):
            self.write_plan(text)
            self.assertIn(hint, self.dyno("sweep", self.plan, code=2).stderr)
        self.assertFalse(self.log.exists() or self.results.exists())

    def test_the_examples_plan_their_campaigns(self):
        (self.home / "models/m").mkdir(parents=True)
        (self.home / "models/m/big.gguf").symlink_to(self.model)
        variables = {
            "REMOTE_HOST": "two",
            "REMOTE_PORT": "2222",
            "RPC_PORT": "8",
            "RESULTDIR": "there",
        }
        text = self.dyno("sweep", EXAMPLES / "strix-halo-rpc.toml", "--dry-run", **variables).stdout
        self.assertIn(f"# 10 cells, with logs in {self.home}/there", text)
        self.assertRegex(
            text,
            r"ssh -T -p 2222 .* -L 127.0.0.1:PORT1:127.0.0.1:8 -- two "
            r".*toolbox run .* -H 127.0.0.1 -p 8 -c",
        )
        long_cell = "-p 2048 -n 32 -d 32768 -r 1 -ub {} -ngl 99 -fa on -lm none"
        self.assertEqual([text.count(long_cell.format(size)) for size in (512, 2048)], [2, 3])
        self.assertIn("big__vulkan_radv__longctx32768__rpc.log", text)
        self.assertIn(
            "--backend cpu", self.dyno("sweep", EXAMPLES / "one-host.toml", "--dry-run").stdout
        )

    def test_variables_override_only_what_the_plan_declares(self):
        self.write_plan(SMALL + environment("e"))
        outcome = self.dyno("sweep", self.plan, "--json", REMOTE_HOST="stray", RESULTDIR="there")
        self.assertIn("REMOTE_HOST is ignored: the plan declares no [[worker]]", outcome.stderr)
        self.assertIn("RESULTDIR=there overrides the plan's 'results'", outcome.stderr)
        self.assertNotIn("--rpc", self.log.read_text())
        stored = [advice["message"] for advice in self.document("show", "last")["advice"]]
        self.assertEqual(stored, ["RESULTDIR overrode the plan's 'results'."])

        self.write_plan('workers = ["a", "b"]\n' + environment("e"))
        dry_run = ["sweep", self.plan, "--dry-run"]
        outcome = self.dyno(*dry_run, REMOTE_HOST="c,d", RPC_PORT="7,8")
        self.assertRegex(outcome.stdout, "(?s):7 -- c .*:8 -- d ")
        self.assertIn("REMOTE_HOST=c,d overrides the plan's 'host'", outcome.stderr)
        for hosts in ("c", "c,d,e"):
            self.assertIn(
                "the plan declares 2", self.dyno(*dry_run, REMOTE_HOST=hosts, code=2).stderr
            )

    def test_a_detached_sweep_holds_its_folder_and_ends_what_a_container_runs(self):
        # As under docker, the program is no child of the launcher, and gets input only with -i.
        docker = self.home / "bin/docker"
        docker.write_text(
            '#!/bin/sh\n[ "$2" = -i ] || exit 9\nshift 3\n'
            'exec 3<&0\nsetsid -w "$@" <&3 &\nwait $!\n'
        )
        docker.chmod(0o755)
        self.program("bin/systemd-inhibit", ["sh", "-c", "exec cat", "--"])
        path = f"{self.home}/bin:{os.environ['PATH']}"
        boxed = environment(
            "boxed",
            f'launcher = "docker exec box"\nflags = ["--mark", {toml(self.home)}]',
            FAULT="hang",
        )
        self.write_plan(SMALL + environment("quick") + boxed)
        outcome = self.dyno("sweep", self.plan, "--detach", PATH=path)
        process = int(outcome.stderr.split("as process ")[1].split(",")[0])
        try:
            wait_until(lambda: len(self.cell_calls()) == 2)
            self.assertEqual(self.log.read_text().count("--what=sleep"), 2)
            status = self.dyno("sweep", self.plan, "--status")
            self.assertRegex(
                status.stderr, rf"process {process}; 1 of 2 cells are done.* Now: small__boxed.log"
            )
            self.assertIn("quick", status.stdout)
            self.assertIn("another sweep is using", self.dyno("sweep", self.plan, code=1).stderr)
            self.assertTrue(running(f"mark {self.home}"))
        finally:
            os.kill(process, signal.SIGKILL)
        wait_until(lambda: not running(f"mark {self.home}"))
        self.assertIn("Not running; 1 of 2", self.dyno("sweep", self.plan, "--status").stderr)

    @unittest.skipUnless(LLAMA_BENCH.exists(), "needs llama.cpp")
    def test_real_llama_bench_runs_beside_our_engine(self):
        real = '[[environment]]\nname = "real"\nlauncher = "nice"\n'
        real += f"llama_bench = {toml(LLAMA_BENCH)}\n"
        settings = "threads = 1\ndepth = 8\nmmap = false\nflash_attention = true\n"
        self.write_plan(
            SMALL + settings + real + '[[environment]]\nname = "ours"\nbackend = "cpu"\n'
        )
        document = self.sweep()
        self.assertEqual(outcomes(document), {"real": ["ok", "ok"], "ours": ["ok", "ok"]})
        row = document["results"][1]
        self.assertEqual((row["test"], row["depth"], row["basis"]), ("tg2", 8, "measured"))
        self.assertEqual((row["settings"]["use_mmap"], row["settings"]["flash_attn"]), (0, 1))
        [_, logged] = self.document("import", self.results / "small__real__longctx8.log")["results"]
        self.assertAlmostEqual(logged["value"], row["value"], delta=0.01)
        self.assertEqual(
            {r["status"] for r in self.document("import", self.results)["results"]}, {"ok"}
        )
        self.write_plan(SMALL + "threads = 1\n" + real + 'flags = "--poll 0,50"')
        variants = [r["settings"]["variant"] for r in self.sweep()["results"]]
        self.assertEqual(variants, ["poll-0", "poll-0", "poll-50", "poll-50"])
