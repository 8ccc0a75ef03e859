"""Pairs of quads that are hard on a clipper. Each family maps a count to two sets of corners."""

import numpy as np

from tests.support import scenes


def _base(count):
    return scenes.scatter(count, seed=7)


def _uniform(count, low, high):
    return np.random.default_rng(8).uniform(low, high, count)


def _slid(boxes, distance):
    moved = boxes.copy()
    moved[:, 0] += distance * np.cos(boxes[:, 4])
    moved[:, 1] += distance * np.sin(boxes[:, 4])
    return moved


def _general(count, scale=1.0, offset=(0, 0)):
    a = _base(count)
    b = scenes.scatter(count, seed=9, side=20)
    b[:, :2] += a[:, :2] - 10
    return scenes.corners(a) * scale + offset, scenes.corners(b) * scale + offset


def _collinear(count):
    a = _base(count)
    return scenes.corners(a), scenes.corners(_slid(a, a[:, 2] * _uniform(count, 0, 1)))


def _nearly_identical(count):
    a = _base(count)
    return scenes.corners(a), scenes.corners(a + _uniform(a.shape, -1e-7, 1e-7))


def _nested(count):
    a = _base(count)
    cut = a[:, 2] * _uniform(count, 0.1, 0.9)
    b = _slid(a, cut / 2)
    b[:, 2] -= cut
    return scenes.corners(a), scenes.corners(b)


def _thin(count):
    a = _base(count)
    a[:, 3] = a[:, 2] / 10_000
    return scenes.corners(a), scenes.corners(
        a + _uniform(a.shape, -1, 1) * [1e-3, 1e-3, 1, 0, 1e-4]
    )


def _triangles(count):
    a, b = _general(count)
    return a[:, [0, 1, 2, 2]], b[:, [0, 0, 1, 2]]


FAMILIES = {
    "general position, pixels": _general,
    "collinear edges": _collinear,
    "nearly identical (1e-7 apart)": _nearly_identical,
    "nested, sharing edges": _nested,
    "thin (aspect 10,000)": _thin,
    "small, normalised": lambda count: _general(count, 1 / 8192),
    "UTM": lambda count: _general(count, 0.1, (500_000, 4_000_000)),
    "longitude and latitude": lambda count: _general(count, 1e-6, (-122.4, 37.8)),
    "repeated corner": _triangles,
}
