"""Facts about closed rings of points: area, bounds, and which ring lies inside which."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._arrays import (
    BATCH_SIZE,
    Array,
    Bools,
    Floats,
    Ints,
    batches,
    expand,
    first_positions,
    ignoring_underflow,
    lengths_of,
    offsets_of,
    run_starts,
)

# A point counts as on an edge within this share of the ring's size.
_ON_EDGE = 1e-9
# Halving the probes costs about as much as this many comparisons for each probe and edge.
_PAIRS_AN_ITEM = 4


@ignoring_underflow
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


def envelopes(points: Floats, starts: Ints) -> Floats:
    """Return the `(N, 4)` xyxy bounds of N ranges of points; zeros for an empty one."""
    xyxy = np.zeros((len(starts) - 1, 4))
    filled = (starts[:-1] < starts[1:]).nonzero()[0]
    for axis, values in enumerate(points.T if len(filled) else ()):
        xyxy[filled, axis] = np.minimum.reduceat(values, starts[filled])
        xyxy[filled, axis + 2] = np.maximum.reduceat(values, starts[filled])
    return xyxy


def following(ring_starts: Ints) -> Ints:
    """Return the row of the next point round its ring, for each point."""
    rows = np.arange(1, ring_starts[-1] + 1)
    filled = ring_starts[:-1] < ring_starts[1:]
    rows[ring_starts[1:][filled] - 1] = ring_starts[:-1][filled]
    return rows


def to_reverse(rings: list[Floats]) -> Ints:
    """Return which rings to reverse, so that parts wind alike and their holes the other way."""
    points, lengths = np.concatenate(rings), lengths_of(rings)
    areas, starts = signed_areas(points, lengths), offsets_of(lengths)
    size, after = np.abs(areas), points[following(starts)]
    # Grown by the least step, so that touching counts.
    xyxy = np.nextafter(envelopes(points, starts), [-np.inf, -np.inf, np.inf, np.inf])
    low, high = xyxy[:, :2], xyxy[:, 2:]
    margins = _ON_EDGE * (high - low).max(axis=1)
    is_hole = np.zeros(len(rings), dtype=bool)
    for i, j in _core.meeting(xyxy):
        outer, inner = np.where(size[i] >= size[j], [i, j], [j, i])
        slack = margins[outer, None]
        fits = ((low[outer] - slack <= low[inner]) & (high[inner] <= high[outer] + slack)).all(1)
        order = fits.nonzero()[0][outer[fits].argsort()]
        firsts = run_starts(outer[order])
        # Each ring is read once for all that it may hold: every vertex and midpoint must be in it.
        for around, held in zip(
            outer[order[firsts]], np.split(inner[order], firsts)[1:], strict=True
        ):
            own, rows = slice(*starts[around : around + 2]), expand(starts[held], lengths[held])
            origin = rings[around][0]
            edges = np.vstack([(points[own] - origin).T, (after[own] - origin).T])
            vertices = points[rows] - origin
            probes = np.concatenate([vertices, (vertices + (after[rows] - origin)) / 2])
            covered = _covers(edges, probes, margins[around]).reshape(2, -1).all(axis=0)
            is_hole[held] ^= np.logical_and.reduceat(covered, first_positions(lengths[held]))
    winding = np.sign(areas) * np.where(is_hole, -1, 1)
    first = winding[np.argmax((winding != 0) & ~is_hole)]
    return np.flatnonzero(winding * first < 0)


def _covers(edges: Floats, probes: Floats, margin: float) -> Bools:
    """Return which probes are in a ring, given as rows of x0, y0, x1 and y1, or on its edge.

    A ray goes to the right from each. Where rays meet many edges, the probes are halved by x:
    edges to the right of a whole half are then counted without a look at each probe.
    """
    crossings, on_edge = np.zeros(len(probes), dtype=np.int64), np.zeros(len(probes), dtype=bool)
    pending = [(probes[:, 1].argsort(), edges)]
    while pending:
        rows, edges = pending.pop()
        x, y = probes[rows].T
        # Each edge meets only the probes at its own height.
        first = y.searchsorted(np.minimum(edges[1], edges[3]) - margin)
        count = y.searchsorted(np.maximum(edges[1], edges[3]) + margin, side="right") - first
        if count.sum() > BATCH_SIZE + _PAIRS_AN_ITEM * (len(rows) + len(count)):
            is_left = np.zeros(len(rows), dtype=bool)
            is_left[x.argpartition(len(rows) // 2)[: len(rows) // 2]] = True
            edges = edges[:, count > 0]
            for half in (is_left, ~is_left):
                is_past = np.minimum(edges[0], edges[2]) > x[half].max() + margin
                is_before = np.maximum(edges[0], edges[2]) < x[half].min() - margin
                # An edge spans a probe's height if just one of its ends is not below it.
                crossings[rows[half]] += np.sort(edges[1::2, is_past], None).searchsorted(
                    y[half], "right"
                )
                pending.append((rows[half], edges[:, ~is_past & ~is_before]))
            continue
        for part in batches(count):
            probe = expand(first[part], count[part])
            x0, y0, x1, y1 = edges[:, part].repeat(count[part], axis=1)
            ax, ay, bx, by = x0 - x[probe], y0 - y[probe], x1 - x[probe], y1 - y[probe]
            side = ax * by - ay * bx
            np.add.at(crossings, rows[probe[((ay > 0) != (by > 0)) & ((side > 0) == (by > ay))]], 1)
            beside = (np.minimum(ax, bx) <= margin) & (np.maximum(ax, bx) >= -margin)
            touches = beside & (np.abs(side) <= margin * np.hypot(bx - ax, by - ay))
            on_edge[rows[probe[touches]]] = True
    covered: Bools = on_edge | (crossings % 2 == 1)
    return covered
