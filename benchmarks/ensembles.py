"""Fusion of two sources against supervision, and merging tiles against NMS of the same rows.

Run as `python -m benchmarks.ensembles`, it prints the accuracy table of the manual.
"""

import warnings
from functools import partial

import supervision as sv

import geomkit as gk
from benchmarks.harness import OURS, add, each
from tests import scenes, tiled

NMS, TENTH = "NMS of the same rows", "10 times a tenth of the rows"
TILE, OVERLAP, ROWS_A_TILE = 1024, 200, 100


def of_kind(library, boxes, rotated, seed=0):
    found = scenes.detections(library, boxes, seed=seed)
    found.data = found.data if rotated else {}
    return found


def fuse(library, count, rotated, scene=scenes.clusters):
    boxes = scene(count)
    sources = [of_kind(library, boxes[source::2], rotated, source) for source in (0, 1)]
    return partial(library.Detections.fuse, *sources)


def fusion(rotated, count, scene=scenes.clusters):
    warnings.filterwarnings("ignore", message="(?s).*deprecated")
    calls = each(lambda library: fuse(library, count, rotated, scene), released=False)
    return calls | {"supervision": fuse(sv, count, rotated, scene)}


def vote(count):
    boxes = scenes.pile(count)
    boxes[:, :2] += 64 - boxes[:, :2].mean(axis=0)
    fields = scenes.envelopes(boxes), scenes.masks(boxes, 128), scenes.scores(count)
    return {
        name: partial(library.Detections(*fields).with_fusion, class_agnostic=True)
        for name, library in ((OURS, gk), ("supervision", sv))
    }


def fusion_growth(rotated, count):
    tenth = fuse(gk, max(count // 10, 10), rotated)
    return {OURS: fuse(gk, count, rotated), TENTH: lambda: [tenth() for _ in range(10)]}


def tiles(rotated, count):
    """Each tile has a noisy box on every object whose centre it holds."""
    across = max(round((count / ROWS_A_TILE) ** 0.5), 2)
    side = OVERLAP + across * (TILE - OVERLAP)
    windows = gk.tile_windows((side, side), (TILE, TILE), (OVERLAP, OVERLAP))
    objects = scenes.scatter(int(count * (side / (across * TILE)) ** 2), side=side)
    objects, found = objects[objects[:, 1].argsort()], []
    heights = objects[:, 1].copy()
    for seed, (x1, y1, x2, y2) in enumerate(windows.tolist()):
        band = objects[slice(*heights.searchsorted([y1, y2]))]
        seen = band[(x1 <= band[:, 0]) & (band[:, 0] < x2)] - [x1, y1, 0, 0, 0]
        found.append(of_kind(gk, scenes.jitter(seen, seed), rotated, seed))
    return {
        OURS: partial(gk.merge_tiles, found, windows),
        NMS: tiled.pooled(found, windows).with_nms,
    }


for rotated, kind, target in ((False, "boxes", 10), (True, "rotated boxes", 100)):
    title = f"Fusion of {kind} from two sources, Clusters"
    add(f"{title} 10", partial(fusion, rotated), (10,), {"supervision": 1})
    add(f"{title} 2,000", partial(fusion, rotated), (2000,), {"supervision": target})
    add(f"{title} 1,000,000", partial(fusion_growth, rotated), (10**6,), {TENTH: 1 / 2})
    heap = partial(fusion, rotated, scene=scenes.pile)
    add(f"Fusion of {kind} from two sources, Pile 300", heap, (300,), {"supervision": 1})
    title = f"merge_tiles, 1,000,000 {kind} in 10,000 tiles"
    add(title, partial(tiles, rotated), (10**6,), {NMS: 1 / 10})
add("Fusion of masks, Pile 300", vote, (300,), {"supervision": None})


def accuracy():
    windows = gk.tile_windows((6000, 6000), (TILE, TILE), (OVERLAP, OVERLAP))
    print("| Length of the 400 objects | NMS | NMM by IoS | `merge_tiles` |\n" + "| --- " * 4 + "|")
    for longest in (60, 700):
        truth = tiled.objects(400, 6000, 30, longest)
        found = [tiled.detect(truth, window, 0) for window in windows]
        pooled = tiled.pooled(found, windows)
        ways = pooled.with_nms(), pooled.with_nmm(0.5, False, "IOS"), gk.merge_tiles(found, windows)
        cells = (f"{tiled.average_precision(way, truth):.3f} ({len(way)} rows)" for way in ways)
        print(f"| 30 to {longest} px | {' | '.join(cells)} |")


if __name__ == "__main__":
    accuracy()
