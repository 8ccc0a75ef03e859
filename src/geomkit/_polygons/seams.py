"""Join several rings into one, along seams that are walked once each way."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomkit._arrays import Array, Floats
from geomkit._polygons.nearest import Outline, closest_pair

# Within this span, squared integer distances are exact in float64.
_WIDEST_INTEGER_SPAN = 2**25
_LARGEST_EXACT_INTEGER = 2**53


class Seam(NamedTuple):
    """A bridge between a vertex of one part and a vertex of another."""

    part: int
    other: int
    vertex: int
    other_vertex: int


def measurable(parts: dict[int, Array]) -> list[Floats]:
    """Return the parts, keyed by their place in `segments`, as float64 that loses nothing."""
    bounds = {
        place: (part.min(axis=0).tolist(), part.max(axis=0).tolist())
        for place, part in parts.items()
        if part.dtype.kind != "f"
    }
    for neighbours in pairwise(parts):
        ends = [end for place in neighbours for end in bounds.get(place, ())]
        names = "`segments` items {} and {}".format(*neighbours)
        if len(ends) == 4:
            if any(
                max(axis) - min(axis) > _WIDEST_INTEGER_SPAN for axis in zip(*ends, strict=True)
            ):
                raise ValueError(f"{names} are integers that span over 2**25. Pass floats.")
        elif any(abs(value) > _LARGEST_EXACT_INTEGER for end in ends for value in end):
            raise ValueError(f"{names} mix floats with integers beyond 2**53. Subtract an offset.")
    if len(bounds) < len(parts):
        return [part.astype(np.float64, copy=False) for part in parts.values()]
    # Integers may be too large for float64, but their differences are not. They wrap and unwrap.
    wrapped = [part.astype(np.int64) for part in parts.values()]
    return [(part - wrapped[0][0]).astype(np.float64) for part in wrapped]


def in_list_order(parts: list[Floats]) -> list[Seam]:
    """Return the shortest seam from each part to the next."""
    neighbours = enumerate(pairwise(map(Outline, parts)))
    return [Seam(k, k + 1, *closest_pair(a, b)[1:]) for k, (a, b) in neighbours]


def walk(parts: list[Array], seams: list[Seam]) -> Array:
    """Return one ring that goes round every part, and out and back along every seam."""
    exits: list[list[Seam]] = [[] for _ in parts]
    for seam in seams:
        exits[seam.part].append(seam)
        exits[seam.other].append(Seam(seam.other, seam.part, seam.other_vertex, seam.vertex))

    pieces: list[Array] = []
    pending: list[Array | Seam] = [Seam(-1, 0, 0, exits[0][0].vertex)]
    while pending:
        step = pending.pop()
        if not isinstance(step, Seam):
            pieces.append(step)
            continue
        came_from, part, _, entry = step
        count = len(parts[part])
        ring = np.concatenate([parts[part][entry:], parts[part][: entry + 1]])
        onward = [((s.vertex - entry) % count, s) for s in exits[part] if s.other != came_from]
        if came_from < 0:  # the first part goes all the way round before it leaves by its start
            onward = [(at or count, seam) for at, seam in onward]
        steps: list[Array | Seam] = []
        done = 0
        for at, seam in sorted(onward):
            steps += [ring[done : at + 1], seam]
            done = at
        pending += [ring[done:], *reversed(steps)]
    return np.concatenate(pieces)[:-1]  # the last point repeats the first
