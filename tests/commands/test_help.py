"""Help, suggestions, completions and the man page, for whatever commands are declared."""

import re
import shlex
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import PROGRAM, CommandTest, environment

COMPLETIONS = Path(__file__).resolve().parents[2] / "completions"


class HelpTest(CommandTest):
    def offers(self, *words):
        return re.findall(r"^(\S+)\t", self.dyno("--complete", *words).stdout, re.M)

    def commands(self, *group):
        for name in self.offers(*group, ""):
            yield (*group, name)
            yield from self.commands(*group, name)

    def output_of(self, *words, **options):
        variables = environment(self.home)
        variables["PATH"] = f"{PROGRAM.parent}:{variables['PATH']}"
        outcome = subprocess.run(words, env=variables, capture_output=True, text=True, **options)
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))
        return outcome.stdout

    def test_every_command_has_an_example_with_its_own_flags(self):
        commands = list(self.commands())
        self.assertLessEqual({("bench",), ("model",), ("runtime", "verify")}, set(commands))
        for command in [(), *commands]:
            text = self.dyno(*command, "--help").stdout
            self.assertEqual(self.dyno("help", *command).stdout, text)
            example = shlex.split(re.search(r"^Example: llm-dyno (.*)", text, re.M)[1])
            self.assertEqual(tuple(example[: len(command)]), command)
            self.dyno(*example[: example.index("--") if "--" in example else None], "--help")

    def test_two_swapped_letters_lead_back_to_every_command_and_flag(self):
        def swapped(word):
            return word[:-3] + word[-2] + word[-3] + word[-1]

        for command in self.commands():
            flags = [flag for flag in self.offers(*command, "--") if flag != "--help"]
            for *before, word in [command, *((*command, flag) for flag in flags)]:
                if swapped(word) != word:
                    refusal = self.dyno(*before, swapped(word), code=2).stderr
                    self.assertIn(f"Did you mean '{word}'?", refusal)

    def test_other_slips_get_a_suggestion_only_if_one_is_near(self):
        for typed, expected in (
            ("benchmark m", "Did you mean 'bench'?"),
            ("help BENCH", "Did you mean 'bench'?"),
            ("verify", "Did you mean 'runtime verify'?"),
            ("bench m -p 4 -json", "Did you mean '--json'?"),
            ("bench m --max_secs=3", "flag '--max_secs'. Did you mean '--max-secs'?"),
            ("bench -m m", "'llm-dyno bench' has no flag '-m'. See"),
            ("xyzzy", "has no command 'xyzzy'. See 'llm-dyno --help'."),
            ("bench", "MODEL is required, unless --backend names a server"),
            ("bench m --port 80", "has no flag '--port'. See"),
            ("bench m -ngl 99", 'as in --backend "llama-bench=llama-bench -ngl'),
            ("predict m -ngl 20", "Here it is '--gpu-layers'."),
            ("traffic m -fa 1", 'as in --backend "llama-server=llama-server -fa'),
        ):
            self.assertIn(expected, self.dyno(*typed.split(), code=2).stderr)

    def test_a_flag_that_would_be_ignored_is_refused(self):
        for typed in (
            "tune --clear --json",
            "tune --clear --anonymize",
            "tune --clear --backend cuda",
            "kernels --list --fail-on-miss",
            "kernels --list --anonymize",
            "kernels --all --bench rope",
            "probe --format mesh-llm --json",
            "bench m.gguf --backend cpu --threshold 5%",
            "generate m.gguf -p x --backend cuda --no-memory-check",
        ):
            self.assertIn("has no use for", self.dyno(*typed.split(), code=2).stderr, typed)

    @unittest.skipUnless(shutil.which("groff"), "needs groff")
    def test_the_man_page_is_sound_and_has_every_flag(self):
        source = self.dyno("--manual").stdout
        page = self.output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=source)
        sections = re.split(r"^   (?=llm-dyno )", page, flags=re.M)
        for command in self.commands():
            if not self.offers(*command, ""):
                [text] = [s for s in sections if re.match(rf"llm-dyno {' '.join(command)}\s", s)]
                for flag in set(self.offers(*command, "-")) - {"-h", "--help"}:
                    self.assertIn(flag, text)
        self.assertIn("llm-dyno model synth SHAPE -o TEXT", page)

    @unittest.skipUnless(shutil.which("zsh") and shutil.which("fish"), "needs zsh and fish")
    def test_each_shell_completes_commands_flags_and_formats(self):
        bash = """source "$0"; read -ra COMP_WORDS <<< "$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _llm_dyno llm-dyno; echo "${COMPREPLY[@]}" """
        zsh = """words=(${=2}); CURRENT=$#words; _files() { }
            _describe() { print -- ${offers%%:*} }; () { source $1 } $1"""
        fish = "source $argv[1]; complete --do-complete $argv[2] | cut -f 1"
        for typed, expected in (
            ("llm-dyno ru", ["runs", "runtime"]),
            ("llm-dyno model sy", ["synth"]),
            ("llm-dyno bench m.gguf -p 4 --max", ["--max-secs"]),
            ("llm-dyno show last --format js", ["json", "jsonl"]),
            ("llm-dyno bench /no/such/fi", []),
        ):
            for words in (
                ["bash", "-c", bash, COMPLETIONS / "llm-dyno.bash"],
                ["zsh", "-fc", zsh, "zsh", COMPLETIONS / "_llm-dyno"],
                ["fish", "--no-config", "-c", fish, COMPLETIONS / "llm-dyno.fish"],
            ):
                self.assertEqual(self.output_of(*words, typed).split(), expected, words[0])
