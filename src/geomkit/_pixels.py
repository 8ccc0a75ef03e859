"""Work on pixels: measure dense masks, fill rings into masks, and trace masks into rings.

Dense masks are checked `(H, W)` or `(N, H, W)` bools, and go to OpenCV's border following (Suzuki
and Abe, 1985). Run-length ones are never painted: the sides of their runs are linked into rings.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np

from geomkit import _checks, _core, _filling, _rings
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
    locate,
    offsets_of,
    owners_of,
    run_starts,
)
from geomkit._core import Groups
from geomkit._core.edges import crossed_columns, following
from geomkit._core.spans import concatenate
from geomkit._rings import Nested
from geomkit._runs import MAX_PIECES, Runs, check_count, cut, take

Convention = Literal["inclusive", "exclusive"]
# Maps `(K, 2)` points, given the mask of each in rising order.
PointMap = Callable[[Floats, Ints], Floats]
# OpenCV steps along each edge row by row, above the canvas too. This many steps take 2 seconds.
_FARTHEST_VERTEX, _MOST_STEPS_ABOVE = 2**24, 2**29
# A large set of ordinary outlines may pass `MAX_PIECES`: its masks grow only as it does.
_SPANS_A_VERTEX = 64
# The number of spans is estimated from this many crossings of edges and columns.
_SAMPLED_CROSSINGS = 2**20
# OpenCV's own nesting walks round a contour again for each contour within it. Up to this many
# that is still quicker than labelling the pixels. It affects speed, never a result.
_FEW_ENCLOSED = 5000


# Dense masks


def is_inclusive(convention: object) -> bool:
    """Return whether `coordinate_convention` counts x2 and y2 as inside."""
    _checks.choice(convention, "coordinate_convention", ("inclusive", "exclusive"))
    return convention == "inclusive"


def crop(mask: Bools) -> tuple[Array, int, int]:
    """Return the foreground's part of a checked mask as contiguous uint8, with its left and top."""
    left, top, right, bottom = _core.bounds(mask)
    return mask[top:bottom, left:right].astype(np.uint8, order="C"), left, top


def prepare(masks: Bools) -> _core.Shapes:
    """Return checked `(N, H, W)` masks as shapes. The pixels are read only here."""
    packed = np.packbits(masks, axis=2, bitorder="little")
    if padding := -packed.shape[2] % 8:
        packed = np.concatenate([packed, np.zeros((*packed.shape[:2], padding), np.uint8)], axis=2)
    return _core.prepare(_core.Kind.BITMASKS, np.ascontiguousarray(packed).view("<u8"))


def areas(masks: Bools) -> Ints:
    """Return each mask's pixel count. Only without an axis is `count_nonzero` quick."""
    return np.fromiter(map(np.count_nonzero, masks), np.int64, len(masks))


def extents(masks: Bools) -> Ints:
    """Return each mask's exclusive bounds; zeros for a blank one."""
    return np.array([_core.bounds(mask) for mask in masks], dtype=np.int64).reshape(-1, 4)


def centroids(masks: Bools) -> Ints:
    """Return the pixel that holds each mask's centre of mass; zeros for a blank one."""
    import cv2

    points = np.zeros((len(masks), 2), dtype=np.int64)
    for point, mask in zip(points, masks, strict=True):
        pixels, *corner = crop(mask)
        for axis in (0, 1) if pixels.size else ():
            counts = cv2.reduce(pixels, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
            doubled_centres = np.arange(1, 2 * len(counts), 2, dtype=np.int64)
            point[axis] = corner[axis] + counts @ doubled_centres // (2 * int(counts.sum()))
    return points


def move(masks: Bools, dx: int, dy: int, height: int, width: int) -> Bools:
    """Return the masks shifted onto a new canvas."""
    moved = np.zeros((len(masks), height, width), dtype=bool)
    left, right = max(dx, 0), min(dx + masks.shape[2], width)
    top, bottom = max(dy, 0), min(dy + masks.shape[1], height)
    if left < right and top < bottom:
        moved[:, top:bottom, left:right] = masks[:, top - dy : bottom - dy, left - dx : right - dx]
    return moved


def unite(masks: Bools, groups: Groups) -> Bools:
    """Return the union of each group."""
    united = np.zeros((len(groups.starts), *masks.shape[1:]), dtype=bool)
    for union, members in zip(united, groups.tolist(), strict=True):
        for member in members:
            union |= masks[member]
    return united


def overwrite(masks: Bools, rows: Bools, values: Bools) -> Bools:
    """Put `values` in these `rows` of `masks`, which is changed."""
    if rows.all():
        return values
    masks[rows] = values
    return masks


def within_distance(component: Bools, x: Ints, y: Ints, limit: float) -> Bools:
    """Return which pixels are at most `limit` from a connected component, cropped to its bounds.

    `x` and `y` count from the crop's corner, and may be outside it. This is a dilation by a disc,
    in whole numbers and so exact: in any column, each row of the component reaches as far up and
    down as its nearest pixel to that column allows.
    """
    height, width = component.shape
    left, right = min(int(x.min()), 0), max(int(x.max()) + 1, width)
    tallest = max(int(y.max()), height) - min(int(y.min()), 0)
    reach_at = _half_chords(min(limit, right - left + tallest), right - left)

    # Rows lie so far apart on one line that a row's own pixels are the nearest to all its columns.
    stride = 2 * (right - left)
    padded = np.zeros((height, width + 2), dtype=bool)
    padded[:, 1:-1] = component
    flat = padded.ravel()
    row, column = np.divmod((flat[1:] != flat[:-1]).nonzero()[0], width + 2)
    edges = row * stride + column
    firsts = np.append(edges[::2], (height + 1) * stride)
    lasts = np.append(-2 * stride, edges[1::2] - 1)

    is_asked = np.zeros(right - left, dtype=bool)
    is_asked[x - left] = True
    columns, place = is_asked.nonzero()[0] + left, (is_asked.cumsum() - 1)[x - left]
    rows = np.arange(height, dtype=np.int64)[:, None]
    lowest, highest = np.empty((2, height, len(columns)), dtype=np.int64)
    step = max(BATCH_SIZE // height, 1)
    for block in (slice(start, start + step) for start in range(0, len(columns), step)):
        at = rows * stride + columns[block]
        after = lasts.searchsorted(at) - 1
        reach = reach_at.take(np.minimum(firsts[after] - at, at - lasts[after]), mode="clip")
        lowest[:, block] = np.maximum.accumulate(rows + reach)
        highest[::-1, block] = np.minimum.accumulate((rows - reach)[::-1])
    level = y.clip(0, height - 1)
    from_above = (y >= 0) & (lowest[level, place] >= y)
    near: Bools = from_above | (y < height) & (highest[level, place] <= y)
    return near


def _half_chords(radius: float, most: int) -> Ints:
    """Return the largest dy within `radius` at dx = 0, 1, ... up to `most`, and then -1."""
    numerator, denominator = float(radius).as_integer_ratio()
    squared = numerator**2 // denominator**2
    if radius % 1 and math.sqrt(squared + 1) <= radius:  # a root that was rounded down
        squared += 1
    left_over = squared - np.arange(min(math.isqrt(squared), most) + 1, dtype=np.int64) ** 2
    roots = np.rint(np.sqrt(left_over)).astype(np.int64)
    return np.append(roots - (roots * roots > left_over), -1)


# Filling


def fill_polygon(canvas: Array, points: Array, name: str) -> None:
    """Draw checked `points` on a uint8 canvas."""
    import cv2

    if len(points) < 3 or not canvas.size:
        return
    wide = points.astype(np.float64, copy=False)
    if (squares := float(np.vdot(wide, wide))) > _FARTHEST_VERTEX**2:  # one call clears most
        problem = "is over 2**24 pixels from the canvas origin. Convert it to pixels first."
        _checks.require(np.abs(wide) <= _FARTHEST_VERTEX, points, name, problem)
    if squares * len(points) > _MOST_STEPS_ABOVE**2 / 4:  # a bound on the steps, squared
        _check_steps_above(wide, canvas.shape, name)
    # Truncation would move a polygon that lies just left of the canvas, or above it, onto it.
    if min(wide.max(axis=0).tolist()) >= 0:
        cv2.fillPoly(canvas, [points.astype(np.int32, order="C")], (1,))


def _check_steps_above(points: Floats, shape: tuple[int, ...], name: str) -> None:
    above = np.minimum(points[:, 1], 0)
    steps = int(np.abs(above - np.roll(above, 1)).sum())
    # OpenCV passes over a polygon that is clear of the canvas.
    is_near = (points.max(axis=0) > -1).all() and (points.min(axis=0) < shape[::-1]).all()
    if steps > _MOST_STEPS_ABOVE and is_near:
        raise ValueError(
            f"`{name}` has edges that cross {steps:,} rows above the canvas, and OpenCV walks them "
            f'all; the limit is {_MOST_STEPS_ABOVE:,}. Clip it, or pass `rule="center"`.'
        )


def fill(
    nested: Nested, heights: int | Ints, widths: int | Ints, rule: str, name: str = "polygons"
) -> tuple[Ints, Ints]:
    """Return the tidy spans and offsets of shapes that are filled by `"center"` or `"coco"`.

    `heights` and `widths` are checked already, and are one for all shapes or one for each.

    Raises:
        ValueError: For a vertex beyond 2**40, or too many spans.
    """
    points, ring_starts, part_starts, shape_starts = nested
    count = len(shape_starts) - 1
    heights, widths = (np.zeros(count, dtype=np.int64) + sizes for sizes in (heights, widths))
    if max(points.max(initial=0), -points.min(initial=0)) > _checks.FARTHEST_PIXEL:
        first_points = ring_starts[part_starts[shape_starts]]
        row = int(np.abs(points).max(axis=1).argmax())
        shape = f" row {locate(row, first_points)[0]}" if count > 1 else ""
        raise ValueError(
            f"`{name}`{shape} has a vertex, {points[row].tolist()}, over 2**40 pixels from the "
            "canvas origin. Convert it to pixels first."
        )
    if len(points) * int(widths.max(initial=0)) > 2 * MAX_PIECES:
        _check_spans(nested, heights, widths, rule)
    return _filling.fill_rings(nested, heights, widths, rule)


@ignoring_underflow
def _check_spans(nested: Nested, heights: Ints, widths: Ints, rule: str) -> None:
    """Refuse shapes that fill to too many spans, before any memory is asked for.

    A span takes two crossings, but crossings may make none: where parts overlap, lie off the canvas
    or fill whole columns. So the spans are counted on narrower canvases, and scaled up.
    """
    limit = max(MAX_PIECES, _SPANS_A_VERTEX * len(nested.points))
    crossings = int(crossed_columns(nested, widths, rule)[1][-1])
    if crossings > 2 * limit:
        sizes = np.diff(nested.point_starts)
        narrow = -(-widths // (crossings // max(_SAMPLED_CROSSINGS, len(nested.points))))
        shrink = np.maximum(widths, 1) / np.maximum(narrow, 1)
        points = nested.points.copy()
        points[:, 0] /= shrink.repeat(sizes)
        spans, offsets = _filling.fill_rings(nested._replace(points=points), heights, narrow, rule)
        owner = owners_of(np.diff(offsets))
        is_partial = spans[:, 1] - spans[:, 0] < heights[owner]
        check_count(round(shrink[owner[is_partial]].sum()), limit, "about ")


def warped(masks: Runs, move: PointMap, height: int, width: int) -> Runs:
    """Return the pixels of a new canvas whose centres lie in the masks, once `move` maps those."""
    filled = []
    for batch in batches(np.diff(masks.offsets) + 1):
        rows = np.arange(batch.start, batch.stop)
        ends, owner = _boundary(Runs(*take(*masks[:2], rows), *masks[2:]))
        ends = move(ends.reshape(-1, 2), owner.repeat(2) + batch.start).reshape(-1, 4)
        filled.append(_filling.fill_edges(ends, owner, len(rows), height, width))
    return Runs(*concatenate(filled), height, width)


def _boundary(masks: Runs) -> tuple[Floats, Ints]:
    """Return `(E, 4)` edges, from and to, that run clockwise round the masks; and their masks."""
    x, top, bottom, offsets = cut(masks.spans, masks.offsets, masks.height)
    owner = owners_of(np.diff(offsets))
    # Sides run down the right of a piece and up its left. Along one line, any pairing of their
    # starts with their ends covers the same, and in sorted order those that are inside cancel.
    stride = masks.height + 1
    left = (owner * (masks.width + 1) + x) * stride
    starts = np.sort(np.concatenate([left + bottom, left + stride + top]), kind="stable")
    ends = np.sort(np.concatenate([left + top, left + stride + bottom]), kind="stable")
    line, from_y = np.divmod(starts[starts != ends], stride)
    side_owner, side_x = np.divmod(line, masks.width + 1)
    sides = [side_x, from_y, side_x, ends[starts != ends] % stride]
    edges = np.hstack([[x, top, x + 1, top], [x + 1, bottom, x, bottom], sides]).T
    owners = np.concatenate([owner, owner, side_owner])
    order = owners.argsort(kind="stable")
    return edges[order].astype(np.float64), owners[order]


# Tracing


def trace(mask: Bools, *, nested: bool) -> tuple[list[Array], list[int]]:
    """Return a checked mask's `(K, 2)` contours, and the parent of each or -1.

    Unless `nested`, only holes have a parent, and an island in a hole stands alone.
    """
    return _contours(*crop(mask), nested)


def trace_parts(mask: Bools, *, along_edges: bool) -> list[list[Array]]:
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

    `heights` is that of all canvases, or of each. The shapes are valid by the OGC's rules: pixels
    that share a side make a part, and no ring touches itself. Time and memory follow the spans.
    """
    heights = np.zeros(len(offsets) - 1, dtype=np.int64) + heights
    traced = []
    for batch in batches(np.diff(offsets) + 1):
        own = offsets[batch.start : batch.stop + 1]
        traced.append(_link_sides(spans[own[0] : own[-1]], np.diff(own), heights[batch]))
    return _rings.concatenate(traced)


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
    left, right = ((owner[span] * columns + x) * rows for x in (left, right))

    # Sides run down the left of a rectangle and up its right. Along one line, any pairing of their
    # starts with their ends covers the same, and in sorted order those that are inside cancel.
    starts = np.sort(np.concatenate([left + top, right + bottom]), kind="stable")
    ends = np.sort(np.concatenate([left + bottom, right + top]), kind="stable")
    starts, ends = starts[starts != ends], ends[starts != ends]
    (x, from_y), to_y, is_up = np.divmod(starts, rows), ends % rows, starts > ends

    length = len(counts) * columns
    arrivals = to_y * length + x
    by_end, successor = _link_along_rows(arrivals, from_y * length + x, is_up)
    order, bounds, ring_of = _rings.cycles(successor)

    # A ring begins with its leftmost side, which runs up in a hole. The rectangle to the left of
    # that is topped by a ring of the same part, which reaches further left.
    first, sizes = order[bounds[:-1]], np.diff(bounds)
    outer, holes = np.arange(len(first)), is_up[first].nonzero()[0]
    side = first[holes]
    roof = top[(left + top).searchsorted(ends[side] - rows, side="right") - 1]
    above = arrivals[by_end].searchsorted(roof * length + x[side])
    # That edge runs leftward, so it is the first to begin at this x or to its right.
    outer[holes] = ring_of[by_end[above]]
    while ((further := outer[outer]) != outer).any():
        outer = further

    rings = outer.argsort(kind="stable")
    sides = order[expand(bounds[rings], sizes[rings])]
    points = np.array([x % columns, from_y, x % columns, to_y], np.float64).T.take(sides, axis=0)
    part_starts = run_starts(outer[rings])
    parts = np.bincount(x[first[~is_up[first]]] // columns, minlength=len(counts))
    ring_starts = offsets_of(2 * sizes[rings])
    return Nested(
        points.reshape(-1, 2), ring_starts, np.append(part_starts, len(rings)), offsets_of(parts)
    )


def _link_along_rows(ends: Ints, starts: Ints, is_up: Bools) -> tuple[Ints, Ints]:
    """Return the sides in the order of their ends along the rows, and the side that follows each.

    The k-th end leads to the k-th start. Two of either lie at one point where pixels meet only at
    a corner. There, the upward side first keeps the pixels apart, and the other order joins them.
    """
    by_end, by_start = ((2 * points - is_up).argsort() for points in (ends, starts))
    successor = np.empty_like(by_end)
    successor[by_end] = by_start
    ring_of = _rings.cycles(successor)[2]
    # A ring that passes such a point twice falls into two, if the pixels are joined there.
    for sides, points in ((by_end, ends), (by_start, starts)):
        twice = ((np.diff(points[sides]) == 0) & (np.diff(ring_of[sides]) == 0)).nonzero()[0]
        sides[twice], sides[twice + 1] = sides[twice + 1], sides[twice]
    successor[by_end] = by_start
    return by_end, successor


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
    is_hole = _rings.signed_areas(points, lengths) > 0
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
