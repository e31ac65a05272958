"""Which concepts of a finite class take part in an exact cover of the rows by k of them.

It is a set-partitioning integer program. A concept is dropped only when HiGHS shows it infeasible.
"""

import numpy as np

from fastrecover.geometry.highs import Solver, check
from fastrecover_kernels.jit import Bools, Ints

MAX_SIDE = 5000  # Concepts, and distinct rows: the table is dense, and has this squared in cells.
_ITERATIONS = 200_000  # Of the simplex method, over all solves: unlike a time limit, repeatable.
_NODES = 1000  # Of branch and bound, in one solve.
_ENTRIES = 1_500_000  # Of the matrix, summed over all solves.


def in_some_partition(concepts: Bools, k: int) -> Bools:
    """False for each concept that is surely not among k non-empty ones that partition the rows.

    Each solve looks for a partition with a concept not yet seen in one, until there is none. If
    HiGHS cannot decide within the limits on work, the rest are kept, which is always safe.
    """
    import highspy
    from scipy.sparse import csc_array

    table, place = _distinct(concepts)
    count = len(table)
    # Each row is covered once: the first is, and each as often as the one before. For intervals
    # and other ordered classes these differences are far sparser than the rows themselves.
    steps = np.diff(table.T.view(np.int8), axis=0, prepend=np.int8(0))
    sparser = np.count_nonzero(steps) < np.count_nonzero(table)
    cover = (np.arange(len(steps)) == 0) | (not sparser)
    matrix = csc_array(np.vstack([np.ones((2, count), np.int8), steps if sparser else table.T]))

    # The constraints: at least one unseen concept, k concepts in all, and the cover.
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.a_matrix_.start_, lp.a_matrix_.index_ = matrix.indptr, matrix.indices
    lp.a_matrix_.value_ = matrix.data.astype(float)
    lp.row_lower_, lp.row_upper_ = np.r_[1.0, k, cover], np.r_[float(k), k, cover]
    filled: Bools = np.count_nonzero(table, axis=1) > 0
    unseen = filled.copy()
    lp.col_cost_, lp.col_lower_, lp.col_upper_ = np.zeros(count), np.zeros(count), filled.tolist()
    lp.integrality_ = [highspy.HighsVarType.kInteger] * count
    solver = Solver(mip_max_nodes=_NODES)
    check(solver.highs.passModel(lp))
    iterations = 0
    for _ in range(max(1, _ENTRIES // matrix.nnz)):
        if (status := solver.run()) == "kInfeasible":
            return (filled & ~unseen)[place]
        iterations += solver.highs.getInfo().simplex_iteration_count
        if status != "kOptimal" or iterations > _ITERATIONS:
            break
        for concept in np.flatnonzero(np.round(solver.highs.getSolution().col_value)).tolist():
            unseen[concept] = False
            check(solver.highs.changeCoeff(0, concept, 0))
    return filled[place]


def _distinct(concepts: Bools) -> tuple[Bools, Ints]:
    """The table without repeated rows of X or repeated concepts, and each concept's place in it."""
    advice = "which is the limit when k is given: leave k out"
    if len(concepts) > MAX_SIDE:
        raise ValueError(f"concepts lists more than {MAX_SIDE:,} concepts, {advice}")
    if (rows := distinct_rows(concepts, MAX_SIDE)) is None:
        raise ValueError(f"concepts tells more than {MAX_SIDE:,} rows apart, {advice}")
    table = concepts[:, rows]
    firsts, place = np.unique(np.packbits(table, axis=1), True, True, axis=0)[1:]
    return table[firsts], place.ravel()


def distinct_rows(concepts: Bools, most: int) -> list[int] | None:
    """One row of X for each pattern of concepts that hold it, or None if there are over `most`."""
    rows: dict[bytes, int] = {}
    for start in range(0, concepts.shape[1], most):
        packed = np.packbits(concepts[:, start : start + most].T, axis=1)
        rows |= {pattern.tobytes(): row for row, pattern in enumerate(packed, start)}
        if len(rows) > most:
            return None
    return list(rows.values())
