"""NumPy's files. Nothing in them is unpickled."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.reader import TableReader, listed, spool
from fastrecover.points.columns import pieces
from fastrecover.validation import check_dtype, check_shape

_DAMAGED = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


class ArrayReader(TableReader):
    """A 2-D array with columns numbered from 0, and named 1-D arrays beside it."""

    def __init__(self, matrix: NDArray[Any], beside: Mapping[str, Any], scratch: Path) -> None:
        self._matrix, self._scratch = matrix, scratch
        self._columns = [*matrix.T, *beside.values()]
        self.n, self.width = matrix.shape
        self.names = [*map(str, range(self.width)), *beside]

    def points(self, columns: Sequence[int], named: bool) -> NDArray[Any]:
        first, last = columns[0], columns[-1]
        if max(columns) >= self.width:
            raise ValueError(f"--features: {self.names[max(columns)]!r} is not in the 2-D array")
        if list(columns) == list(range(first, last + 1)):
            return self._matrix[:, first : last + 1]
        parts = (self._matrix[a:b, columns] for a, b in pieces(self.n, len(columns)))
        return spool(self._scratch, self.n, parts)

    def cells(self, columns: Sequence[int], start: int, stop: int) -> list[NDArray[Any]]:
        return [_plain(self._columns[column][start:stop]) for column in columns]


def _plain(values: NDArray[Any]) -> NDArray[Any]:
    """Numbers as they are, and anything else as text."""
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "replace")
    return values if values.dtype.kind in "biuf" else values.astype(str)


def open_npy(path: Path, scratch: Path, labels: bool) -> TableReader:
    """`labels` may also be a 1-D array, or the records of an earlier output."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except _DAMAGED as error:
        hint = "; save text with .astype(str)" if "Python objects" in str(error) else ""
        raise ValueError(
            f"{path} is not a whole .npy file of plain values: {error}{hint}"
        ) from error
    if labels and array.ndim == 1:
        beside = {name: array[name] for name in array.dtype.names or ()} or {"label": array}
        return ArrayReader(np.empty((len(array), 0)), beside, scratch)
    return ArrayReader(_checked(array, path), {}, scratch)


def open_npz(path: Path, scratch: Path, array: str | None) -> TableReader:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: np.asarray(value) for name, value in archive.items()}
    except _DAMAGED as error:
        raise ValueError(f"{path} is not a whole .npz file of plain values: {error}") from error
    tables = [name for name, value in arrays.items() if value.ndim == 2]
    name = array or (tables[0] if len(tables) == 1 else "X")
    if name not in tables:
        choice = f"choose among {listed(tables)} with --array" if tables else "it has none"
        raise ValueError(f"{path} has no 2-D array {name!r}: {choice}")
    matrix = _checked(arrays[name], path)
    n = len(matrix)
    beside = {k: v.ravel() for k, v in arrays.items() if k != name and v.shape in ((n,), (n, 1))}
    return ArrayReader(matrix, beside, scratch)


def _checked(matrix: NDArray[Any], path: Path) -> NDArray[Any]:
    check_dtype(matrix.dtype, path.name)
    check_shape(matrix.shape, path.name)
    return matrix
