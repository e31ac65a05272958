"""Lists of row numbers: those of each cluster or chunk, and where a row is in one."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastrecover_kernels.grouping import sort_by_code
from fastrecover_kernels.jit import Floats, Ints


def row_type(n: int) -> type[np.integer]:
    """The smallest type that numbers n rows: row lists must fit in a few bytes a point."""
    return np.int32 if n < 2**31 else np.int64


def find_sorted(values: Ints, wanted: Ints, sorter: Ints | None = None) -> Ints:
    """The position of each wanted value, or -1. `values` ascend, or do so in `sorter`'s order."""
    if not len(values):
        return np.full(len(wanted), -1)
    ranks = np.searchsorted(values, wanted, sorter=sorter) % len(values)
    positions = ranks if sorter is None else sorter[ranks]
    return np.where(values[positions] == wanted, positions, -1)


def rows_by_chunk(rows: Ints, starts: Ints) -> dict[int, Ints]:
    """For each chunk that holds some of `rows`, their places in `rows`. `starts` ends with n."""
    order = rows.argsort()
    places = np.split(order, rows[order].searchsorted(starts[1:-1]))
    return {chunk: at for chunk, at in enumerate(places) if len(at)}


def rows_by_code(codes: Ints, count: int) -> list[Ints]:
    """For each code from 0 to count - 1, its rows in ascending order. Code -1 is left out."""
    order, ends = np.empty(len(codes), row_type(len(codes))), np.zeros(count + 1, np.int64)
    sort_by_code(np.require(codes, np.int32, ["C", "W"]), order, ends)
    return [order[start:stop] for start, stop in pairwise(ends.tolist())]


def groups(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each code that occurs, other than -1, with its rows."""
    for code, rows in enumerate(rows_by_code(codes, int(codes.max(initial=-1)) + 1)):
        if len(rows):
            yield code, rows


def first_equal(X: Floats, keys: Ints) -> Ints:
    """For each row, the first row that equals it. `keys` are the rows' `fingerprints`.

    A collision can hide a repeat, but never invent one.
    """
    own = np.arange(len(X))
    if np.diff(np.sort(keys)).all():  # The usual case, and far quicker to rule out than to group.
        return own
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.where((X[firsts[groups]] == X).all(axis=1), firsts[groups], own)
