"""Score a data set in shards on Dask, and get exactly the single-process result.

Usage: pip install "dask[distributed]", then python evaluate_with_dask.py
"""

from functools import reduce

import numpy as np
from dask.distributed import Client, LocalCluster

import geomkit as gk
from geomkit.metrics import MeanAveragePrecision


def load(image):
    """Stand in for reading an image's labels and running a detector on it."""
    rng = np.random.default_rng(image)
    boxes, classes = (
        rng.uniform([0, 0, 15, 15, 0], [999, 999, 120, 120, 3], (40, 5)),
        np.arange(40) % 3,
    )
    guesses = boxes + rng.normal(0, [3, 3, 2, 2, 0.05], boxes.shape)
    predictions = gk.Detections.from_oriented_boxes(
        gk.cxcywhr_to_xyxyxyxy(guesses), confidence=rng.random(40).round(2), class_id=classes
    )
    return predictions, gk.Detections.from_oriented_boxes(
        gk.cxcywhr_to_xyxyxyxy(boxes), class_id=classes
    )


def collect(images):
    metric = MeanAveragePrecision("obb")
    for image in images:
        metric.update(*load(image))
    return metric


if __name__ == "__main__":
    shards = [range(start, start + 25) for start in range(0, 100, 25)]
    # For many machines, give `Client` the address of your scheduler instead.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        metrics = client.gather(client.map(collect, shards))

    # Equal scores rank by the order of the images, so merge the shards in order. `merge`
    # changes its receiver, so start from a new metric: then this step is safe to run again.
    result = reduce(MeanAveragePrecision.merge, metrics, MeanAveragePrecision("obb")).compute()
    print(result)
    alone = collect(range(100)).compute()
    print("Equal to one process:", result == alone)
