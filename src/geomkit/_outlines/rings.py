"""Facts about closed rings of points: signed area, and which ring lies inside which."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import Array, Floats, Ints, batches, expand, first_positions

# A point counts as on an edge within this share of the ring's size.
_ON_EDGE = 1e-9


def signed_areas(points: Array, lengths: Ints) -> Floats:
    """Return the shoelace area of each ring in `points`; positive is clockwise with y down."""
    areas = np.zeros(len(lengths))
    filled = lengths > 0
    lengths = lengths[filled]
    if len(lengths):
        starts = first_positions(lengths)
        x, y = np.array(points.T, dtype=np.float64, order="C")
        # From each ring's first point: map coordinates keep their digits, and the terms that
        # close a ring or straddle two rings are 0.
        x -= x.take(starts).repeat(lengths)
        y -= y.take(starts).repeat(lengths)
        cross = np.zeros(len(x))
        np.subtract(x[:-1] * y[1:], x[1:] * y[:-1], out=cross[:-1])
        areas[filled] = np.add.reduceat(cross, starts) / 2
    return areas


def envelopes_of(rings: list[Floats]) -> Floats:
    """Return the rings' `(4, N)` bounds, grown by the least step so that touching counts."""
    points, starts = np.concatenate(rings).T, first_positions(np.array([len(r) for r in rings]))
    low, high = np.minimum.reduceat(points, starts, 1), np.maximum.reduceat(points, starts, 1)
    return np.vstack([np.nextafter(low, -np.inf), np.nextafter(high, np.inf)])


def to_reverse(rings: list[Floats]) -> Ints:
    """Return which rings to reverse, so that parts wind alike and their holes the other way."""
    areas = signed_areas(np.concatenate(rings), np.array([len(ring) for ring in rings]))
    size, bounds = np.abs(areas), envelopes_of(rings)
    low, high = bounds[:2], bounds[2:]
    is_hole = np.zeros(len(rings), dtype=bool)
    for i, j in _core.meeting(bounds.T):
        outer, inner = np.where(size[i] >= size[j], [i, j], [j, i])
        slack = _ON_EDGE * (high - low).max(axis=0)[outer]
        fits = (low[:, outer] - slack <= low[:, inner]).all(axis=0)
        fits &= (high[:, inner] <= high[:, outer] + slack).all(axis=0)
        for around, within, margin in zip(outer[fits], inner[fits], slack[fits], strict=True):
            is_hole[within] ^= _encloses(rings[around], rings[within], margin)
    winding = np.sign(areas) * np.where(is_hole, -1, 1)
    first = winding[np.argmax((winding != 0) & ~is_hole)]
    return np.flatnonzero(winding * first < 0)


def _encloses(outer: Floats, inner: Floats, margin: float) -> bool:
    """Return whether every vertex and edge midpoint of `inner` is in `outer` or on its edge."""
    outer, inner = outer - outer[0], inner - outer[0]
    probes = np.concatenate([inner, (inner + np.roll(inner, -1, axis=0)) / 2])
    x, y = probes[probes[:, 1].argsort()].T
    (x0, y0), (x1, y1) = outer.T, np.roll(outer, -1, axis=0).T

    # Each edge meets only the probes at its own height.
    first = y.searchsorted(np.minimum(y0, y1) - margin)
    count = y.searchsorted(np.maximum(y0, y1) + margin, side="right") - first
    crossings, on_edge = np.zeros(len(x), dtype=np.int64), np.zeros(len(x), dtype=bool)
    for part in batches(count):
        probe = expand(first[part], count[part])
        ax, ay, bx, by = (
            end[part].repeat(count[part]) - at[probe]
            for end, at in ((x0, x), (y0, y), (x1, x), (y1, y))
        )
        side = ax * by - ay * bx
        np.add.at(crossings, probe[((ay > 0) != (by > 0)) & ((side > 0) == (by > ay))], 1)
        beside = (np.minimum(ax, bx) <= margin) & (np.maximum(ax, bx) >= -margin)
        on_edge[probe[beside & (np.abs(side) <= margin * np.hypot(bx - ax, by - ay))]] = True
    return bool((on_edge | (crossings % 2 == 1)).all())
