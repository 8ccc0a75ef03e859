"""Optimal assignment: a matching of the greatest weight, by SciPy's solvers.

Their time is at least quadratic, so the rows are solved in groups, each free to claim any column.
If no two groups claim the same column, no matching can weigh more. Groups that do are joined and
solved again. So time follows the size of the disputes, even where pairs connect the whole scene.
"""

from __future__ import annotations

from itertools import pairwise, starmap

import numpy as np

from geomkit import _checks, _core
from geomkit._arrays import Bools, Floats, Ints, run_lengths, run_starts

# A matrix with up to this many cells, or this many for each pair, is solved as a dense one.
_FEW_CELLS, _CELLS_A_PAIR = 2**16, 16
# A dispute can spread by one row a round, and a large one is costly to solve again and again. So
# after this many rounds, or once a group has this share of the rows, all pairs join their rows.
_MOST_ROUNDS, _LARGE_SHARE = 32, 1 / 32


def assign(i: Ints, j: Ints, weights: Floats) -> Bools:
    """Return which pairs to accept, no two with a row in common, for the greatest total weight.

    Pairs are distinct and sorted by `i`, then `j`. No weight is below 0 or above 2.

    Examples:
        >>> assign(np.array([0, 0, 1]), np.array([0, 1, 0]), np.array([0.9, 0.6, 0.6])).tolist()
        [False, True, True]
    """
    _checks.optional("scipy.sparse", "`assignment='optimal'`")
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(i):
        return np.zeros(0, bool)
    rows, columns = int(i[-1]) + 1, int(j.max()) + 1
    if _is_dense(rows, columns, len(i)):
        return _solve_dense(i, j, weights, rows, columns)

    def groups_joined_by(links: Bools) -> Ints:
        ends = i[links].astype(np.int32), (rows + j[links]).astype(np.int32)
        graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(rows + columns,) * 2)
        return np.asarray(connected_components(graph, directed=False)[1][:rows], np.int64)

    claimed, ever_claimed, rounds = np.zeros(len(i), bool), np.zeros(len(i), bool), 0
    claimed[_core.best_first(weights, i)[run_starts(i)]] = True  # each row is a group
    while len(disputed := i[claimed & (np.bincount(j[claimed], minlength=columns) > 1)[j]]):
        rounds += 1
        ever_claimed |= claimed
        groups = groups_joined_by(ever_claimed)
        if rounds > _MOST_ROUNDS or np.bincount(groups).max() > _LARGE_SHARE * rows:
            groups = groups_joined_by(np.ones(len(i), bool))
        again = np.isin(groups, groups[disputed])[i].nonzero()[0]
        again = again[groups[i[again]].argsort(kind="stable")]
        claimed[again] = _solve_each(groups[i[again]], i[again], j[again], weights[again])
    return claimed


def _is_dense(rows: int, columns: int, pairs: int) -> bool:
    return rows * columns <= max(_FEW_CELLS, _CELLS_A_PAIR * pairs)


def _solve_each(groups: Ints, i: Ints, j: Ints, weights: Floats) -> Bools:
    """Solve the pairs of each group alone. They are sorted by group."""
    starts, accepted = run_starts(groups), np.empty(len(i), bool)
    (i, heights), (j, widths) = _renumbered(groups, i, starts), _renumbered(groups, j, starts)
    parts = starmap(slice, pairwise([*starts.tolist(), len(i)]))
    for part, height, width in zip(parts, heights, widths, strict=True):
        solve = _solve_dense if _is_dense(height, width, part.stop - part.start) else _solve_sparse
        accepted[part] = solve(i[part], j[part], weights[part], height, width)
    return accepted


def _renumbered(groups: Ints, ends: Ints, starts: Ints) -> tuple[Ints, list[int]]:
    """Return the `ends` numbered from 0 within each group, and how many each group has."""
    numbers = np.unique(groups << 31 | ends, return_inverse=True)[1]
    numbers -= np.minimum.reduceat(numbers, starts).repeat(run_lengths(starts, len(ends)))
    return numbers, (np.maximum.reduceat(numbers, starts) + 1).tolist()


def _solve_dense(i: Ints, j: Ints, weights: Floats, rows: int, columns: int) -> Bools:
    """A cell that is no pair weighs 0, so it stands for leaving its row and column unmatched."""
    from scipy.optimize import linear_sum_assignment

    table, partners = np.zeros((rows, columns)), np.full(rows, -1)
    table[i, j] = weights
    matched, chosen = linear_sum_assignment(table, maximize=True)
    partners[matched] = chosen
    return np.asarray(partners[i] == j)


def _solve_sparse(i: Ints, j: Ints, weights: Floats, rows: int, columns: int) -> Bools:
    """The solver matches every row, so each gets a column of its own that stands for no match."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    own = np.arange(rows)
    ends = (
        np.concatenate([i, own]).astype(np.int32),
        np.concatenate([j, columns + own]).astype(np.int32),
    )
    costs = 3 - np.concatenate([weights, np.zeros(rows)])  # a cost of 0 would be no pair
    partners = min_weight_full_bipartite_matching(
        csr_array((costs, ends), shape=(rows, columns + rows))
    )[1]
    return np.asarray(partners[i] == j)
