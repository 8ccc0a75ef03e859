"""Jobs that are easy to make quadratic: ten times the input should take ten times as long."""

from functools import partial

import numpy as np

import geomkit as gk
from benchmarks.harness import OURS, add
from tests import scenes
from tests.cliffs import CLIFFS

# Sorting, and input that outgrows the cache, each add a little.
ABOUT_TENFOLD = {"a tenth": 1 / 15}


def tenfold(make, size):
    return {OURS: make(gk, size), "a tenth": make(gk, max(size // 10, 10))}


def strided_rows(library, count):
    predictions = np.column_stack([scenes.envelopes(scenes.scatter(count)), scenes.scores(count)])
    found = library.Detections(predictions[:, :4], confidence=predictions[:, 4])
    return lambda: [found[row] for row in range(count)]


def shared_metadata(library, count):
    metadata = {"names": {number: f"class {number}" for number in range(1000)}}
    parts = [library.Detections(np.ones((3, 4)), metadata=metadata) for _ in range(count)]
    return partial(library.Detections.merge, parts)


def shards(library, count):
    found = scenes.detections(library, scenes.scatter(3))
    shard = library.metrics.Recall().update(found, found)

    def merge():
        metric = library.metrics.Recall()
        for _ in range(count):
            metric.merge(shard)

    return merge


def predicted_classes(library, count):
    found = scenes.detections(library, scenes.scatter(count), np.arange(count))
    return lambda: library.metrics.MeanAveragePrecision().update(found, found[:1]).compute()


def few_against_many(library, count):
    few, many = (scenes.envelopes(scenes.pile(size)) for size in (8, count))
    return partial(library.box_iou_pairs, few, many, min_overlap=0.9)


for title, (make, size) in {
    **CLIFFS,
    "Index each of the rows of a strided array": (strided_rows, 30_000),
    "Merge parts that share their metadata": (shared_metadata, 2000),
    "Merge the shards of a metric": (shards, 40_000),
    "mAP with as many classes as predictions": (predicted_classes, 100_000),
    "Eight boxes against many": (few_against_many, 500_000),
}.items():
    add(f"Growth: {title}, {size:,}", partial(tenfold, make), (size,), ABOUT_TENFOLD)
