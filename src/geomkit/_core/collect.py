"""Join batches of overlapping pairs, unless there are too many to hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from geomkit._core import threads
from geomkit._core.shapes import Pairs

# 3 GiB of (i, j, overlap), and two or three times that while they are joined.
MAX_PAIRS = 2**27
# More pairs than this are only counted at first, so that a refusal takes 200 MB at most.
_HELD_UNCOUNTED = 2**23

Search = Callable[[], Sequence[Iterable[Pairs]]]


def collect(search: Search) -> Pairs:
    """Return all batches of all the parts that `search` returns, in their order.

    The parts may run on several threads, and `search` may be called twice.
    """
    batches = _hold(search(), _HELD_UNCOUNTED)
    if batches is None:
        batches = _hold(search(), MAX_PAIRS) or []
    if len(batches) == 1:
        return batches[0]
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    i, j, overlap = map(np.concatenate, zip(none, *batches, strict=True))
    return i, j, overlap


def _hold(parts: Sequence[Iterable[Pairs]], most_held: int) -> list[Pairs] | None:
    """Return the batches, or None if they hold more pairs than `most_held`."""
    held: list[list[Pairs]] = [[] for _ in parts]
    counts = [0] * len(parts)  # one for each part, so that no two threads add to one number

    def run(place: int) -> Iterator[None]:
        for batch in parts[place]:
            counts[place] += len(batch[0])
            if (total := sum(counts)) > MAX_PAIRS:
                raise ValueError(
                    f"More than {MAX_PAIRS:,} pairs overlap, which is the limit. Raise the "
                    "threshold or `min_overlap`, or suppress duplicates first."
                )
            if total <= most_held:
                held[place].append(batch)
            yield

    threads.exhaust([run(place) for place in range(len(parts))])
    return [batch for part in held for batch in part] if sum(counts) <= most_held else None
