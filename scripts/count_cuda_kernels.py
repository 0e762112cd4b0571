#!/usr/bin/env python3
"""Counts the registers of compiled CUDA kernels, and the instructions in their main loops.

It needs NVIDIA's cuobjdump and nvdisasm on PATH, and no GPU. These are counts, not speeds.
"""

import argparse
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LAYOUT_HEADER = Path(__file__).resolve().parents[1] / "src/compute/kernels/cuda/weight_layout.h"
PRODUCTS = ("IMMA", "HMMA", "IDP")
REGISTERS_OF_SM = 65536


@dataclass
class Instruction:
    address: int
    opcode: str
    operands: str


def output_of(*words: str, text: str | None = None) -> str:
    return subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout


def enumerators(enum: str) -> list[str]:
    body = LAYOUT_HEADER.read_text().split(f"enum class {enum} {{")[1].split("};")[0]
    return re.findall(r"^\s*k(\w+),", body, re.MULTILINE)


def short_name(symbol: str) -> str:
    name = output_of("c++filt", symbol).replace("dyno::cuda::", "")
    name = re.sub(r", AttentionShape<.*?> ", "", name.split("entry_point<")[1].split(">(")[0])
    for enum in ("Codes", "Scales"):
        for number, word in enumerate(enumerators(enum)):
            name = name.replace(f"({enum}){number},", f"{word},")
            name = name.replace(f"({enum}){number}>", f"{word}>")
    return name.strip()


def loops_of(code: list[Instruction]) -> Iterator[Counter[str]]:
    """Yields the opcodes between each backward branch and its target."""
    for branch in code:
        target = re.search(r"0x([0-9a-f]+)\s*$", branch.operands)
        if branch.opcode == "BRA" and target and int(target[1], 16) < branch.address:
            body = range(int(target[1], 16), branch.address + 1)
            yield Counter(line.opcode for line in code if line.address in body)


def describe_main_loop(listing: str) -> str:
    """Describes the shortest of the loops that have the most products."""
    pattern = r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\w+\s+)?(\w+)\S*\s*(.*?);"
    code = [Instruction(int(at, 16), *rest) for at, *rest in re.findall(pattern, listing)]
    loop = max(
        loops_of(code),
        key=lambda own: (sum(own[name] for name in PRODUCTS), -own.total()),
        default=Counter(),
    )
    if not any(loop[name] for name in PRODUCTS):
        return ""
    common = ", ".join(f"{count} {name}" for name, count in loop.most_common(7))
    return f"loop of {loop.total()}: {common}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="build/cuda_kernels.o, or a cubin")
    parser.add_argument("--architecture", required=True, help="such as sm_89")
    parser.add_argument("--match", default="", help="a regular expression for the kernels' names")
    flags = parser.parse_args()
    dump = ("cuobjdump", "--gpu-architecture", flags.architecture, flags.file)
    usage = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", output_of(*dump, "-res-usage"))
    if not usage:
        parser.error(f"{flags.file} has no kernels for {flags.architecture}")
    listings = dict(
        part.split("\n", 1) for part in output_of(*dump, "-sass").split("Function : ")[1:]
    )
    for name, symbol, registers, stack in sorted((short_name(row[0]), *row) for row in usage):
        if re.search(flags.match, name):
            # A warp's registers are given out in eights for each lane.
            warps = REGISTERS_OF_SM // 4 // (32 * -(-int(registers) // 8) * 8) * 4
            print(f"{name}: {registers} registers (room for {warps} warps), stack {stack}")
            if loop := describe_main_loop(listings[symbol]):
                print(f"    {loop}")


if __name__ == "__main__":
    main()
