"""Simplify rings: to a stated loss, or to a number of vertices.

The first is the core's work, by the method of Visvalingam and Whyatt (1993). The second is the
Ramer-Douglas-Peucker method (Ramer, 1972; Douglas and Peucker, 1973), as supervision applies it.
"""

from __future__ import annotations

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np

from geomkit import _checks, _clipping, _core, _rings
from geomkit._arrays import Array, Floats, Ints, expand, first_positions, ignoring_underflow
from geomkit._rings import Nested

# This share of the area that may change stays unspent, so that rounding cannot break the bound.
_SPARE = 1e-7
# A step that is too coarse for an outline is replaced by this share of the outline's size.
_FINE_STEP = 2.0**-14
# Below this share of the outline's size, float32 cannot tell one step from the next.
_FINEST_STEP = 2.0**-40
# Normalised coordinates run from 0 or -1 to 1, and labels can stick out of the frame.
_NORMALISED_SIZE = 2.5
# Outlines of another size are scaled to 1 first, because OpenCV works in float32.
_ORDINARY_SIZES = (2.0**-20, 2.0**40)
# The method reads a real outline's vertices some tens of times each. On a long zigzag or spiral it
# peels off one turn at a time. Past this many reads, spans are split near their middle instead.
_FREE_READS, _READS_A_VERTEX = 2**22, 64
# Spans shorter than this are cheap however they split.
_LONG_SPAN = 512


def check_bounds(min_iou: object, tolerance: object) -> tuple[float | None, float]:
    """Return a caller's `min_iou`, and `tolerance` with infinity for None."""
    if min_iou is None and tolerance is None:
        raise ValueError("`min_iou` and `tolerance` are both None. Pass one, such as min_iou=0.95.")
    return (
        None if min_iou is None else _checks.number(min_iou, "min_iou", 0, 1),
        math.inf if tolerance is None else _checks.number(tolerance, "tolerance", 0),
    )


@ignoring_underflow
def simplified(
    nested: Nested,
    min_iou: float | None,
    tolerance: float = math.inf,
    whole_areas: Floats | None = None,
) -> Nested:
    """Return the shapes with fewer of their own vertices. Rings that did not meet still do not.

    The IoU is that of each whole shape. If the shapes were clipped from some with `whole_areas`, it
    is with those, and a shape that is below `min_iou` already loses only needless vertices.
    """
    if min_iou is None:
        budgets = np.full(len(nested.shape_starts) - 1, np.inf)
    else:
        areas = _clipping.prepare_polygons(nested).area
        budgets = np.maximum(
            _budget(areas, min_iou, areas if whole_areas is None else whole_areas), 0
        )
    return _rings.keep_points(nested, _core.simplify(nested, budgets, tolerance, 0))


def _budget(area: Any, min_iou: float, whole_area: Any) -> Any:
    """Return how much area may change sides. At worst all of it is lost, and none gained."""
    return (area - min_iou * whole_area) * (1 - _SPARE)


def to_loss(points: Array, min_iou: float | None, tolerance: float) -> Ints:
    """Return the rising rows to keep of checked `(K, 2)` points; at least 3, if there are."""
    ring, budget = _as_ring(points), math.inf
    if min_iou is not None:
        # The shoelace area is right for a simple ring, and takes linear time even on spikes.
        if _core.are_simple(ring)[0]:
            area = abs(_rings.signed_areas(ring.points, ring.ring_starts[1:]).item())
        else:
            area = _clipping.prepare_polygons(ring).area.item()
        budget = _budget(area, min_iou, area)
    rows = _core.simplify(ring, np.array([budget]), tolerance, 0).nonzero()[0]
    return rows if len(rows) >= 3 else np.arange(min(len(points), 3))


@ignoring_underflow
def to_count(points: Array, budget: int, step: float | None, keep_simple: bool) -> Ints:
    """Return the rows that `approximate_polygon` keeps of more than `budget` checked points."""
    rows = _most_significant(points, budget) if step is None else _by_steps(points, budget, step)
    if keep_simple and not _core.are_simple(_as_ring(points[rows]))[0]:
        ring = _as_ring(points)
        if _core.are_simple(ring)[0]:
            return _core.simplify(ring, np.array([math.inf]), math.inf, budget).nonzero()[0]
    return rows


def _as_ring(points: Array) -> Nested:
    """Return points as one shape. Integers count from the first, as they may be too large."""
    if points.dtype.kind != "f":
        points = points.astype(np.int64) - points[:1].astype(np.int64)
    return _rings.of_rings(points.astype(np.float64, order="C"), np.array([0, len(points)]))


def _by_steps(points: Array, budget: int, step: float) -> Ints:
    """Return the rows kept at the first multiple of `step` that fits the budget."""
    local = points - points.min(axis=0).astype(np.float64)
    size = float(local.max())
    if size == 0:
        return np.arange(budget)
    if not _ORDINARY_SIZES[0] < size < _ORDINARY_SIZES[1]:
        local, step, size = local / size, step / size, 1.0
    curve = local.astype(np.float32, order="C")

    step = min(max(step, size * _FINEST_STEP), 2 * size)
    is_normalised = size <= _NORMALISED_SIZE and points.dtype.kind == "f"
    if _peels(curve, step):
        rows, significance = _ranked(local @ [1, 1j] / size, budget + 1, balanced=True)
        steps = np.ceil(significance * size / step).clip(1)
        kept = np.count_nonzero(steps > steps[budget])
        is_coarse = kept < 3 or (is_normalised and steps[budget] == 1)
        return np.sort(rows[: budget if is_coarse else kept])
    before, fitting = _first_fit(curve, budget, step, size)
    # Pixel outlines keep their step unless even the first is too coarse.
    collapsed, at_once = len(fitting) < 3, before is curve
    if (collapsed and at_once) or (is_normalised and (collapsed or at_once)):
        fitting = _first_fit(curve, budget, min(step, size * _FINE_STEP), size)[1]
        return _rows_of(fitting, curve) if len(fitting) >= 3 else _most_significant(points, budget)
    return _rows_of(before if collapsed else fitting, curve)


def _peels(curve: Array, tolerance: float) -> bool:
    """Return whether OpenCV would read the vertices too often, by a trial on the long spans."""
    allowed = _FREE_READS + _READS_A_VERTEX * len(curve)
    if len(curve) ** 2 // 2 <= allowed:
        return False
    ring = curve.view(np.complex64).ravel().astype(np.complex128)  # unscaled, to keep its ties
    first = int(np.abs(ring - ring[0]).argmax())
    ring = np.concatenate([ring[first:], ring[: first + 1]])
    second = int(np.abs(ring - ring[0]).argmax())
    pending = [ring[: second + 1], ring[second:]]
    while pending and allowed >= 0:
        if len(span := pending.pop()) > _LONG_SPAN:
            allowed -= len(span)
            chord = span[-1] - span[0]
            areas = np.abs(((span[1:-1] - span[0]) * chord.conjugate()).imag)
            split = int(areas.argmax())
            if areas[split] > tolerance * abs(chord):
                pending += [span[: split + 2], span[split + 1 :]]
    return allowed < 0


def _first_fit(curve: Array, budget: int, step: float, size: float) -> tuple[Array, Array]:
    """Search the step count. Return the last outline above the budget and the first within it."""
    import cv2

    sums = _running_sums(step)

    def outline(steps: int) -> Array:
        return cv2.approxPolyDP(curve, sums[steps] if steps < len(sums) else steps * step, True)

    low, high = 0, max(int(size / len(curve) / step), 1)
    before, fitting = curve, outline(high)
    while len(fitting) > budget:
        low, high = high, high * 2
        before, fitting = fitting, outline(high)
    while high - low > 1:
        middle = (low + high) // 2
        if len(attempt := outline(middle)) > budget:
            low, before = middle, attempt
        else:
            high, fitting = middle, attempt
    return before, fitting


@lru_cache(maxsize=8)
def _running_sums(step: float) -> list[float]:
    """Return the first multiples of `step` with the rounding of repeated addition.

    Pixel contours have vertices exactly 0.5 or 1 from a chord, so the last bit decides whether
    they stay. These are the bits that give supervision's outlines.
    """
    return list(itertools.accumulate(itertools.repeat(step, 256), initial=0.0))


def _rows_of(kept: Array, curve: Array) -> Ints:
    """Return where in `curve` the points `kept` are, following it where points repeat."""
    twice_round = curve.view(np.uint64).ravel().tolist() * 2
    rows, row = [], -1
    for point in kept.reshape(-1, 2).view(np.uint64).ravel().tolist():
        row = twice_round.index(point, row + 1) % len(curve)
        rows.append(row)
    return np.array(rows)


def _most_significant(points: Array, budget: int) -> Ints:
    """Return the rising rows of the `budget` vertices that the method would give up last."""
    return np.sort(_ranked(_as_complex(points), budget, balanced=False)[0][:budget])


def _ranked(ring: Array, budget: int, *, balanced: bool) -> tuple[Ints, Floats]:
    """Return the rows by falling significance, and that significance. Only `budget` are right.

    All spans are split at once, level by level. A vertex is as significant as its distance from
    the chord that it splits, but never more than the vertices that made that chord.
    """
    count = len(ring)
    first = int(np.abs(ring - ring.mean()).argmax())  # a true extreme, wherever the list starts
    ring = np.concatenate([ring[first:], ring[: first + 1]])

    significance, depth = np.zeros(count), np.full(count, count)
    significance[0], depth[0] = np.inf, 0
    start, stop, ceiling = np.array([0]), np.array([count]), np.array([np.inf])
    ranked = np.array([np.inf])  # the `budget` highest significances so far
    level, allowed = 0, _FREE_READS + _READS_A_VERTEX * count
    while len(start):
        level += 1
        allowed -= int((stop - start).sum())
        split, distance = _farthest(ring, start, stop, balanced=balanced or allowed < 0)
        significance[split], depth[split] = np.minimum(distance, ceiling), level
        ranked = np.sort(np.concatenate([ranked, significance[split]]))[-budget:]
        start, stop = np.concatenate([start, split]), np.concatenate([split, stop])
        ceiling = np.tile(significance[split], 2)
        live = (stop - start > 1) & (ceiling > (ranked[0] if len(ranked) == budget else -1.0))
        start, stop, ceiling = start[live], stop[live], ceiling[live]
    order = np.lexsort((depth, -significance))
    return (order + first) % count, significance[order]


def _farthest(ring: Array, start: Ints, stop: Ints, *, balanced: bool) -> tuple[Ints, Floats]:
    """Return the inner vertex of each span that is farthest from its chord, and how far.

    If `balanced`, the vertex is the farthest in the span's middle half. The distance stays.
    """
    inner = stop - start - 1
    rows, spans = expand(start + 1, inner), first_positions(inner)
    chord = (ring[stop] - ring[start]).repeat(inner)
    offset = ring[rows] - ring[start].repeat(inner)
    along = (offset * chord.conj()).real / (chord.real**2 + chord.imag**2 + 1e-300)
    distance = np.abs(offset - chord * along.clip(0, 1))
    distance[distance < 1e-14] = 0.0  # on the chord, but for rounding
    largest = np.maximum.reduceat(distance, spans)
    peak = largest
    if balanced:
        place, margin = rows - start.repeat(inner) - 1, (inner // 4).repeat(inner)
        distance[(place < margin) | (place >= inner.repeat(inner) - margin)] = -1.0
        peak = np.maximum.reduceat(distance, spans)
    # Among equals take the middle one, so that a straight or zigzag run halves at each level.
    ties = (distance == peak.repeat(inner)).nonzero()[0]
    middle = (ties.searchsorted(spans) + ties.searchsorted(spans + inner) - 1) // 2
    return rows[ties[middle]], largest


def _as_complex(points: Array) -> Array:
    """Return points as `x + iy`, from the first of them and scaled to fit the unit circle."""
    ring: Array = points[:, 0].astype(np.float64) + 1j * points[:, 1].astype(np.float64)
    ring -= ring[0]
    ring /= np.abs(ring).max() or 1.0
    return ring
