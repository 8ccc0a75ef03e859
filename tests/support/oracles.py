"""Slow, plain reference results. Nothing here imports geomkit."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np


def _cross(o, a, b):
    return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])


def _area(ring):
    return abs(sum(_cross(ring[0], a, b) for a, b in pairwise(ring[1:]))) / 2


def _triangles(quad):
    """Split a quad along a diagonal that lies inside it, reordering it if its edges cross."""
    points = [(Fraction(x), Fraction(y)) for x, y in np.reshape(quad, (4, 2)).tolist()]
    for order in ([0, 1, 2, 3], [1, 2, 3, 0], [0, 2, 1, 3], [0, 1, 3, 2]):
        a, b, c, d = (points[k] for k in order)
        if _cross(a, b, c) * _cross(a, c, d) >= 0:
            halves = [t for t in ([a, b, c], [a, c, d]) if _cross(*t)]
            return [t if _cross(*t) > 0 else t[::-1] for t in halves]
    raise AssertionError("no order of these corners is simple")


def _clip(ring, triangle):
    """Sutherland-Hodgman."""
    for a, b in zip(triangle, triangle[1:] + triangle[:1], strict=True):
        kept = []
        for p, q in zip(ring, ring[1:] + ring[:1], strict=True):
            s, t = _cross(a, b, p), _cross(a, b, q)
            if s >= 0:
                kept.append(p)
            if s * t < 0:
                kept.append(tuple(u + (v - u) * s / (s - t) for u, v in zip(p, q, strict=True)))
        ring = kept
    return ring


def _ratio(shared, area_a, area_b, metric):
    whole = area_a + area_b - shared if metric == "IOU" else min(area_a, area_b)
    return float(Fraction(shared) / whole) if whole else 0.0


def quad_overlap(a, b, metric="IOU"):
    """Rational arithmetic, rounded once."""
    first, second = _triangles(a), _triangles(b)
    shared = sum(_area(ring) for p in first for q in second if len(ring := _clip(p, q)) > 2)
    return _ratio(shared, sum(map(_area, first)), sum(map(_area, second)), metric)


def box_overlap(a, b, metric="IOU"):
    def area(x1, y1, x2, y2):
        return Fraction(max(x2 - x1, 0)) * Fraction(max(y2 - y1, 0))

    a, b = np.asarray(a).tolist(), np.asarray(b).tolist()
    shared = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return _ratio(shared, area(*a), area(*b), metric)


def mask_overlap(a, b, metric="IOU"):
    return _ratio(int((a & b).sum()), int(a.sum()), int(b.sum()), metric)


def matrix(overlap, a, b, metric="IOU"):
    return np.reshape([overlap(p, q, metric) for p in a for q in b], (len(a), len(b)))


def _by_score(scores):
    return sorted(range(len(scores)), key=lambda row: -scores[row])


def nms(overlaps, scores, classes, threshold):
    kept = []
    for row in _by_score(scores):
        if not any(classes[k] == classes[row] and overlaps[k, row] > threshold for k in kept):
            kept.append(row)
    return np.isin(np.arange(len(scores)), kept)


def soft_nms(overlaps, scores, classes, sigma):
    scores, left = np.array(scores, dtype=float), list(range(len(scores)))
    while left:
        best = max(left, key=scores.__getitem__)
        left.remove(best)
        for row in left:
            if classes[row] == classes[best]:
                scores[row] *= np.exp(-(overlaps[best, row] ** 2) / sigma)
    return scores


def nmm(overlap_with, scores, classes, threshold, grow):
    """`overlap_with(group, row)` measures a row against the group so far."""
    groups, left = [], _by_score(scores)
    while left:
        group = [left.pop(0)]
        while True:
            values = {r: overlap_with(group, r) for r in left if classes[r] == classes[group[0]]}
            joining = [row for row, value in values.items() if value >= threshold and value > 0]
            group, left = group + joining, [row for row in left if row not in joining]
            if not (grow and joining):
                break
        groups.append(group)
    return sorted(groups, key=lambda group: classes[group[0]])


def match(overlaps, classes_a, classes_b, threshold):
    overlaps, pairs = overlaps.astype(np.float32), []
    for i, j in sorted(np.ndindex(overlaps.shape), key=lambda pair: -overlaps[pair]):
        passes = overlaps[i, j] >= np.float32(threshold) and overlaps[i, j] > 0
        if passes and classes_a[i] == classes_b[j] and all(i != p and j != q for p, q in pairs):
            pairs.append([i, j])
    return pairs


def _exact_parts(shape):
    return [
        [[tuple(map(Fraction, p)) for p in np.asarray(r).tolist()] for r in part] for part in shape
    ]


def _ring_edges(ring):
    return [(p, q) for p, q in zip(ring, ring[1:] + ring[:1], strict=True) if p[0] != q[0]]


def _y_at(edge, x):
    (x0, y0), (x1, y1) = edge
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)


def polygon_overlap(a, b, metric="IOU"):
    """For lists of `[outer, *holes]`: rational arithmetic on every trapezoid between the edges."""
    shapes = [_exact_parts(a), _exact_parts(b)]
    rings = [ring for shape in shapes for part in shape for ring in part]
    edges = [(edge, id(ring)) for ring in rings for edge in _ring_edges(ring)]
    cuts = {point[0] for ring in rings for point in ring}
    for ((p, q), _), ((r, s), _) in combinations(edges, 2):
        before, after = _cross(r, s, p), _cross(r, s, q)
        if before * after < 0 and _cross(p, q, r) * _cross(p, q, s) < 0:
            cuts.add(p[0] + (q[0] - p[0]) * before / (before - after))

    areas = Counter()
    for left, right in pairwise(sorted(cuts)):
        x, winding = (left + right) / 2, Counter()
        met = [(_y_at(e, x), e, ring) for e, ring in edges if (e[0][0] < x) != (e[1][0] < x)]
        for (y, edge, ring), (below, _, _) in pairwise(sorted(met)):
            winding[ring] += 1 if edge[0][0] < x else -1
            inside = tuple(
                any(winding[id(p[0])] and not any(winding[id(h)] for h in p[1:]) for p in shape)
                for shape in shapes
            )
            areas[inside] += (below - y) * (right - left)
    shared = areas[True, True]
    return _ratio(shared, shared + areas[True, False], shared + areas[False, True], metric)


def _hull_area(points):
    """Andrew's monotone chain."""
    ring = []
    for side in (sorted(points), sorted(points, reverse=True)):
        chain = []
        for point in side:
            while len(chain) > 1 and _cross(*chain[-2:], point) <= 0:
                chain.pop()
            chain.append(point)
        ring += chain[:-1]
    return _area(ring)


def _bounds(points):
    return [(min(values), max(values)) for values in zip(*points, strict=True)]


def _centroid(triangles, points):
    if not triangles:
        return [(low + high) / 2 for low, high in _bounds(points)]
    moments = (sum(_area(t) * sum(p[axis] for p in t) for t in triangles) for axis in (0, 1))
    return [moment / 3 / sum(map(_area, triangles)) for moment in moments]


def similarity(a, b, name):
    """GIoU or DIoU of two quads, or of two xyxy boxes, in rational arithmetic."""
    if is_upright := np.size(a) == 4:
        a, b = (
            np.array([*s[:2], *np.maximum(s[:2], s[2:])])[[0, 1, 2, 1, 2, 3, 0, 3]] for s in (a, b)
        )
    first, second = _triangles(a), _triangles(b)
    points = [tuple(map(Fraction, p)) for s in (a, b) for p in np.reshape(s, (4, 2)).tolist()]
    shared = sum(_area(ring) for p in first for q in second if len(ring := _clip(p, q)) > 2)
    union = sum(map(_area, first + second)) - shared
    width, height = (high - low for low, high in _bounds(points))
    if name == "giou":
        whole = width * height if is_upright else _hull_area(points)
        part = whole - union
    else:
        centres = zip(_centroid(first, points[:4]), _centroid(second, points[4:]), strict=True)
        part, whole = sum((p - q) ** 2 for p, q in centres), width**2 + height**2
    return float((shared / union if union else 0) - (part / whole if whole else 0))


def best_total(weights):
    """The greatest sum of cells of which no two share a row or a column, by trying every way."""
    totals = {0: 0.0}  # by the set of columns that are taken
    for row in weights.tolist():
        for taken, total in list(totals.items()):
            for column, weight in enumerate(row):
                if not taken >> column & 1:
                    key = taken | 1 << column
                    totals[key] = max(totals.get(key, 0.0), total + weight)
    return max(totals.values())
