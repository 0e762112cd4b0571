"""Plans and targets files, as editors save them and people type them, in any locale."""

import codecs
import re
import subprocess

from sweeping import SweepTest

PLAN = """models = ["synthetic:SmolLM2-135M:Q4_0"]
results = "résultats"
[settings]
kv_type = ["f16", "q8_0"]
flash_attention = "on"
[[context]]
name = "ici"
repetitions = 1234
[[environment]]
name = "own"
backend = "cpu"
[[environment]]
name = "theirs"
backend = "llama-bench"
split_mode = "layer"
tensor_split = "1.5/2"
flags = '''
--prio 1
--poll 0'''
context.ici.threads = 3
[rpc]
link = "tunnel"
"""
TARGETS = """origin = "Zürich"
[[target]]
name = "Product"
case = "matmul/iq4_nl-64x64-t1"
under = "1.5 ms"
[[target]]
name = ""
case = "attention/prefill-f16-h4-kv2-d64-n64"
under = "12.25 µs"
"""
# Turkish has a decimal comma, and its capital I is not that of i.
LOCALE = "tr_TR.UTF-8"


def in_other_case(text):
    """Every key and table, and the values that name something of ours."""
    text = re.sub(r"^[\w.]+ =|^\[.*", lambda found: found[0].upper(), text, flags=re.M)
    named = "MODELS|KV_TYPE|FLASH_ATTENTION|BACKEND|SPLIT_MODE|LINK|CASE"
    return re.sub(f"^({named}) = .*", lambda found: found[0].upper(), text, flags=re.M)


def savings(text):
    windows = text.replace("\n", "\r\n")
    return {
        "CRLF": windows.encode(),
        "BOM": codecs.BOM_UTF8 + text.encode(),
        "UTF-16": windows.encode("utf-16"),
        "Latin-1": text.encode("latin-1"),
        "no last newline": text.rstrip().encode(),
        "letter case": in_other_case(text).encode(),
        "all at once": codecs.BOM_UTF8 + in_other_case(text).replace("\n", "\r\n").encode(),
    }


class SavedFilesTest(SweepTest):
    def assert_always_the_same(self, text, outcome):
        subprocess.run(["localedef", "-i", "tr_TR", "-f", "UTF-8", self.home / LOCALE], check=True)
        turkish = {"LOCPATH": str(self.home), "LC_ALL": LOCALE}
        mark = subprocess.run(["locale", "decimal_point"], env=turkish, capture_output=True).stdout
        self.assertEqual(mark, b",\n")
        self.plan.write_bytes(text.encode())
        clean = outcome(LC_ALL="C")
        for name, content in savings(text).items():
            self.plan.write_bytes(content)
            with self.subTest(name):
                self.assertEqual(outcome(**turkish), clean)
        return clean

    def test_a_plan_gives_the_same_commands(self):
        def commands(**variables):
            return self.dyno("sweep", self.plan, "--dry-run", **variables).stdout

        clean = self.assert_always_the_same(PLAN, commands)
        for expected in ("4 cells", "résultats", "-t 3", "-ts 1.5/2", "--prio 1 --poll 0"):
            self.assertIn(expected, clean)

    def test_targets_give_the_same_verdicts(self):
        def verdicts(**variables):
            document = self.document("kernels", "--targets", self.plan, "-r", "1", **variables)
            keys = ("name", "test", "origin", "limit", "status")
            return [[target[key] for key in keys] for target in document["targets"]]

        self.build("scripted")
        clean = self.assert_always_the_same(TARGETS, verdicts)
        self.assertEqual(
            [row[2:] for row in clean], [["Zürich", 1500, "met"], ["Zürich", 12.25, "missed"]]
        )
        self.assertEqual([row[0] for row in clean], ["Product", clean[1][1]])
