#!/usr/bin/env python3
"""Fits the weights in analysis/prediction/speed_model.cc to published speeds, and tests the fit.

The table is a CSV with the columns device, device_class, bw_spec_gbps, bw_measured_gbps, shape,
quant, kind, depth, n_gen, n_prompt, tg_tok_s, pp_tok_s and backend. A row counts if it has a
bandwidth and its shape is a synthetic one, since the prediction needs a header.
"""

import argparse
import csv
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

ROWS = ["cpu", "apple", "nvidia", "strix_halo", "dgx_spark", "own"]
CPU_ROWS = ["cpu", "own"]
# Each group's rate, and where its weight starts for decode and for prefill.
GROUPS = {
    "weights": ("bytes", 1.1, 0.5),
    "blocks": ("integers", 0.3, 1.0),
    "superblocks": ("integers", 2.0, 1.0),
    "floats": ("floats", 0.1, 0.3),
    "experts": ("integers", 0.3, 0.5),
    "cache": ("bytes", 1.0, 0.5),
    "attention": ("floats", 0.5, 0.5),
    "rows": ("floats", 50.0, 50.0),
    "layers": ("microseconds", 30.0, 30.0),
    "routers": ("microseconds", 30.0, 30.0),
    "stacked": ("bytes", 0.5, 0.1),
}
# Of logarithms: a weight that all classes share, one class's own, and one measurement.
SHARED_DEVIATION = 1.0
CLASS_DEVIATION = {"decode": 0.35, "prefill": 0.7}
BANDWIDTH_DEVIATION = 0.08  # Classes differ little in how near they come to their bandwidth.
NOISE = {"decode": 0.06, "prefill": 0.15}
LEAST_STACKED_BYTES = 1900e9


@dataclass
class Point:
    device: str
    row: str
    phase: str
    kind: str  # dense, experts or depth.
    amounts: Array  # Each group's, over its rate.
    seconds: float


def amounts_of(metrics: dict[str, float], rates: dict[str, float]) -> Array:
    def total(group: str) -> float:
        if group == "stacked":
            return total("weights") if rates["bytes"] >= LEAST_STACKED_BYTES else 0
        return sum(v for k, v in metrics.items() if k.split("/")[0] == f"work_{group}")

    all_rates = rates | {"microseconds": 1e6}
    return np.array([total(group) / all_rates[rate] for group, (rate, *_) in GROUPS.items()])


def published_points(program: Path, row: dict[str, str]) -> list[Point]:
    is_cpu = row["device_class"] == "cpu"
    bandwidth = row["bw_measured_gbps" if is_cpu else "bw_spec_gbps"]
    if not bandwidth or not row["shape"] or "ik_llama" in row["backend"]:
        return []
    command = [str(program), "predict", f"synthetic:{row['shape']}:{row['quant']}", "--json"]
    command += ["--bandwidth", bandwidth, "--device-class", row["device_class"]]
    command += ["-d", row["depth"], "-n", row["n_gen"], "-p", row["n_prompt"]]
    results = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["results"]
    prefill, decode = (result["metrics"] for result in results if result["unit"] == "tok/s")
    # As device_of_class has them.
    rates = {
        k: 1e9 * float(bandwidth) * v for k, v in {"bytes": 1, "floats": 12, "integers": 48}.items()
    }
    kind = "depth" if int(row["depth"]) else "experts" if row["kind"] == "moe" else "dense"
    device = " ".join(w for w in row["device"].split() if "-core" not in w and w != "GPU")
    return [
        Point(device, row["device_class"], phase, kind, amounts_of(metrics, rates), seconds)
        for phase, metrics, seconds in (
            ("decode", decode, 1 / float(row["tg_tok_s"])),
            ("prefill", prefill, int(row["n_prompt"]) / float(row["pp_tok_s"])),
        )
    ]


def measured_points(path: Path) -> list[Point]:
    saved = json.loads(path.read_text())
    points = []
    for result in saved["results"]:
        is_prefill = result["test"].startswith("pp")
        seconds = (int(result["test"][2:]) if is_prefill else 1) / result["value"]
        row = "own" if result["backend"] == "cpu" else "cpu"
        amounts = amounts_of(result["metrics"], saved["rates"])
        points.append(Point("", row, "prefill" if is_prefill else "decode", "", amounts, seconds))
    return points


def fit(points: list[Point], phase: str) -> Array:
    """Weights by row and group. CPUs have little in common with GPUs, and are fitted apart."""
    on_cpus = fit_together([point for point in points if point.row in CPU_ROWS], phase, True)
    on_gpus = fit_together([point for point in points if point.row not in CPU_ROWS], phase, False)
    return np.where([[row in CPU_ROWS] for row in ROWS], on_cpus, on_gpus)


def fit_together(points: list[Point], phase: str, are_cpus: bool) -> Array:
    """The likeliest weights, with outliers counting for less."""
    groups = len(GROUPS)
    start = np.array([figures[1 if phase == "decode" else 2] for figures in GROUPS.values()])
    deviations = np.full((1 + len(ROWS), groups), CLASS_DEVIATION[phase])
    deviations[0] = SHARED_DEVIATION
    if are_cpus:
        deviations[:] = SHARED_DEVIATION
    if phase == "decode":
        # Or a few runs could explain their time by arithmetic, and read faster than the memory.
        deviations[:, 0] = BANDWIDTH_DEVIATION
        deviations[:, list(GROUPS).index("cache")] = CLASS_DEVIATION[phase]
    precision = 1 / deviations.ravel() ** 2
    logarithms = np.zeros_like(deviations)
    if not points:
        return np.tile(start, (len(ROWS), 1))
    rows = np.array([1 + ROWS.index(point.row) for point in points])
    amounts = np.array([point.amounts for point in points])
    seconds = np.array([point.seconds for point in points])
    for step in range(200):
        parts = amounts * start * np.exp(logarithms[0] + logarithms[rows])
        errors = np.log(seconds / parts.sum(axis=1))
        slopes = np.zeros((len(points), *logarithms.shape))
        slopes[:, 0] = slopes[np.arange(len(points)), rows] = parts / parts.sum(axis=1)[:, None]
        jacobian = slopes.reshape(len(points), -1)
        trust = 1 / (NOISE[phase] ** 2 + (errors**2 / 2 if step > 50 else 0 * errors))
        curvature = jacobian.T @ (trust[:, None] * jacobian) + np.diag(precision)
        pull = jacobian.T @ (trust * errors) - precision * logarithms.ravel()
        logarithms += np.clip(np.linalg.solve(curvature, pull) / 3, -0.5, 0.5).reshape(-1, groups)
    return np.array(start * np.exp(logarithms[0] + logarithms[1:]))


def report(points: list[Point], title: str, weights_for: Callable[[Point], Array]) -> None:
    print(title)
    for kind in ("dense", "dense on GPUs", "experts", "depth"):
        errors = [
            abs(point.seconds / (point.amounts @ weights_for(point)[ROWS.index(point.row)]) - 1)
            for point in points
            if point.kind == kind.split()[0] and not ("GPU" in kind and point.row in CPU_ROWS)
        ]
        median, ninetieth = np.percentile(errors, [50, 90])
        print(f"  {kind}: {len(errors)} rows, median {median:.1%}, 90th percentile {ninetieth:.1%}")


def fit_and_test(points: list[Point], phase: str) -> None:
    weights = fit(points, phase)
    print(f"constexpr GroupWeights k{phase.title()}Weights[] = {{")
    for row in weights:
        print("    {" + ", ".join(f"{weight:.3g}" for weight in row) + "},")
    print("};")
    without = {
        device: fit([point for point in points if point.device != device], phase)
        for device in {point.device for point in points if point.device}
    }
    report(points, f"{phase}, fitted to all devices", lambda _: weights)
    report(points, f"{phase}, each of {len(without)} left out", lambda point: without[point.device])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("measured", type=Path, nargs="*", help="from measure_predictions.py --save")
    parser.add_argument("--program", type=Path, default=Path("build/bin/llm-dyno"))
    arguments = parser.parse_args()
    with arguments.table.open(encoding="utf-8-sig") as table:
        points = [
            p for row in csv.DictReader(table) for p in published_points(arguments.program, row)
        ]
    points += [point for path in arguments.measured for point in measured_points(path)]
    for phase in ("decode", "prefill"):
        fit_and_test([point for point in points if point.phase == phase], phase)


if __name__ == "__main__":
    main()
