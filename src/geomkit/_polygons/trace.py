"""Trace the outlines of masks.

Dense ones go to OpenCV's border following (Suzuki and Abe, 1985). Run-length ones are never
painted: the sides of their runs are sorted, and linked into rings.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from geomkit import _checks
from geomkit._arrays import (
    Array,
    Bools,
    Ints,
    batches,
    expand,
    first_positions,
    lengths_of,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core.edges import following
from geomkit._masks.dense import crop
from geomkit._polygons import pack
from geomkit._polygons.pack import Nested

# OpenCV's own nesting walks round a contour again for each contour within it. Up to this many
# that is still quicker than labelling the pixels. It affects speed, never a result.
_FEW_ENCLOSED = 5000
# OpenCV scans this many pixels in less time than cropping takes.
_SMALL_MASK = 2**16


def trace(mask: Bools, *, nested: bool) -> tuple[list[Array], list[int]]:
    """Return a checked mask's `(K, 2)` contours, and the parent of each or -1.

    Unless `nested`, only holes have a parent, and an island in a hole stands alone.
    """
    return _contours(*crop(mask), nested)


def outlines(mask: Bools) -> list[Array]:
    """Return the nested contours that have at least 3 points."""
    import cv2

    if 0 < mask.size <= _SMALL_MASK and _encloses_few(pixels := mask.view(np.uint8)):
        traced = cv2.findContours(pixels, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
        return [contour[:, 0] for contour in traced if len(contour) >= 3]
    return [ring for ring in trace(mask, nested=True)[0] if len(ring) >= 3]


def parts(mask: Bools, *, along_edges: bool) -> list[list[Array]]:
    """Return `[outer, *holes]` for each component of a checked mask. No ring is under 3 points."""
    contours, parents = _trace_edges(mask) if along_edges else trace(mask, nested=False)
    rings = [ring if len(ring) >= 3 else ring[[0, -1, -1]] for ring in contours]
    groups = {place: [rings[place]] for place, parent in enumerate(parents) if parent < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            groups[parent].append(ring)
    return list(groups.values())


def _trace_edges(mask: Bools) -> tuple[list[Array], list[int]]:
    """As `trace` without `nested`, but along the borders of the pixels."""
    pixels, left, top = crop(mask)
    if 4 * pixels.size > _checks.MAX_CELLS:
        raise ValueError(
            f"`mask` has foreground across {pixels.size:,} pixels; the limit for tracing edges is "
            f"{_checks.MAX_CELLS // 4:,}. Work in tiles."
        )
    # Cut in four, a pixel has a quarter for each of its corners.
    quarters = (pixels * np.uint16(0x0101)).view(np.uint8).repeat(2, axis=0)
    contours, parents = _contours(quarters, 0, 0, False)
    if not contours:
        return [], []
    starts = offsets_of(lengths_of(contours))
    corners = (np.concatenate(contours) + 1) // 2 + np.array([left, top], dtype=np.int32)
    is_new = (corners != corners[following(starts)]).any(axis=1)  # an inner corner comes twice
    corners, bounds = corners[is_new], offsets_of(is_new)[starts].tolist()
    return [corners[start:stop] for start, stop in pairwise(bounds)], parents


def rings_of_runs(spans: Ints, offsets: Ints, heights: int | Ints) -> Nested:
    """Return the outlines of N masks along the borders of their pixels, straight from tidy spans.

    `heights` is that of all canvases, or of each. The rings are those of `parts` with
    `along_edges`, with parts and holes from left to right. Time and memory follow the spans.
    """
    heights = np.zeros(len(offsets) - 1, dtype=np.int64) + heights
    traced = []
    for batch in batches(np.diff(offsets) + 1):
        own = offsets[batch.start : batch.stop + 1]
        traced.append(_link_sides(spans[own[0] : own[-1]], np.diff(own), heights[batch]))
    return pack.concatenate(traced)


def _link_sides(spans: Ints, counts: Ints, heights: Ints) -> Nested:
    # A span is up to three rectangles: the foot of a column, whole columns, the head of another.
    height, owner = np.maximum(heights, 1).repeat(counts), owners_of(counts)
    (x0, y0), (x1, y1) = np.divmod(spans[:, 0], height), np.divmod(spans[:, 1] - 1, height)
    zero = np.zeros_like(x0)
    rectangles = np.array([
        [x0, x0 + 1, y0, np.where(x0 == x1, y1 + 1, height)],
        [x0 + 1, x1, zero, height],
        [np.maximum(x1, x0 + 1), x1 + 1, zero, y1 + 1],
    ])  # fmt: skip
    span, piece = (rectangles[:, 0] < rectangles[:, 1]).T.nonzero()
    left, right, top, bottom = rectangles[piece, :, span].T
    # All masks lie side by side on one grid, whose points are numbered down its columns.
    columns, rows = int(right.max(initial=0)) + 1, int(bottom.max(initial=0)) + 1
    left, right = ((owner.take(span) * columns + x) * rows for x in (left, right))

    # Sides run down the left of a rectangle and up its right. Along one line, any pairing of their
    # starts with their ends covers the same, and in sorted order those that are inside cancel.
    starts = np.sort(np.concatenate([left + top, right + bottom]), kind="stable")
    ends = np.sort(np.concatenate([left + bottom, right + top]), kind="stable")
    starts, ends = starts[starts != ends], ends[starts != ends]
    (x, from_y), to_y, is_up = np.divmod(starts, rows), ends % rows, starts > ends

    # Likewise along each row, the k-th end leads to the k-th start. Where two pixels meet only at
    # a corner, taking the downward side first keeps them in one ring.
    length = len(counts) * columns
    arrivals = (to_y * length + x) * 2 + is_up
    by_end, by_start = arrivals.argsort(), ((from_y * length + x) * 2 + is_up).argsort()
    successor = np.empty_like(by_end)
    successor[by_end] = by_start
    order, bounds = pack.cycles(successor)

    # A ring begins with its leftmost side, which runs up in a hole. The rectangle to the left of
    # that is topped by a ring of the same part, which reaches further left.
    first, sizes = order.take(bounds[:-1]), np.diff(bounds)
    ring_of = np.empty_like(order)
    ring_of[order] = owners_of(sizes)
    outer, holes = np.arange(len(first)), is_up.take(first).nonzero()[0]
    side = first.take(holes)
    roof = top.take((left + top).searchsorted(ends.take(side) - rows, side="right") - 1)
    above = arrivals.take(by_end).searchsorted((roof * length + x.take(side)) * 2)
    # That edge runs leftward, so it is the first to begin at this x or to its right.
    outer[holes] = ring_of.take(by_end.take(above))
    while ((further := outer.take(outer)) != outer).any():
        outer = further

    rings = outer.argsort(kind="stable")
    sides = order.take(expand(bounds.take(rings), sizes.take(rings)))
    points = np.array([x % columns, from_y, x % columns, to_y], np.float64).T.take(sides, axis=0)
    part_starts = run_starts(outer.take(rings))
    parts = np.bincount(x.take(first[~is_up.take(first)]) // columns, minlength=len(counts))
    ring_starts = offsets_of(2 * sizes.take(rings))
    return Nested(
        points.reshape(-1, 2), ring_starts, np.append(part_starts, len(rings)), offsets_of(parts)
    )


def has_holes(mask: Bools) -> bool:
    """Return whether a checked mask encloses any background."""
    pixels = crop(mask)[0]
    if pixels.size and _encloses_few(pixels):
        return any(parent >= 0 for parent in _contours(pixels, 0, 0, False)[1])
    return _background_labels(pixels)[0] > 0


def _encloses_few(pixels: Array) -> bool:
    """Return whether there are surely few holes and islands, by ever closer bounds."""
    if pixels.size <= _FEW_ENCLOSED:
        return True
    flat, width = pixels.ravel(), pixels.shape[1]
    if np.count_nonzero(flat[1:] != flat[:-1]) <= _FEW_ENCLOSED:
        return True
    # Each begins with a pixel that is unlike those above it and to its left.
    here = flat[width:]
    corners = np.count_nonzero((flat[:-width] ^ here) & (flat[width - 1 : -1] ^ here))
    return int(corners) <= _FEW_ENCLOSED


def _background_labels(pixels: Array) -> tuple[int, Array]:
    """Return the number of holes, and labels with a margin of 1: 1 is outside, and more a hole."""
    import cv2

    background = np.ones((len(pixels) + 2, pixels.shape[1] + 2), dtype=np.uint8)
    np.subtract(1, pixels, out=background[1:-1, 1:-1])
    count, labels = cv2.connectedComponents(background, connectivity=4)
    return count - 2, labels


def _contours(pixels: Array, left: int, top: int, nested: bool) -> tuple[list[Array], list[int]]:
    import cv2

    if not pixels.size:
        return [], []

    is_easy = _encloses_few(pixels)
    mode = (cv2.RETR_TREE if nested else cv2.RETR_CCOMP) if is_easy else cv2.RETR_LIST
    traced, links = cv2.findContours(pixels, mode, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    contours = [contour.reshape(-1, 2) for contour in traced]
    if is_easy:
        return contours, links[0, :, 3].tolist()

    lengths, points = lengths_of(contours), np.concatenate(contours)
    is_hole = pack.signed_areas(points, lengths) > 0
    holes, outers = is_hole.nonzero()[0], (~is_hole).nonzero()[0]
    x, y = (points - [left, top]).T
    width = pixels.shape[1]
    y, x = np.divmod(np.minimum.reduceat(y * width + x, first_positions(lengths)), width)
    parent = np.full(len(contours), -1)
    component: Array = cv2.connectedComponents(pixels, connectivity=8)[1][y, x]
    outer_of = np.empty(len(outers) + 1, dtype=np.int64)
    outer_of[component[outers]] = outers
    parent[holes] = outer_of[component[holes]]
    if nested:
        # From its top point, a hole has its background below, and an outer contour above.
        beside = _background_labels(pixels)[1][y + 2 * is_hole, x + 1]
        hole_of = np.full(len(holes) + 2, -1)
        hole_of[beside[holes]] = holes
        parent[outers] = hole_of[beside[outers]]
    return _parents_first(contours, parent.tolist())


def _parents_first(contours: list[Array], parents: list[int]) -> tuple[list[Array], list[int]]:
    """Put contours in OpenCV's order: each is followed by all that it holds."""
    children: dict[int, list[int]] = {}
    for child, parent in enumerate(parents):
        children.setdefault(parent, []).append(child)
    place: dict[int, int] = {}
    pending = [-1]
    while pending:
        contour = pending.pop()
        place[contour] = len(place) - 1
        pending += reversed(children.get(contour, ()))
    order = list(place)[1:]
    return [contours[k] for k in order], [place[parents[k]] for k in order]
