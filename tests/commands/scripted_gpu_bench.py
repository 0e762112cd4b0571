"""Stands in for a GPU build of llama-bench, which the variables below describe.

FORK is "new", "old" (no -fitt) or "ik". CARD_MIB is the memory that it lists. With OVERFLOWS set,
the model loads only if it is fitted or placed. With APP set, it is `llama`, and needs `bench`.
"""

import json
import os
import sys

words = sys.argv[1:]
if os.environ.get("APP") and words.pop(0) != "bench":
    sys.exit("error: unknown command")
fork = os.environ.get("FORK", "new")
known = ["-m", "-p", "-n", "-r", "-o", "-t", "-ngl", "-nkvo", "-sm", "-ot"]
known += ["--n-cpu-moe", "--fit", "-gp"] * (fork == "ik")
known += ["-ncmoe", "-dev", "-d", "--list-devices"] * (fork != "ik")
known += ["-fitt"] * (fork == "new")
if "--help" in words:
    print("".join(f"  {flag} <value>\n" for flag in known))
    sys.exit()
if "--list-devices" in words:
    print("  CUDA0: Card ({0} MiB, {0} MiB free)".format(os.environ.get("CARD_MIB", 8000)))
    sys.exit()

flags = dict(zip(words[::2], words[1::2], strict=True))
if unknown := set(flags) - set(known):
    sys.exit(f"error: invalid parameter for argument: {unknown}")
print("  Device 0: Card, compute capability 8.6, VMM: yes", file=sys.stderr)
if os.environ.get("OVERFLOWS") and not {"-fitt", "--fit"} & set(flags) and flags.get("-ngl") != "1":
    sys.exit("main: error: failed to load model")

row = {"cpu_info": "Chip", "gpu_info": "Card", "n_threads": int(flags.get("-t", 1))}
row |= {"n_gpu_layers": int(flags.get("-ngl", 99)), "no_kv_offload": flags.get("-nkvo") == "1"}
if fork == "ik":
    moved = "exps=CPU" if "--n-cpu-moe" in flags else flags.get("-ot", "")
    row |= {"cuda": True, "override_tensor": moved}
else:
    row |= {"backends": "CUDA", "devices": flags.get("-dev", "auto")}
    row |= {"fit_target": int(flags.get("-fitt", 0))}
for flag, column in (("-p", "n_prompt"), ("-n", "n_gen")):
    if size := int(flags[flag]):
        print(json.dumps(row | {column: size, "n_depth": int(flags.get("-d", 0)), "avg_ts": 50}))
if "-gp" in flags:
    prompt, size = map(int, flags["-gp"].split(","))
    test = {"n_prompt": prompt, "n_gen": size, "test": f"tg{size}@pp{prompt}"}
    print(json.dumps(row | test | {"avg_ts": 40}))
