"""Rectangles as rows of `(centre x, centre y, width, height, radians)`: find them and turn them."""

from __future__ import annotations

import math

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    Array,
    Floats,
    Ints,
    despite_underflow,
    ignoring_underflow,
    owners_of,
    run_starts,
)
from geomkit._core.shapes import TIE
from geomkit._masks import runs


def around_quads(corners: Array) -> Floats:
    """Return the `(N, 5)` smallest rectangles around `(N, 4, 2)` corners."""
    return _with_angles(_core.enclose_quads(corners))


def around_points(points: Array, offsets: Ints) -> Floats:
    """Return the `(N, 5)` smallest rectangles around N ranges of points; zeros if one is empty."""
    return _with_angles(_core.enclose_points(points, offsets))


def _with_angles(enclosures: Floats) -> Floats:
    boxes = enclosures[:, :5].copy()
    boxes[:, 4] = despite_underflow(np.arctan2, enclosures[:, 5], enclosures[:, 4])
    return boxes


def facing(boxes: Floats, radians: Floats | float) -> Floats:
    """Give each rectangle, in place, its width along its side nearest to `radians`."""
    quarters = despite_underflow(np.divide, boxes[:, 4] - radians, math.pi / 2)
    turn_back(boxes, np.floor(quarters + (0.5 + TIE)), math.pi / 2)
    return boxes


def turn_back(boxes: Floats, turns: Floats, quarter: float) -> None:
    """Take whole quarter turns off the angles, in place, and keep each rectangle's region."""
    width, height, angle = boxes[:, 2], boxes[:, 3], boxes[:, 4]
    odd = np.fmod(turns, 2.0).nonzero()[0]
    width[odd], height[odd] = height[odd], width[odd]
    angle -= turns * quarter


@ignoring_underflow
def first_edge_angles(corners: Array) -> Floats:
    """Return the direction from the first corner of each quad to its second, in radians."""
    dx, dy = np.subtract(corners[:, 1], corners[:, 0], dtype=np.float64).T
    return np.asarray(np.arctan2(dy, dx))


def corners_of(boxes: Floats) -> Floats:
    """Return `(N, 4, 2)` corners, clockwise on screen from the one that is top left at angle 0."""
    angle = boxes[:, 4]
    return _core.corners(boxes, despite_underflow(np.cos, angle), despite_underflow(np.sin, angle))


def extremes(masks: runs.Runs) -> tuple[Ints, Ints]:
    """Return the four outermost corners of each column, and where each mask's begin."""
    x, top, bottom, offsets = runs.cut(masks.spans, masks.offsets, masks.height)
    columns = run_starts(owners_of(np.diff(offsets)) * masks.width + x)
    x, top, bottom = x.take(columns), top.take(columns), np.maximum.reduceat(bottom, columns)
    points = np.array([x, top, x, bottom, x + 1, top, x + 1, bottom]).T.reshape(-1, 2)
    return points, 4 * columns.searchsorted(offsets)
