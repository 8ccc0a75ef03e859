"""Trace the outlines of a mask, by border following (Suzuki and Abe, 1985) as OpenCV does it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from geomkit import _checks
from geomkit._arrays import Array, Bools, first_positions, lengths_of, offsets_of
from geomkit._core.edges import following
from geomkit._masks.dense import crop
from geomkit._polygons.pack import signed_areas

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
    is_hole = signed_areas(points, lengths) > 0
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
