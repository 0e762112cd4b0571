"""`kernels`, `bench --profile` and adapters, on the real runtime and on one with faults."""

import hashlib
import struct

from harness import BUILD, BUILT_RUNTIME, QUICK, CommandTest, find

MODEL = "SmolLM2-135M:Q4_0:layers=1"
SMALL = {
    "attention": "attention/prefill-f16-h4-kv2-d48-n70",
    "rope": "rope/halves-ntk-h3-d64-t2",
    "norm": "norm/layer-770-t3",
    "product": "matmul/q4_0-70x64-t40",
    "lora": "lora/r2-q8_0-70x64-t9",
}


def cases(*names):
    return [word for name in names for word in ("--case", name)]


class KernelsTest(CommandTest):
    def test_rows_have_times_rates_and_roofs(self):
        rotating = [
            "attention/decode-q8_0-h8-kv1-d64-n2000",
            "matmul/experts-q8_0-256x512-2of8-t3",
            "matmul/q8_0-1024x1024-t1",
        ]
        names = [*SMALL.values(), *rotating, f"e2e/tg2-{MODEL}"]
        document = self.document("kernels", *cases(*names), "-r", "1")
        self.assertCountEqual([result["test"] for result in document["results"]], names)
        machine = document["run"]["machine"]
        for result in document["results"]:
            metrics = result["metrics"]
            self.assertEqual((result["kind"], result["unit"]), ("kernel", "us"))
            self.assertAlmostEqual(metrics["share_of_roof"], result["ceiling"] / result["value"])
            self.assertAlmostEqual(
                metrics["gigabytes_per_second"], metrics["bytes"] / result["value"] / 1e3
            )
            if result["test"] in rotating:
                self.assertFalse(metrics["fits_in_cache"])
                self.assertGreater(result["settings"]["rotation_bytes"], machine["cache_bytes"])
            self.assertEqual(
                result["settings"]["runtime_sha256"],
                hashlib.sha256(BUILT_RUNTIME.read_bytes()).hexdigest(),
            )
        self.assertEqual(find(document, "cpu", rotating[2])["metrics"]["roof"], "bandwidth")
        self.assertEqual(find(document, "cpu", SMALL["norm"])["metrics"]["roof"], "fp32")
        self.assertEqual(self.document("show", "last"), document)
        table = self.dyno("show", "last").stdout
        for key in ("cpu", "instruction_set", "compiler", "build_type"):
            self.assertIn(machine[key], table)

    def test_a_layout_names_its_cases_and_counts_its_bytes(self):
        matmul = "matmul/iq3_s-256x512-t1"
        names = cases(matmul, "recurrent/delta-h4-k2-d32-t1", f"e2e/tg2-{MODEL}")
        repacked = self.document("kernels", *cases(matmul), "-r", "1")
        in_place = self.document("kernels", *names, "--layout", "in-place", "-r", "1")
        stored_bytes = find(in_place, "cpu", f"{matmul}-inplace")["metrics"]["bytes"]
        self.assertEqual(stored_bytes, 256 * 2 * 110)
        self.assertGreater(find(repacked, "cpu", matmul)["metrics"]["bytes"], stored_bytes)
        for name in ("recurrent/delta-h4-k2-d32-t1", f"e2e/inplace-tg2-{MODEL}"):
            self.assertGreater(find(in_place, "cpu", name)["ceiling"], 0)
        self.assertIn("in-place", self.dyno("kernels", "--layout", "packed", code=2).stderr)

    def test_a_wrong_answer_or_a_crash_is_an_error_and_costs_one_row(self):
        (self.home / "data/runtimes").mkdir(parents=True)
        (self.home / "data/runtimes/faulty").symlink_to(BUILD / "tests/faulty-runtime")
        for fault, broken in (SMALL | {"crash": SMALL["product"]}).items():
            with self.subTest(fault):
                results = self.document(
                    "kernels", *cases(*SMALL.values()), "-r", "1", code=1, DYNO_FAULT=fault
                )["results"]
                [failed] = [result for result in results if result["status"] != "ok"]
                self.assertEqual((failed["test"], failed["status"]), (broken, "error"))
                self.assertIn("signal 6" if fault == "crash" else "wrong answer", failed["reason"])
                self.assertEqual((failed["samples"], "value" in failed), ([], False))
        whole = cases("matmul/experts-q4_0-64x64-2of4-t1", f"e2e/tg1-{MODEL}")
        results = self.document("kernels", *whole, code=1, DYNO_FAULT="product")["results"]
        self.assertEqual([result["status"] for result in results], ["error", "error"])
        self.dyno("kernels", *whole[:2], "--save-baseline", code=1, DYNO_FAULT="product")
        self.assertEqual(list((self.home / "data/baselines").iterdir()), [])

    def test_a_baseline_runs_on_its_own_copy_of_the_libraries(self):
        case = cases(SMALL["norm"])
        self.dyno("kernels", *case, "-r", "1", "--save-baseline")
        loaded = self.document("kernels", *case, "-r", "1", "--compare")["run"]["loaded"]
        self.assertEqual(loaded["baseline"], loaded["cpu"])
        [library] = self.home.glob("data/baselines/default/*/lib/libhwloc*")
        self.assertEqual(
            loaded["cpu"][library.name], hashlib.sha256(library.read_bytes()).hexdigest()
        )
        library.write_bytes(b"changed")
        outcome = self.dyno("kernels", *case, "--compare", code=1)
        self.assertIn(f"{library.name} does not have the SHA-256", outcome.stdout)

    def test_a_case_beyond_memory_is_refused_with_both_figures(self):
        outcome = self.dyno("kernels", "--case", "matmul/f32-1000000x1000000-t1", code=1)
        self.assertRegex(outcome.stdout, r"needs [\d.]+ TiB of memory and .* is free")

    def test_a_profile_accounts_for_the_whole_pass(self):
        document = self.document("bench", self.model, *QUICK, "--profile")
        for test in ("pp4", "tg2"):
            parts = [r for r in document["results"] if r["test"].startswith(test + "/")]
            self.assertEqual({(r["kind"], r["unit"]) for r in parts}, {("profile", "us")})
            self.assertEqual(len(parts), 9)
            self.assertAlmostEqual(sum(r["metrics"]["share_of_pass"] for r in parts), 1)
        head = find(document, "cpu", "tg2/head")
        self.assertEqual(head["metrics"]["operations"], 2 * 576 * 49152)
        self.assertGreater(head["ceiling"], 0)
        self.assertIn("gate-up", self.dyno("show", "last").stdout)

    def write_adapter(self, rows=576):
        def text(value):
            return struct.pack("<Q", len(value)) + value.encode()

        keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
        header = b"GGUF" + struct.pack("<IQQ", 3, 2, len(keys))
        header += b"".join(text(k) + struct.pack("<I", 8) + text(v) for k, v in keys.items())
        for half, shape, offset in (("a", (576, 1), 0), ("b", (1, rows), 576 * 4)):
            header += text(f"blk.0.attn_output.weight.lora_{half}")
            header += struct.pack("<IQQIQ", 2, *shape, 0, offset)
        values = [(index * 7919 % 13 - 6) / 2 for index in range(576 + rows)]
        padding = bytes(-len(header) % 32)
        (self.home / "tuned.gguf").write_bytes(
            header + padding + struct.pack(f"<{len(values)}f", *values)
        )

    def test_an_adapter_changes_the_text_and_is_named_in_results(self):
        self.write_adapter()
        generate = ["generate", self.model, "-p", "a b", "-n", "4"]
        adapter = ["--lora", "tuned.gguf"]
        self.assertNotEqual(self.dyno(*generate).stdout, self.dyno(*generate, *adapter).stdout)
        backends = ["--backend", "cpu", *self.scripted()]
        document = self.document("bench", self.model, *QUICK, *adapter, *backends, code=1)
        self.assertEqual(find(document, "cpu", "tg2")["settings"]["lora"], "tuned")
        self.assertIn("cannot apply an adapter", find(document, "llama-bench", "tg2")["reason"])
        self.write_adapter(rows=64)
        self.assertIn("is for another model", self.dyno(*generate, *adapter, code=1).stderr)

    def test_wrong_usage_exits_with_two(self):
        for arguments in (
            ["--bench", "gemm"],
            ["--case", "nothing"],
            ["--backend", "gpu"],
            ["--threshold", "0.03"],
            ["--precision", "0%"],
            ["--targets", "absent.toml"],
            ["--bench", "rope", "--fail-on-miss"],
        ):
            outcome = self.dyno("kernels", *arguments, code=2)
            self.assertEqual(outcome.stdout, "")
