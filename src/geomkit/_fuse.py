"""Turn each group of non-maximum merging into one row."""

from __future__ import annotations

import numpy as np

from geomkit import _checks, _fields, _reading
from geomkit._groups import Groups
from geomkit._ranges import first_positions, run_lengths
from geomkit._shapes import Boxes, Quads
from geomkit._types import Array, Bools, Ints
from geomkit.config import ORIENTED_BOX_COORDINATES
from geomkit.options import MetricTarget


def fused_fields(detections: _reading.DetectionsLike, groups: Groups) -> _fields.Fields:
    """Return the fields of one row for each group. A group of one keeps its row unchanged."""
    sizes = run_lengths(groups.starts, len(groups.members))
    fields = _fields.select(detections, groups.members.take(groups.starts))
    merged = sizes > 1
    if not merged.any():
        return fields
    members, sizes = groups.members[merged.repeat(sizes)], sizes[merged]
    starts = first_positions(sizes)

    boxes = _reading.geometry(detections, MetricTarget.BOXES, "detections").take(members, axis=0)
    scores = detections.confidence.take(members)
    fields["confidence"] = _overwrite(
        fields["confidence"], merged, _mean(scores, boxes, starts, sizes)
    )

    if detections.mask is not None:
        masks = _reading.geometry(detections, MetricTarget.MASKS, "detections")
        fields["mask"] = fields["mask"].astype(bool, copy=False)
        for row, member in zip(merged.nonzero()[0].repeat(sizes), members, strict=True):
            fields["mask"][row] |= masks[member]

    if ORIENTED_BOX_COORDINATES not in detections.data:
        low, high = np.minimum.reduceat(boxes, starts), np.maximum.reduceat(boxes, starts)
        fields["xyxy"] = _overwrite(fields["xyxy"], merged, np.hstack([low[:, :2], high[:, 2:]]))
        return fields

    corners = _reading.geometry(detections, MetricTarget.ORIENTED_BOUNDING_BOXES, "detections")
    fused = _enclose(corners.take(members, axis=0), starts, sizes)
    fused = fused.astype(corners.dtype if corners.dtype.kind == "f" else np.float64, copy=False)
    envelope = np.hstack([fused.min(axis=1), fused.max(axis=1)])
    fields["xyxy"] = _overwrite(fields["xyxy"], merged, envelope)
    stored = fields["data"][ORIENTED_BOX_COORDINATES]
    result = _overwrite(np.asarray(stored), merged, fused.reshape(-1, *np.shape(stored[0])))
    fields["data"][ORIENTED_BOX_COORDINATES] = list(result) if isinstance(stored, list) else result
    return fields


def _overwrite(column: Array, merged: Bools, values: Array) -> Array:
    """Put `values` in the merged rows, in a dtype that also holds the rows that stay."""
    if merged.all():
        return values
    column = column.astype(np.result_type(column, values), copy=False)
    column[merged] = values
    return column


def _mean(scores: Array, boxes: Array, starts: Ints, sizes: Ints) -> Array:
    """Return each group's score, weighted by box area; the leader's if there is no area."""
    weights = Boxes(boxes).area
    weights[starts[np.add.reduceat(weights, starts) == 0]] = 1
    weights /= np.add.reduceat(weights, starts).repeat(sizes)
    mean = np.add.reduceat(weights * scores, starts)
    return _checks.narrowed(mean, np.dtype(np.float32), "confidence")


def _enclose(corners: Array, starts: Ints, sizes: Ints) -> Array:
    """Return the smallest rectangle around each group that is aligned with its leader."""
    leaders = Quads(corners.take(starts, axis=0)).corners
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
    return np.ascontiguousarray(
        np.array([u * cos - v * sin, u * sin + v * cos]).T + origin[:, None]
    )
