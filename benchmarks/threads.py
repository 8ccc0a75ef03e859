"""Oriented overlap with the gate's batches measured on two threads, to see whether that pays."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from geomkit import OverlapMetric
from geomkit._overlap import measure
from geomkit._pairs import Gate, collect
from geomkit._shapes import Quads


def _measured(corners):
    quads = Quads(corners)

    def run(i, j):
        values = measure(quads, i, quads, j, OverlapMetric.IOU)
        kept = (values > 0).nonzero()[0]
        return i.take(kept), j.take(kept), values.take(kept)

    with ThreadPoolExecutor(2) as pool:
        pending = deque()
        for batch in Gate(quads.envelopes()):
            pending.append(pool.submit(run, *batch))
            if len(pending) > 3:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def matrix(corners):
    result = np.eye(len(corners))
    for i, j, values in _measured(corners):
        result[i, j] = result[j, i] = values
    return result


def pairs(corners):
    i, j, values = collect(_measured(corners), [np.int64, np.int64, np.float64])
    order = (i * len(corners) + j).argsort()
    return i.take(order), j.take(order), values.take(order)
