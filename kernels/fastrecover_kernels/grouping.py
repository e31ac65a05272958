"""Sorting rows by their codes, in no more memory than the result."""

from fastrecover_kernels.jit import Ints, kernel


@kernel
def sort_by_code(codes: Ints, order: Ints, ends: Ints) -> None:
    """Write the rows to `order`, stably by code, and where each code ends to the zeroed `ends`."""
    for code in codes:
        ends[code] += 1
    start = 0
    for code in range(len(ends)):
        ends[code], start = start, start + ends[code]
    for row in range(len(codes)):
        order[ends[codes[row]]] = row
        ends[codes[row]] += 1
