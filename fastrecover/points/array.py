"""Points in an array, a memory map or a Zarr or HDF5 store, converted only a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.points.source import UNLABELLED, Codes, Points, TopK, Visitor, merge
from fastrecover.validation import (
    as_floats,
    as_table,
    check_dtype,
    check_finite,
    check_shape,
    float_type,
)
from fastrecover_kernels.jit import Floats, Ints

_BLOCK_BYTES = 2**24  # Small enough to stay in cache between the steps that read a block.
_BLOCK_ROWS = 2**18


class ArrayPoints(Points):
    def __init__(self, value: Any, name: str = "X", first_row: int = 0) -> None:
        self.table = as_table(value, name)
        self.name = name
        self.first_row = first_row
        self.n, self.m = self.table.shape
        self.dtype = float_type(self.table.dtype)
        self._finite = False

    def blocks(self) -> Iterator[tuple[int, Floats]]:
        """Each block's first row and its values. The first full pass also validates them."""
        size = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES // (self.m * self.dtype.itemsize)))
        for start in range(0, self.n, size):
            block = as_floats(
                self._read(slice(start, start + size)), self.name, self.first_row + start
            )
            if not self._finite:
                check_finite(block, self.name, self.first_row + start)
            yield start, block
        self._finite = True

    def validate(self) -> None:
        """Raise for the first row that is not finite, if there is one."""
        for _ in self.blocks():
            pass

    def take(self, rows: Ints) -> Floats:
        try:
            floats = as_floats(self._read(rows), self.name)
            if not self._finite:
                check_finite(floats, self.name)
            return floats
        except ValueError as error:
            fault = error
        self.validate()  # Names the first bad row of the table, where `fault` counts within `rows`.
        raise fault

    def scan(self, visit: Visitor, codes: Codes | None = None) -> tuple[Codes, Sequence[TopK]]:
        codes = self._blank() if codes is None else codes
        lists: Sequence[TopK] = []
        for start, block in self.blocks():
            found = visit(block, self.first_row + start, codes[start : start + len(block)])
            lists = merge(lists, found)
        self.passes += 1
        return codes, lists

    def map(self, function: Callable[[Floats], Any], dtype: np.dtype[Any]) -> Any:
        values = np.empty(self.n, dtype)
        for start, block in self.blocks():
            values[start : start + len(block)] = function(block)
        return values

    def put(self, codes: Codes | None, rows: Ints, values: Ints) -> Codes:
        codes = self._blank() if codes is None else codes
        codes[rows] = values
        return codes

    def get(self, codes: Codes, rows: Ints) -> Ints:
        return codes[rows]

    def _read(self, rows: slice | Ints) -> NDArray[Any]:
        if isinstance(rows, slice) or not self.table.flags.c_contiguous:
            return self.table[rows]
        return self.table.take(rows, axis=0)

    def _blank(self) -> Ints:
        return np.full(self.n, UNLABELLED, np.int32)


class StoredPoints(ArrayPoints):
    """A Zarr or HDF5 array, of which only the rows in use are in memory."""

    def __init__(self, array: Any, name: str) -> None:
        check_shape(array.shape, name)
        check_dtype(array.dtype, name)
        self.table, self.name, self.first_row, self._finite = array, name, 0, False
        (self.n, self.m), self.dtype = array.shape, float_type(array.dtype)

    def _read(self, rows: slice | Ints) -> NDArray[Any]:
        if isinstance(rows, slice) or not len(rows):
            return self.table[rows if isinstance(rows, slice) else slice(0)]
        ascending, places = np.unique(rows, return_inverse=True)  # As HDF5 demands.
        return self.table[ascending, :][places]
