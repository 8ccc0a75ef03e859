"""Simplify rings without making them meet, and find the shapes whose rings meet already."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from geomkit._arrays import Bools, Floats
from geomkit._core.shapes import Rings

# A distance below this share of a shape's largest coordinate is rounding.
_ROUNDING = 2.0**-49
# Rounding can flip the sign of a cross product that is this small a share of its terms.
_UNSURE_SIGN = 1e-14
# Costs are compared in steps, so that rounding decides no tie. Those on a grid of pixels are simple
# fractions, which in this unit never lie on the border between two steps.
_COST_STEPS, _COST_UNIT = 256, math.pi
# One edge must not swallow a zigzag vertex by vertex, in quadratic time. So joining a long span to
# a short one costs extra past this ratio, and a removal costs at least 1 / 64 of its edge's error.
_FREE_SKEW, _ERROR_SHARE = 16, 64
# Unless a number of vertices is asked for, passes end once one removes under 1 / 32 of them.
_WORTH_A_PASS = 32


@dataclass(eq=False, slots=True)
class _Vertex:
    x: float
    y: float
    point: int  # its row in the input
    next: _Vertex = field(init=False)  # ... and the next vertex there
    before: _Vertex = field(init=False)  # its neighbours among those that are kept
    after: _Vertex = field(init=False)
    error: float = 0.0  # of the edge that leaves it
    offered: float = 0.0  # ... and of the edge that would skip it
    span: int = 1  # how many edges its own replaces, or 0 once it is removed


_Segment = tuple[_Vertex, _Vertex]  # from left to right


def _coincide(a: _Vertex, b: _Vertex) -> bool:
    return a.x == b.x and a.y == b.y


def _link_rings(rings: Rings) -> Iterator[list[_Vertex]]:
    """Yield each shape's vertices, linked in rings, without those that repeat the one before."""
    points, ring_starts, part_starts, shape_starts = rings
    for first, last in pairwise(part_starts[shape_starts].tolist()):
        vertices = []
        for start, stop in pairwise(ring_starts[first : last + 1].tolist()):
            given = [
                _Vertex(x, y, k) for k, (x, y) in enumerate(points[start:stop].tolist(), start)
            ]
            ring = given[:1] + [b for a, b in pairwise(given) if not _coincide(a, b)]
            if len(ring) > 1 and _coincide(ring[0], ring[-1]):
                ring.pop()
            for a, b in pairwise(ring + ring[:1]):
                a.next, a.after, b.before = b, b, a
            vertices += ring
        yield vertices


def are_simple(rings: Rings) -> Bools:
    """Return the shapes in which no two edges share more than the vertex between them.

    Edges that miss each other only by rounding count as meeting. A line sweeps across the shape,
    and if any two edges meet, two that are neighbours on that line do (Shamos and Hoey, 1976).
    """
    return np.fromiter(map(_is_simple, _link_rings(rings)), bool)


def _is_simple(vertices: list[_Vertex]) -> bool:
    events = sorted(vertices, key=lambda vertex: (vertex.x, vertex.y))
    if any(_coincide(a, b) for a, b in pairwise(events)):
        return False
    active: list[_Segment] = []  # from the top down
    return all(_sweep_past(vertex, active) for vertex in events)


def _sweep_past(vertex: _Vertex, active: list[_Segment]) -> bool:
    """Move the sweep past one vertex. Return False if that shows edges that meet."""
    ends = vertex.before, vertex.after
    beginning = [(vertex, end) for end in ends if (end.x, end.y) > (vertex.x, vertex.y)]
    start = stop = bisect_left(active, 0, key=lambda line: -_side(line, vertex))
    while stop < len(active) and _side(active[stop], vertex) == 0:
        stop += 1
    turn = _side(beginning[0], beginning[1][1]) if len(beginning) == 2 else 1
    # Only the edges that end at the vertex may pass through it, and no ring may turn right back.
    if stop - start != 2 - len(beginning) or turn == 0:
        return False
    active[start:stop] = beginning[::turn]
    near = active[max(start - 1, 0) : start + len(beginning) + 1]
    return not any(_segments_meet(a, b) for a, b in pairwise(near))


def _side(line: _Segment, point: _Vertex) -> int:
    """Return 1 for a point below the line with y down, -1 for one above, or 0 if that is unsure."""
    left, right = line
    first, second = (right.x - left.x) * (point.y - left.y), (right.y - left.y) * (point.x - left.x)
    doubt = _UNSURE_SIGN * (abs(first) + abs(second))
    return (first - second > doubt) - (second - first > doubt)


def _segments_meet(a: _Segment, b: _Segment) -> bool:
    if a[0] is b[0] or a[1] is b[1]:
        return False
    return _side(a, b[0]) * _side(a, b[1]) <= 0 and _side(b, a[0]) * _side(b, a[1]) <= 0


def simplify(rings: Rings, budgets: Floats, tolerance: float, fewest: int) -> Bools:
    """Return which points to keep, by the method of Visvalingam and Whyatt (1993).

    The vertex that costs least goes first. Its cost is the growth of the area between the original
    rings and the simpler ones or, without a budget, the distance between them. A vertex stays while
    another lies in the triangle that it would cut off, so no edge ever sweeps over another.

    Args:
        rings: The shapes. Points that repeat the one before always go.
        budgets: For each shape, the most area that may lie between the two; or infinity.
        tolerance: How far a vertex may be from the edge that replaces it; or infinity.
        fewest: A shape stops at this many vertices, and each of its rings at 3.
    """
    keep = np.zeros(len(rings[0]), dtype=bool)
    for vertices, budget in zip(_link_rings(rings), budgets.tolist(), strict=True):
        if vertices:
            _Shape(vertices, budget, tolerance).simplify(fewest)
        keep[[vertex.point for vertex in vertices if vertex.span]] = True
    return keep


class _Shape:
    """The vertices of one shape, and a heap of those that may be removed."""

    def __init__(self, vertices: list[_Vertex], budget: float, tolerance: float) -> None:
        self.vertices, self.budget, self.tolerance = vertices, budget, tolerance
        self.heap: list[tuple[float, int, int]] = []
        self.by_point = {vertex.point: vertex for vertex in vertices}
        self.by_x = sorted(vertices, key=lambda vertex: vertex.x)
        self.by_y = sorted(vertices, key=lambda vertex: vertex.y)
        self.xs, self.ys = [vertex.x for vertex in self.by_x], [vertex.y for vertex in self.by_y]
        self.size = max(self.xs[-1] - self.xs[0], self.ys[-1] - self.ys[0])
        self.noise = _ROUNDING * max(-self.xs[0], self.xs[-1], -self.ys[0], self.ys[-1])

    def simplify(self, fewest: int) -> None:
        """Remove vertices, in passes: one that was blocked may be free once others have gone."""
        left, is_due = len(self.vertices), True
        while is_due and left > fewest:
            left_before, was_blocked = left, False
            for vertex in self.vertices:
                self.offer(vertex)
            while self.heap and left > fewest:
                _, span, point = heapq.heappop(self.heap)
                b = self.by_point[point]
                a, c = b.before, b.after
                if not b.span or span != a.span + b.span or c.after is a:
                    continue  # the entry is out of date, or the ring is a triangle
                if (growth := b.offered - a.error - b.error) > self.budget:
                    continue
                if self.is_blocked(a, b, c):
                    was_blocked = True
                    continue
                self.budget -= growth
                a.error, a.span, a.after, c.before, b.span = b.offered, span, c, a, 0
                left -= 1
                self.offer(a)
                self.offer(c)
            is_due = was_blocked and left_before - left > (0 if fewest else left // _WORTH_A_PASS)

    def offer(self, b: _Vertex) -> None:
        """Put a vertex on the heap, if the tolerance allows its removal."""
        a, c = b.before, b.after
        if not b.span or a is c:
            return
        b.offered, distance = _chord_error(a, c)
        if distance <= self.tolerance + (self.noise if self.tolerance > 0 else 0):
            growth = max(b.offered - a.error - b.error, b.offered / _ERROR_SHARE)
            cost = growth / self.size if self.budget < math.inf else distance
            skew = max(a.span, b.span) / min(a.span, b.span) / _FREE_SKEW
            fraction, exponent = math.frexp(cost * max(skew, 1) / (self.size * _COST_UNIT))
            key = exponent * _COST_STEPS + math.floor(fraction * _COST_STEPS)
            # Among equals the shortest span goes first, so that a straight run halves in turns.
            entry = key if cost > self.noise else -math.inf, a.span + b.span, b.point
            heapq.heappush(self.heap, entry)

    def is_blocked(self, a: _Vertex, b: _Vertex, c: _Vertex) -> bool:
        """Return whether another vertex in the triangle forbids the edge from `a` to `c`."""
        (left, _, right), (top, _, bottom) = sorted([a.x, b.x, c.x]), sorted([a.y, b.y, c.y])
        columns = range(bisect_left(self.xs, left), bisect_right(self.xs, right))
        rows = range(bisect_left(self.ys, top), bisect_right(self.ys, bottom))
        order, places = (self.by_x, columns) if len(columns) < len(rows) else (self.by_y, rows)
        return any(
            left <= other.x <= right
            and top <= other.y <= bottom
            and _forbids(other, a, b, c)
            and _may_touch(other, (a, b, c, a), self.noise)
            for other in order[places.start : places.stop]
        )


def _forbids(other: _Vertex, a: _Vertex, b: _Vertex, c: _Vertex) -> bool:
    """A vertex at an end of the new edge does no harm, unless it has that edge already."""
    if not other.span or other is b:
        return False
    far = c if _coincide(other, a) else a if _coincide(other, c) else None
    return far is None or _coincide(other.before, far) or _coincide(other.after, far)


def _may_touch(point: _Vertex, triangle: tuple[_Vertex, ...], noise: float) -> bool:
    """Return whether a point may be in a closed triangle, which may wind either way or be flat."""
    is_left = is_right = False
    for start, end in pairwise(triangle):
        dx, dy = end.x - start.x, end.y - start.y
        cross = dx * (point.y - start.y) - dy * (point.x - start.x)
        margin = noise * (abs(dx) + abs(dy))
        is_left, is_right = is_left or cross < -margin, is_right or cross > margin
    return not (is_left and is_right)


def _chord_error(a: _Vertex, c: _Vertex) -> tuple[float, float]:
    """Return the area between a chord and the edges that it replaces, and their distance from it.

    The area under each edge counts as positive. So the sum bounds the area that changes sides, even
    where rings cross themselves or each other.
    """
    dx, dy = c.x - a.x, c.y - a.y
    length = math.sqrt(dx * dx + dy * dy)
    dx, scale = (dx, 1 / length) if length > 0 else (1.0, 1.0)
    error = farthest = last_along = last_across = 0.0
    vertex = a
    while vertex is not c:
        vertex = vertex.next
        x, y = vertex.x - a.x, vertex.y - a.y
        along, across = (x * dx + y * dy) * scale, (y * dx - x * dy) * scale
        height = abs(across) + abs(last_across)
        if across * last_across < 0:  # the edge crosses the chord, which makes two triangles
            height = (across * across + last_across * last_across) / height
        error += abs(along - last_along) * height / 2
        beyond = max(-along, along - length, 0.0)
        farthest = max(farthest, 0.0 if vertex is c else beyond * beyond + across * across)
        last_along, last_across = along, across
    return error, math.sqrt(farthest)
