import struct

from harness import QUICK, CommandTest, find

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
PAGE = "\n<!DOCTYPE html>\n<html><body>404</body></html>\n"


class ModelTest(CommandTest):
    def test_each_wrong_file_is_called_what_it_is(self):
        content = self.model.read_bytes()
        files = [
            ("truncated", content[: len(content) // 2]),
            ("truncated", content[:1000]),
            ("empty", b""),
            ("safetensors", struct.pack("<Q", 2) + b"{}"),
            ("not a GGUF file", b"hello, world"),
        ]
        for kind, text in (("Git LFS pointer", POINTER), ("HTML page", PAGE)):
            files += [
                (kind, text.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "utf-16")
            ]
        for kind, bytes_ in files:
            (self.home / "m.gguf").write_bytes(bytes_)
            for command in (["model", "show"], ["bench"], ["generate", "-p", "x"]):
                self.assertIn(kind, self.dyno(*command, "m.gguf", code=1).stderr)
        self.assertIn("does not exist", self.dyno("bench", "absent.gguf", code=1).stderr)
        self.assertIn("is a folder", self.dyno("bench", ".", code=1).stderr)

    def test_show_reads_a_file_or_describes_a_synthetic_model_without_writing_it(self):
        shown = self.document("model", "show", "~/small.gguf", HOME=str(self.model.parent))
        self.assertEqual(shown, self.document("model", "show", "synthetic:smollm2-135m:layers=1"))
        self.assertEqual((shown["model"]["layers"], shown["model"]["hidden"]), (1, 576))
        self.assertRegex(
            self.dyno("model", "show", "synthetic:Qwen3-30B-A3B").stdout, "experts +128"
        )
        self.assertEqual(list(self.home.rglob("*.gguf*")), [])

    def test_synth_is_repeatable_and_spares_other_files(self):
        target = self.home / "m.gguf"
        target.write_text("precious")
        synth = ["model", "synth", "SmolLM2-135M:layers=1", "-o", target]
        self.assertIn("--force", self.dyno(*synth, code=1).stderr)
        self.assertEqual(target.read_text(), "precious")
        self.dyno(*synth, "--force")
        self.dyno(*synth)
        self.assertEqual(target.read_bytes(), self.model.read_bytes())

    def test_a_synthetic_model_is_cached_and_mended(self):
        bench = ["bench", "synthetic:SmolLM2-135M:Q4_0:layers=1", "--backend", "cpu", *QUICK]
        self.assertIn("Writing", self.dyno(*bench).stderr)
        self.assertNotIn("Writing", self.dyno(*bench).stderr)
        [cached] = self.home.rglob("*.gguf")
        cached.write_bytes(b"GGUF")
        self.assertIn("Writing", self.dyno(*bench).stderr)

    def test_another_architecture_is_an_unavailable_row_that_names_it(self):
        model = "synthetic:granite-3.1-1b-a400m:layers=1"
        document = self.document("bench", model, "--backend", "cpu", *QUICK, code=1)
        self.assertEqual(find(document, "cpu", "tg2")["status"], "unavailable")
        self.assertIn("granitemoe", find(document, "cpu", "tg2")["reason"])

    def test_a_recurrent_model_is_timed_at_a_depth_on_several_sequences(self):
        model = "synthetic:Qwen3.5-2B:Q4_0:layers=4:vocabulary=512"
        flags = ["--backend", "cpu", *QUICK, "-d", "5", "--parallel", "2", "--profile"]
        results = self.document("bench", model, *flags)["results"]
        self.assertEqual({result["status"] for result in results}, {"ok"})
        self.assertIn("tg2/recurrence", [result["test"] for result in results])

    def test_a_file_without_a_vocabulary_is_benchmarked_but_takes_no_text(self):
        content = self.model.read_bytes().replace(b"tokenizer.ggml.", b"xxxxxxxxx.ggml.")
        (self.home / "mute.gguf").write_bytes(content)
        self.dyno("bench", "mute.gguf", "--backend", "cpu", "--kv-type", "Q8_0", *QUICK)
        self.assertIn("no vocabulary", self.dyno("generate", "mute.gguf", "-p", "x", code=1).stderr)

    def test_weights_that_give_nan_are_an_error_and_never_a_speed(self):
        content = self.model.read_bytes()
        (self.home / "nan.gguf").write_bytes(content[:-100_000] + b"\xff" * 100_000)
        document = self.document("bench", "nan.gguf", "--backend", "cpu", *QUICK, code=1)
        self.assertIn("not finite", find(document, "cpu", "tg2")["reason"])

    def test_generate_prints_text_and_then_its_speed(self):
        outcome = self.dyno("generate", self.model, "-p", "héllo", "-n", "5")
        self.assertGreater(len(outcome.stdout.strip()), 0)
        self.assertIn("5 generated", outcome.stderr)

    def test_an_instruction_set_can_be_forced(self):
        bench = ["bench", self.model, "--backend", "cpu", *QUICK]
        result = find(self.document(*bench, LLM_DYNO_ISA="Reference"), "cpu", "tg2")
        self.assertEqual(result["settings"]["instruction_set"], "reference")
        result = find(self.document(*bench, code=1, LLM_DYNO_ISA="mmx"), "cpu", "tg2")
        self.assertRegex(result["reason"], "mmx.*reference")

    def test_suppressed_tokens_are_never_generated(self):
        def entry(key, value):
            return struct.pack("<Q", len(key)) + key + value

        def text_with_only(token):
            others = [other for other in range(-1, 600) if other != token]
            array = struct.pack(f"<IIQ{len(others)}i", 9, 5, len(others), *others)
            added = entry(b"tokenizer.ggml.suppress_tokens", array)
            # A further key keeps the tensors aligned.
            added += entry(b"x" * (32 - (len(added) + 13) % 32), bytes(5))
            (keys,) = struct.unpack_from("<Q", plain, 16)
            model.write_bytes(plain[:16] + struct.pack("<Q", keys + 2) + added + plain[24:])
            return self.dyno("generate", model, "-p", "a", "-n", "4").stdout.removesuffix("\n")

        model = self.home / "m.gguf"
        self.dyno("model", "synth", "SmolLM2-135M:layers=1:vocabulary=512", "-o", model)
        plain = model.read_bytes()
        first, second = text_with_only(400), text_with_only(401)
        self.assertNotEqual(first, second)
        self.assertEqual(first, first[: len(first) // 4] * 4)
