"""Choose the vertices of a simpler outline, by the Ramer-Douglas-Peucker method."""

from __future__ import annotations

from functools import cache

import numpy as np

from geomkit._ranges import expand, first_positions
from geomkit._types import Array, Floats, Ints

# A step that is too coarse for an outline is replaced by this share of the outline's size.
_FINE_STEP = 2.0**-14
# Below this share of the outline's size, float32 cannot tell one step from the next.
_FINEST_STEP = 2.0**-40
# OpenCV sees pixel coordinates as they are. Others are moved and scaled to suit float32.
_PIXEL_RANGE = (2.0**-20, 2.0**17)
# The count does not always fall as the tolerance grows, so a search can pass the first step that
# fits. It checks this many tolerances further back, over this share of the one that it found.
_LOOK_BACK, _LOOK_BACK_SHARE = 8, 0.25


def by_steps(points: Array, budget: int, step: float) -> Ints:
    """Return the rows kept at the first multiple of `step` that fits the budget."""
    import cv2

    wide = points.astype(np.float64)
    (left, top), (right, bottom) = wide.min(axis=0).tolist(), wide.max(axis=0).tolist()
    size = max(right - left, bottom - top)
    if size == 0:
        return np.arange(budget)
    scale = 1.0
    if size < _PIXEL_RANGE[0] or max(-left, -top, right, bottom) > min(_PIXEL_RANGE[1], size * 1e5):
        wide, scale = (wide - wide[0]) / size, size
    curve = wide.astype(np.float32)

    @cache
    def outline(epsilon: float) -> Array:
        return cv2.approxPolyDP(curve, min(epsilon, 2 * size) / scale, True) if epsilon else curve

    def first_fit(step: float) -> int:
        too_fine, fits = 0, max(int(size / len(points) / step), 1)
        while len(outline(fits * step)) > budget:
            too_fine, fits = fits, fits * 2
        while fits - too_fine > 1:
            middle = (too_fine + fits) // 2
            if len(outline(middle * step)) > budget:
                too_fine = middle
            else:
                fits = middle
        return fits

    step = max(step, size * _FINEST_STEP)
    steps = first_fit(step)
    collapsed = len(outline(steps * step)) < 3
    is_normalised = size <= 1 and points.dtype.kind == "f"
    if (collapsed and steps == 1) or (is_normalised and (collapsed or steps == 1)):
        step = min(step, size * _FINE_STEP)
        steps = first_fit(step)
        if len(outline(steps * step)) < 3:
            return most_significant(points, budget)
    elif collapsed:
        steps -= 1
    return _rows_of(outline(steps * step), curve)


def _rows_of(kept: Array, curve: Array) -> Ints:
    """Return where in `curve` the points `kept` are, following it where points repeat."""
    everything = np.ascontiguousarray(curve).view(np.uint64).ravel().tolist() * 2
    rows, row = [], -1
    for point in kept.reshape(-1, 2).view(np.uint64).ravel().tolist():
        row = everything.index(point, row + 1) % len(curve)
        rows.append(row)
    return np.array(rows)


def most_significant(points: Array, budget: int) -> Ints:
    """Return the rising rows of the `budget` vertices that the method would give up last.

    All spans are split at once, level by level. A vertex is as significant as its distance from
    the chord that it splits, but never more than the vertices that made that chord.
    """
    count = len(points)
    ring = points[:, 0].astype(np.float64) + 1j * points[:, 1].astype(np.float64)
    ring -= ring[0]
    ring /= np.abs(ring).max() or 1.0
    first = int(np.abs(ring - ring.mean()).argmax())  # a true extreme, wherever the list starts
    ring = np.concatenate([ring[first:], ring[: first + 1]])

    significance, depth = np.zeros(count), np.full(count, count)
    significance[0], depth[0] = np.inf, 0
    start, stop, ceiling = np.array([0]), np.array([count]), np.array([np.inf])
    ranked = np.array([np.inf])  # the `budget` highest significances so far
    level = 0
    while len(start):
        level += 1
        split, distance = _farthest(ring, start, stop)
        significance[split], depth[split] = np.minimum(distance, ceiling), level
        ranked = np.sort(np.concatenate([ranked, significance[split]]))[-budget:]
        start, stop = np.concatenate([start, split]), np.concatenate([split, stop])
        ceiling = np.tile(significance[split], 2)
        live = (stop - start > 1) & (ceiling > (ranked[0] if len(ranked) == budget else -1.0))
        start, stop, ceiling = start[live], stop[live], ceiling[live]
    return np.sort((np.lexsort((depth, -significance))[:budget] + first) % count)


def _farthest(ring: Array, start: Ints, stop: Ints) -> tuple[Ints, Floats]:
    """Return the inner vertex of each span that is farthest from its chord, and how far."""
    inner = stop - start - 1
    rows, spans = expand(start + 1, inner), first_positions(inner)
    chord = (ring[stop] - ring[start]).repeat(inner)
    offset = ring[rows] - ring[start].repeat(inner)
    along = (offset * chord.conj()).real / (chord.real**2 + chord.imag**2 + 1e-300)
    distance = np.abs(offset - chord * along.clip(0, 1))
    distance[distance < 1e-14] = 0.0  # on the chord, but for rounding
    largest = np.maximum.reduceat(distance, spans)
    # Among equals take the middle one, so that a straight or zigzag run halves at each level.
    ties = (distance == largest.repeat(inner)).nonzero()[0]
    middle = (ties.searchsorted(spans) + ties.searchsorted(spans + inner) - 1) // 2
    return rows[ties[middle]], largest
