"""NumPy's files. Nothing in them is unpickled."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.reader import TableReader
from fastrecover.points.columns import pieces
from fastrecover.validation import as_table, listed

_DAMAGED = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)
_NOT_PLAIN = "{} is not a whole NumPy file of plain values (save text with .astype(str)): {}"


class ArrayReader(TableReader):
    """A 2-D array with columns numbered from 0, and named 1-D arrays beside it."""

    def __init__(self, matrix: NDArray[Any], beside: Mapping[str, Any]) -> None:
        self._matrix, self._columns = matrix, [*matrix.T, *beside.values()]
        self.n, self.width = matrix.shape
        self.names = [*map(str, range(self.width)), *beside]

    def points(self, columns: Sequence[int], named: bool) -> NDArray[Any]:
        first, last = columns[0], columns[-1]
        if max(columns) >= self.width:
            raise ValueError(f"--features: {self.names[max(columns)]!r} is not in the 2-D array")
        if list(columns) == list(range(first, last + 1)):
            return self._matrix[:, first : last + 1]
        return self._spool(self._matrix[rows, columns] for rows in pieces(self.n, len(columns)))

    def cells(self, columns: Sequence[int], rows: slice) -> list[NDArray[Any]]:
        return [_plain(self._columns[column][rows]) for column in columns]


def _plain(values: NDArray[Any]) -> NDArray[Any]:
    """Numbers as they are, and anything else as text."""
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "replace")
    return values if values.dtype.kind in "biuf" else values.astype(str)


def open_npy(path: Path, labels: bool) -> TableReader:
    """`labels` may also be a 1-D array, or the records of an earlier output."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except _DAMAGED as error:
        raise ValueError(_NOT_PLAIN.format(path, error)) from error
    if labels and array.ndim == 1:
        beside = {name: array[name] for name in array.dtype.names or ()} or {"label": array}
        return ArrayReader(np.empty((len(array), 0)), beside)
    return ArrayReader(as_table(array, path.name), {})


def open_npz(path: Path, array: str | None) -> TableReader:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: np.asarray(value) for name, value in archive.items()}
    except _DAMAGED as error:
        raise ValueError(_NOT_PLAIN.format(path, error)) from error
    tables = [name for name, value in arrays.items() if value.ndim == 2]
    name = array or (tables[0] if len(tables) == 1 else "X")
    if name not in tables:
        choice = f"choose among {listed(tables)} with --array" if tables else "it has none"
        raise ValueError(f"{path} has no 2-D array {name!r}: {choice}")
    n = len(matrix := as_table(arrays.pop(name), path.name))
    beside = {name: own.ravel() for name, own in arrays.items() if own.shape in ((n,), (n, 1))}
    return ArrayReader(matrix, beside)
