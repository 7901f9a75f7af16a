"""Prints the table of docs/performance.md."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from .fleet import fleet
from .harness import Runner
from .history import history
from .workloads import large, packages, python, rust, small, throughput, vitest

WORKLOADS = {work.__name__: work for work in (python, small, rust, vitest, large, packages, throughput, history, fleet)}

parser = argparse.ArgumentParser("scripts/benchmark", description="Compares the gate's cost with the checks by hand.")
parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; all by default")
chosen = parser.parse_args().workloads or list(WORKLOADS)
for name in chosen:
    if name not in WORKLOADS:
        parser.error(f"there is no workload `{name}`. Choose from {', '.join(WORKLOADS)}")

# Either would keep the commands by hand from running warm.
for variable in ("PYTHONDONTWRITEBYTECODE", "CARGO_INCREMENTAL"):
    os.environ.pop(variable, None)
print("| Work | Gate | Compared with | Ratio | Target |\n|---|--:|--:|--:|---|", flush=True)
for name in chosen:
    with tempfile.TemporaryDirectory(prefix="gate-benchmark-") as folder:
        runner = Runner(Path(folder, "home"))
        with runner:
            for row in WORKLOADS[name](runner, Path(folder, "work")):
                print(row, flush=True)
