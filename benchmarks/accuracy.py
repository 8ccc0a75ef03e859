"""`python -m benchmarks.accuracy [PAIRS]` prints the manual's two tables of accuracy."""

import sys

import numpy as np

import geomkit as gk
from tests.support import tile_detector
from tests.support.hard_quads import FAMILIES
from tests.support.oracles import quad_overlap


def print_errors(count):
    """Each engine's error against exact arithmetic."""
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


def print_tile_merging():
    """The AP that each way of merging tiles leaves."""
    windows = gk.tile_windows((6000, 6000), (1024, 1024), (200, 200))
    print("| Length of the 400 objects | NMS | NMM by IoS | `merge_tiles` |")
    print("| --- | --- | --- | --- |")
    for longest in (60, 700):
        truth = tile_detector.objects(400, 6000, 30, longest)
        found = [tile_detector.detect(truth, window, 0) for window in windows]
        pooled = tile_detector.pooled(found, windows)
        ways = pooled.with_nms(), pooled.with_nmm(0.5, False, "IOS"), gk.merge_tiles(found, windows)
        scores = [(tile_detector.average_precision(way, truth), len(way)) for way in ways]
        cells = (f"{score:.3f} ({rows} rows)" for score, rows in scores)
        print(f"| 30 to {longest} px | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_errors(int(sys.argv[1]) if sys.argv[1:] else 1000)
    print()
    print_tile_merging()
