"""The greedy one-to-one matcher."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Bools, Ints

# With this few pairs, the fixed cost of a wave is more than a plain loop takes.
_FEW_PAIRS = 100


def assign(i: Ints, j: Ints) -> Bools:
    """Return which pairs are accepted when each, in the given order, is if both ends are free."""
    accepted = np.zeros(len(i), dtype=bool)
    place = np.arange(len(i))
    while len(place) > _FEW_PAIRS:
        # A pair that comes first for both its ends is accepted whatever the others do.
        first_for_i, first_for_j = _first_place(i, place), _first_place(j, place)
        accepted[place[(first_for_i == place) & (first_for_j == place)]] = True
        left = (~(accepted.take(first_for_i) | accepted.take(first_for_j))).nonzero()[0]
        stalled = len(left) > 0.95 * len(place)  # a chain needs one wave a link
        i, j, place = i.take(left), j.take(left), place.take(left)
        if stalled:
            break

    taken_i, taken_j = set(), set()
    for row, column, at in zip(i.tolist(), j.tolist(), place.tolist(), strict=True):
        if row not in taken_i and column not in taken_j:
            taken_i.add(row)
            taken_j.add(column)
            accepted[at] = True
    return accepted


def _first_place(ends: Ints, place: Ints) -> Ints:
    """Return, for each pair, the place of the first pair with the same end."""
    first = np.full(ends.max() + 1, place[-1])
    np.minimum.at(first, ends, place)
    return first.take(ends)
