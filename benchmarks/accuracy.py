"""`python -m benchmarks.accuracy [PAIRS]` prints each engine's error against exact arithmetic."""

import sys

import numpy as np

import geomkit as gk
from tests.families import FAMILIES
from tests.oracles import quad_overlap

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Family | geomkit: worst error | opencv: worst error | opencv: off by over 0.001 |")
    print("| --- | --- | --- | --- |")
    for name, family in FAMILIES.items():
        a, b = family(count)
        exact = np.array([quad_overlap(p, q) for p, q in zip(a, b, strict=True)])
        ours, opencv = (
            np.abs(gk.oriented_box_iou_batch(a, b, engine=engine).diagonal() - exact)
            for engine in ("auto", "opencv")
        )
        print(f"| {name} | {ours.max():.0e} | {opencv.max():.1g} | {(opencv > 0.001).sum()} |")
