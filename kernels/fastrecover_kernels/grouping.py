"""Sorting rows by their codes, in no more memory than the result."""

from fastrecover_kernels.jit import Ints, kernel


@kernel
def sort_by_code(codes: Ints, order: Ints, ends: Ints) -> None:
    """Write the rows to `order`, stably by code, and c's end to a zeroed ends[c + 1]."""
    for code in codes:
        ends[code + 1] += 1
    start = 0
    for slot in range(len(ends)):
        ends[slot], start = start, start + ends[slot]
    for row in range(len(codes)):
        order[ends[codes[row] + 1]] = row
        ends[codes[row] + 1] += 1
