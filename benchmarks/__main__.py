"""Runs every benchmark, or those named in the arguments, each in a separate process."""

import subprocess
import sys

BENCHMARKS = (
    "commands",
    "replay",
    "history",
    "order",
    "compare",
    "growth",
    "replay_ratios",
    "collection",
    "python_pair",
    "stored_evidence",
    "backfill",
    "scale",
)

for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n\n| What | Measured | Goal |\n|---|---|---|", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
