"""Time geomkit beside its peers, and print each ratio with its target. Nothing fails for speed."""

import argparse
import os
import re
import sys
import warnings
from importlib import import_module
from pathlib import Path

import cv2
import pytest

import geomkit as gk
from benchmarks import harness, memory, report

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("-k", default="", metavar="REGEX", help="run only the titles that match")
parser.add_argument("--quick", action="store_true", help="run each once, on a small input")
parser.add_argument("--chart", metavar="PNG", help="also save a chart of the main ratios")
options = parser.parse_args()

for subject in sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py")):
    import_module(f"benchmarks.{subject}")
os.environ["RAYON_NUM_THREADS"] = "1"  # hotcoco's
gk.set_num_threads(1)
cv2.setNumThreads(1)
warnings.simplefilter("ignore")  # of caps, and of what supervision deprecates

print(f"Backend: {gk.backend()}{'; at this size the figures mean nothing' * options.quick}\n")
print(report.SPEED_HEADING)
measured = {}
for workload in harness.WORKLOADS:
    if re.search(options.k, workload.title):
        try:
            measured[workload.title], fastest = harness.measure(workload, options.quick)
        except pytest.skip.Exception as reason:
            print(f"| {workload.title} | skipped: {reason} |")
        else:
            print(
                *report.speed_rows(workload, measured[workload.title], fastest),
                sep="\n",
                flush=True,
            )

titles = [title for title in memory.JOBS if re.search(options.k, f"Memory: {title}")]
if titles and sys.platform == "linux":
    print(f"\n{report.MEMORY_HEADING}")
    for title in titles:
        print(report.memory_row(title, *memory.measure(title, options.quick)), flush=True)
if options.chart:
    report.save_chart(measured, options.chart)
