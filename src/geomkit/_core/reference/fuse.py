"""The clustering loop of weighted box fusion (Solovyev et al., 2021), by speculative execution.

The plain loop takes one row at a time, which is slow in NumPy. But a row depends only on the rows
near it, so this gets the same result in a few rounds:

1. Guess a partition of the rows into *parts* that do not interact, such as one for each object.
2. Run the loop on all parts side by side: step k decides the k-th row of every part.
3. Check each row against the clusters of the other parts, as they were at that row's turn.
4. Where such a cluster fits a row better, repartition, and repeat for the parts that changed.

Each round corrects at least the earliest wrong decision. Two or three usually correct all.
`../clusters.py` explains blends and states.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Bools, Floats, Ints, batches, expand, owners_of, run_lengths, run_starts
from geomkit._core.shapes import Candidates, Divisor, Kind, Shapes

if TYPE_CHECKING:
    from geomkit._fusion import Blend, FusionRule

# Parts that compete for a row are united, which settles them in one round. But a part takes one
# step a row, so if the union would be this many times its largest part, only those rows move.
_MOST_GROWTH = 32
# The bound on an overlap that envelopes give has rounding of its own, so it gets this slack.
_SLACK = 1 - 1e-5


def cluster(candidates: Candidates, blend: Blend, rule: FusionRule, weights: Floats) -> Ints:
    """Return the turn at which each row's cluster began, or -1 for a row without one."""
    return _Clustering(blend, candidates, rule, weights).settle()


class _Parts(NamedTuple):
    rows: Ints  # part after part, each by falling score
    starts: Ints
    sizes: Ints
    of_row: Ints

    @classmethod
    def of(cls, labels: Ints, scores: Floats) -> _Parts:
        rows = _core.best_first(scores, labels)
        starts = run_starts(labels.take(rows))
        sizes, of_row = run_lengths(starts, len(rows)), np.empty_like(rows)
        of_row[rows] = owners_of(sizes)
        return cls(rows, starts, sizes, of_row)


class _Clustering:
    """The decision of each row so far. State k is that of row k, and a turn is a rank by score."""

    def __init__(
        self, blend: Blend, candidates: Candidates, rule: FusionRule, weights: Floats
    ) -> None:
        self._blend, self._candidates, self._threshold = blend, candidates, rule.threshold
        self._weights, count = weights, len(weights)
        self._can_seed = np.ones(count, dtype=bool) if rule.can_seed is None else rule.can_seed
        self._turn = np.empty(count, dtype=np.int64)
        self._turn[_core.best_first(candidates.scores, candidates.key)] = np.arange(count)
        self._seed = np.empty(count, dtype=np.int64)  # of the row's cluster, or -1
        self._overlap = np.empty(count)  # at which it joined, or the threshold
        self._until = np.empty(count, dtype=np.int64)  # the turn at which its state was replaced
        self._sources = _SourceSets(rule.sources.numbered(), count)

    def settle(self) -> Ints:
        """Run rounds until no row is misplaced."""
        scores = self._candidates.scores
        # The first guess is NMM at half the threshold, which rarely splits one object's rows.
        guess = _core.group(self._candidates, self._threshold / 2)
        labels, changed = np.empty_like(guess.members), guess.members
        labels[guess.members] = owners_of(guess.sizes)
        while len(changed):
            parts = _Parts.of(labels, scores)
            stale = np.zeros(len(parts.starts), dtype=bool)
            stale[parts.of_row.take(changed)] = True
            self._run(parts, stale.nonzero()[0])
            labels, changed = _repartitioned(parts, *self._misplaced(parts, stale))
        return np.where(self._seed >= 0, self._turn.take(self._seed), -1)

    def _run(self, parts: _Parts, which: Ints) -> None:
        """Decide the rows of these parts afresh. Step k takes the k-th row of each."""
        which = which.take(_core.best_first(parts.sizes.take(which)))
        starts, sizes = parts.starts.take(which), parts.sizes.take(which)
        rows = parts.rows.take(expand(starts, sizes))
        self._blend.restart(rows)
        self._sources.restart(rows)
        self._seed[rows] = np.where(self._can_seed.take(rows), rows, -1)
        self._until[rows] = self._can_seed.take(rows) * len(self._turn)
        self._overlap[rows] = self._threshold

        # The latest state of each cluster, from its part's start on, and how many each part has.
        latest = parts.rows.copy()
        counts = self._can_seed.take(latest.take(starts)).astype(np.int64)
        still_going = (-sizes).searchsorted(-np.arange(1, sizes[0]))
        for step, going in enumerate(still_going.tolist(), 1):
            starts, counts = starts[:going], counts[:going]
            rows = parts.rows.take(starts + step)
            slots, part = expand(starts, counts), owners_of(counts)
            asking, states = rows.take(part), latest.take(slots)
            hits, overlaps = self._joinable(asking, states)
            if len(hits):
                best = _best_of_each(overlaps, part.take(hits))
                hits = hits.take(best)
                joining = asking.take(hits)
                self._join(joining, states.take(hits), overlaps.take(best))
                latest[slots.take(hits)] = joining
            latest[starts + counts] = rows
            counts += self._seed.take(rows) == rows

    def _joinable(self, rows: Ints, states: Ints) -> tuple[Ints, Floats]:
        """Return which rows could join their states, and at what overlap."""
        free = self._sources.lacking(states, rows)
        overlaps = self._blend.overlaps(
            rows.take(free), states.take(free), self._candidates.divisor
        )
        enough = overlaps > self._threshold
        return free[enough], overlaps[enough]

    def _join(self, rows: Ints, states: Ints, overlaps: Floats) -> None:
        self._seed[rows] = seeds = self._seed.take(states)
        self._overlap[rows] = overlaps
        self._until[states], self._until[rows] = self._turn.take(rows), len(self._turn)
        self._sources.join(rows, states)
        self._blend.join(rows, states, seeds, self._weights)

    def _misplaced(self, parts: _Parts, stale: Bools) -> tuple[Ints, Ints]:
        """Return the rows that belong in a cluster of another part, and the best such part."""
        found = [(parts.rows[:0], parts.rows[:0], self._overlap[:0])]
        for rows, states in self._foreign_states(parts, stale):
            hits, overlaps = self._joinable(rows, states)
            rows, seeds = rows.take(hits), self._seed.take(states.take(hits))
            is_older = self._turn.take(seeds) < self._turn.take(self._seed.take(rows))
            own = self._overlap.take(rows)
            better = (overlaps > own) | ((overlaps == own) & is_older)
            found.append((rows[better], seeds[better], overlaps[better]))
        rows, seeds, overlaps = map(np.concatenate, zip(*found, strict=True))
        oldest_first = self._turn.take(seeds).argsort()
        best = oldest_first.take(_best_of_each(overlaps[oldest_first], rows[oldest_first]))
        return rows.take(best), parts.of_row.take(seeds.take(best))

    def _foreign_states(self, parts: _Parts, stale: Bools) -> Iterator[tuple[Ints, Ints]]:
        """Yield rows, each with a state of another part that was near it and current at its turn.

        A stale part is one that ran again in this round. Other pairs were checked earlier.
        """
        states = self._blend.extents[parts.rows]
        # The envelope of a part's states, with their least area, bounds the overlap with any.
        states[:, 2:4] *= -1
        states[states[:, 4] == 0, 4] = np.inf
        reach = np.minimum.reduceat(states, parts.starts)
        reach[:, 2:4] *= -1
        reach[reach[:, 4] == np.inf, 4] = 0
        is_stale, key = stale.take(parts.of_row), self._candidates.key
        for asking, asked in ((is_stale, np.ones_like(stale)), (~is_stale, stale)):
            rows, near = asking.nonzero()[0], asked.nonzero()[0]
            firsts = parts.rows.take(parts.starts.take(near))
            i, j, _ = _core.pairs(
                _as_boxes(self._blend.shapes.extents[rows]),
                _as_boxes(reach[near]),
                Divisor.SMALLER,
                self._threshold * _SLACK,
                *(() if key is None else (key.take(rows), key.take(firsts))),
            )
            rows, near = rows.take(i), near.take(j)
            foreign = parts.of_row.take(rows) != near
            rows, near = rows[foreign], near[foreign]
            starts, sizes = parts.starts.take(near), parts.sizes.take(near)
            for batch in batches(sizes):
                row = rows[batch].repeat(sizes[batch])
                state = parts.rows.take(expand(starts[batch], sizes[batch]))
                turn = self._turn.take(row)
                was_current = (self._turn.take(state) < turn) & (turn < self._until.take(state))
                yield row[was_current], state[was_current]


class _SourceSets:
    """The sources that each state holds, as bits. Without sources, no state holds any."""

    def __init__(self, ids: Ints | None, count: int) -> None:
        self._byte, self._bit = np.zeros(count, np.int64), np.zeros(count, np.uint8)
        if ids is not None:
            self._byte, self._bit = ids >> 3, (1 << (ids & 7)).astype(np.uint8)
        width = int(self._byte.max()) + 1
        _checks.dense_size(count, width, "`sources`", "fewer sources, or fuse in parts")
        self._held = np.empty((count, width), dtype=np.uint8)

    def restart(self, rows: Ints) -> None:
        self._held[rows] = 0
        self._held[rows, self._byte.take(rows)] = self._bit.take(rows)

    def join(self, rows: Ints, states: Ints) -> None:
        self._held[rows] |= self._held.take(states, axis=0)

    def lacking(self, states: Ints, rows: Ints) -> Ints:
        """Return which states hold nothing from their row's source."""
        held = self._held[states, self._byte.take(rows)] & self._bit.take(rows)
        return (held == 0).nonzero()[0]  # type: ignore[no-any-return]


def _as_boxes(extents: Floats) -> Shapes:
    """Return the envelopes, with the areas of the shapes within them."""
    return _core.laid_out(Shapes(Kind.BOXES, np.ascontiguousarray(extents[:, :4]), extents))


def _best_of_each(values: Floats, owners: Ints) -> Ints:
    """Return the place of each owner's first highest value."""
    order = _core.best_first(values, owners)
    return order.take(run_starts(owners.take(order)))


def _repartitioned(parts: _Parts, rows: Ints, claimants: Ints) -> tuple[Ints, Ints]:
    """Return labels that put `rows` with their claimants, and the rows of the changed parts."""
    homes = parts.of_row.take(rows)
    involved, ends = np.unique(np.concatenate([homes, claimants]), return_inverse=True)
    sizes = parts.sizes.take(involved)
    dispute = _components(ends[: len(rows)], ends[len(rows) :], len(involved))
    largest = np.zeros_like(sizes)
    np.maximum.at(largest, dispute, sizes)
    unites = np.bincount(dispute, sizes).take(dispute) <= _MOST_GROWTH * largest.take(dispute)

    renamed = np.arange(len(parts.starts))
    renamed[involved[unites]] = involved.take(dispute[unites])
    labels = renamed.take(parts.of_row)
    labels[rows] = renamed.take(claimants)
    return labels, parts.rows.take(expand(parts.starts.take(involved), sizes))


def _components(a: Ints, b: Ints, count: int) -> Ints:
    """Label the connected components of edges `a` to `b`, each by the lowest of its nodes."""
    root = np.arange(count)
    while (apart := a != b).any():
        a, b = a[apart], b[apart]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while ((above := root.take(root)) != root).any():
            root = above
        a, b = root.take(a), root.take(b)
    return root
