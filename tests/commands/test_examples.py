import subprocess
from pathlib import Path

from harness import BUILD, CommandTest, environment

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


class ExamplesTest(CommandTest):
    def output_of(self, *words):
        outcome = subprocess.run(
            words, env=environment(self.home), cwd=self.home, capture_output=True, text=True
        )
        self.assertEqual(outcome.returncode, 0, outcome.stdout + outcome.stderr)
        return outcome.stdout

    def test_they_build_against_a_moved_install_and_run(self):
        self.output_of("cmake", "--install", BUILD, "--prefix", "installed")
        prefix = (self.home / "installed").rename(self.home / "moved")
        flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
        self.output_of(
            "cmake", "-GNinja", "-S", EXAMPLES, "-B", "made", f"-DCMAKE_PREFIX_PATH={prefix}", flags
        )
        self.output_of("cmake", "--build", "made")
        self.assertIn("(measured at startup)", self.output_of("made/own_kernel", "plans"))
        self.assertIn("(measured and cached)", self.output_of("made/own_kernel", "plans"))

        prompts = ["One day", "A much longer beginning than that"]
        together = self.output_of("made/embed_engine", self.model, *prompts)
        for prompt in prompts:
            alone = self.dyno("generate", self.model, "-p", prompt, "-n", "2").stdout
            self.assertIn(prompt + alone.rstrip("\n"), together)
