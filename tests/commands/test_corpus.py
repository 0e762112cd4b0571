"""Real logs, other people's and not in this project. LLM_DYNO_CORPUS names their folder."""

import csv
import re
from collections import defaultdict
from pathlib import Path

from harness import CommandTest, corpus_folder

CORPUS = corpus_folder()
CAUSES = {
    "exit_only": "crash",
    "gpu_hang": "gpu-hang",
    "device_lost": "gpu-hang",
    "alloc_failed": "out-of-memory",
    "mem_fault": "gpu-fault",
    "rocm_error": "gpu-fault",
    "hsa_abort": "gpu-fault",
    "rpc_crash": "rpc",
    "rpc_connect": "rpc",
    "truncated": "cut-off",
    "container_error": "container",
    "load_failed": "load-failure",
}


def as_spreadsheet(text):
    rows = csv.reader(text.splitlines())
    return "".join(
        ";".join(re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", cell) for cell in row) + "\n" for row in rows
    )


VARIANTS = {
    "crlf and bom": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "colours": lambda text: re.sub(r"(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", text).encode(),
    "chat": lambda text: (
        f'Hi, {{all}}; "here", at 2 | 3 t/s:\n```\n{text}\n```\nWhy, oh why, 2x slower?\n'.encode()
    ),
}


class CorpusTest(CommandTest):
    def by_file(self, folder):
        found = defaultdict(list)
        for result in self.document("import", folder)["results"]:
            found[str(Path(result.pop("source")).relative_to(folder))].append(result)
        return found

    def test_each_log_has_its_true_outcome(self):
        folder = CORPUS / "strix-halo-logs"
        found = self.by_file(folder)
        with (folder / "index.csv").open() as index:
            for entry in csv.DictReader(index):
                results = found.pop(entry["file"])
                cause = CAUSES.get(entry["outcome"].removesuffix("_partial"))
                seen = [r.get("metrics", {}).get("cause") for r in results]
                self.assertEqual(
                    seen, [None] * int(entry["table_rows"]) + [cause] * bool(cause), entry["file"]
                )
        self.assertFalse(found)

    def test_every_speed_in_every_format_is_read(self):
        found = self.by_file(CORPUS / "formats")
        for path in (CORPUS / "formats").iterdir():
            text = path.read_text()
            both_phases = len(re.findall(r'(?m)^\| +\d+ \| +\d+ \||"speed_pp"', text))
            rows = len(re.findall(r'(?m)±|"avg_ts"|^INSERT|^"', text))
            self.assertEqual(
                [r["status"] for r in found[path.name]],
                ["ok"] * (rows + 2 * both_phases),
                path.name,
            )
            for result in found[path.name]:
                figure = result["samples"][0] if result.get("samples") else result["value"]
                self.assertIn(repr(float(figure)).removesuffix(".0"), text, path.name)

    def test_the_way_a_file_was_saved_changes_nothing(self):
        def essence(folder):
            return {
                name: [{k: v for k, v in r.items() if k != "id"} for r in results]
                for name, results in self.by_file(folder).items()
            }

        clean = essence(CORPUS)
        for variant, change in [
            *VARIANTS.items(),
            ("spreadsheet", lambda text: as_spreadsheet(text).encode()),
        ]:
            names = [name for name in clean if variant != "spreadsheet" or name.endswith(".csv")]
            for name in names:
                (self.home / variant / name).parent.mkdir(parents=True, exist_ok=True)
                (self.home / variant / name).write_bytes(change((CORPUS / name).read_text()))
            changed = essence(self.home / variant)
            for name in names:
                if name.startswith(("formats", "strix")):
                    self.assertEqual(changed.get(name), clean[name], f"{variant}: {name}")
