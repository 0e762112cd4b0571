"""Predictions against speeds that others published. LLM_DYNO_CORPUS names their folder."""

import csv
import statistics

from harness import CommandTest, corpus_folder

CORPUS = corpus_folder()


class PublishedSpeedsTest(CommandTest):
    def test_published_speeds_are_met(self):
        errors = {"dense": [], "other": []}
        with (CORPUS / "published_decode.csv").open() as table:
            rows = [
                row
                for row in csv.DictReader(table)
                if row["shape"] and row["device_class"] != "cpu"
            ]
        for row in rows:
            machine = ["--bandwidth", row["bw_spec_gbps"], "--device-class", row["device_class"]]
            work = [
                f"synthetic:{row['shape']}:{row['quant']}",
                "-d",
                row["depth"],
                "-n",
                row["n_gen"],
            ]
            result = self.document("predict", *work, *machine)["results"][-1]
            kind = row["kind"] if (row["kind"], row["depth"]) == ("dense", "0") else "other"
            errors[kind].append(abs(result["value"] / float(row["tg_tok_s"]) - 1))
        for device in {row["device"] for row in rows}:
            self.dyno("predict", self.model, "--device", device)
        self.assertLess(statistics.median(errors["dense"]), 0.07)
        self.assertLess(statistics.quantiles(errors["dense"], n=10)[-1], 0.2)
        self.assertLess(statistics.median(errors["other"]), 0.15)
