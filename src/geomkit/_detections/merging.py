"""Turn each group of rows into one shape, or one score."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Array, Bools, at_least_float32, take_rows
from geomkit._core import Groups
from geomkit._polygons.rectangles import around_points, corners_of, facing, first_edge_angles


def mean_score(scores: Array, xyxy: Array, groups: Groups) -> Array:
    """Return each group's score, weighted by box area; the leader's if there is no area."""
    members, starts = groups
    weights = _core.prepare(_core.Kind.BOXES, xyxy).area[members]
    weights[starts[np.add.reduceat(weights, starts) == 0]] = 1
    weights /= np.add.reduceat(weights, starts).repeat(groups.sizes)
    mean = np.add.reduceat(weights * scores[members], starts)
    return _checks.narrowed(mean, np.dtype(np.float32), "confidence")


def envelopes(xyxy: Array, groups: Groups) -> Array:
    """Return the box around each group."""
    return groups.envelopes(xyxy).astype(at_least_float32(xyxy.dtype), copy=False)


def overwrite(stored: Any, merged: Bools, values: Array) -> Any:
    """Put `values` in the merged rows, in a dtype that also holds the rows that stay."""
    column = _checks.array(stored, "detections")
    values = values.reshape(len(values), *column.shape[1:])
    if not merged.all():
        column = column.astype(np.result_type(column, values), copy=False)
        column[merged] = values
        values = column
    return list(values) if isinstance(stored, list) else values


def rectangles(corners: Array, groups: Groups) -> Array:
    """Return the smallest rectangle around each group that is aligned with its leader."""
    dtype = at_least_float32(corners.dtype)
    corners, starts, sizes = take_rows(corners, groups.members), groups.starts, groups.sizes
    leaders = _core.prepare(_core.Kind.QUADS, corners.take(starts, axis=0)).values
    origin, edge = leaders[:, 0], leaders[:, 1] - leaders[:, 0]
    edge[~edge.any(axis=1)] = 1, 0
    cos, sin = edge.T / np.hypot(*edge.T)

    # Relative to the leader, so that map coordinates keep their digits.
    x, y = np.subtract(corners.T, origin.T.repeat(sizes, axis=1)[:, None], order="C")
    along, across = cos.repeat(sizes), sin.repeat(sizes)
    u, v = x * along + y * across, y * along - x * across
    u0, v0 = (np.minimum.reduceat(side.min(axis=0), starts) for side in (u, v))
    u1, v1 = (np.maximum.reduceat(side.max(axis=0), starts) for side in (u, v))
    u, v = np.array([u0, u1, u1, u0]), np.array([v0, v0, v1, v1])
    turned_back = np.array([u * cos - v * sin, u * sin + v * cos]).T
    rectangles = np.add(turned_back, origin[:, None], order="C")
    return _checks.narrowed(rectangles, dtype, "detections.data['xyxyxyxy']")


def smallest_rectangles(corners: Array, groups: Groups) -> Array:
    """Return the smallest rectangle around each group. Its first edge is nearest the leader's."""
    members = take_rows(corners, groups.members)
    boxes = around_points(members.reshape(-1, 2), 4 * groups.offsets)
    boxes = facing(boxes, first_edge_angles(members.take(groups.starts, axis=0)))
    dtype = at_least_float32(corners.dtype)
    return _checks.narrowed(corners_of(boxes), dtype, "detections.data['xyxyxyxy']")
