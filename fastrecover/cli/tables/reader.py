"""A file's columns, whatever its format."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PIECE_VALUES, _PIECE_ROWS = 2**22, 2**18


class TableReader(ABC):
    """`n` rows. The first `width` of the named columns are features unless they are set aside.

    A column without a name of its own is called by its number, and is listed in `unnamed`.
    """

    n: int
    names: Sequence[str]
    width: int
    unnamed: Sequence[int] = ()

    @abstractmethod
    def points(self, columns: Sequence[int]) -> NDArray[Any]:
        """These columns as one table of numbers, mapped from a file."""

    @abstractmethod
    def cells(self, columns: Sequence[int], start: int, stop: int) -> list[NDArray[Any]]:
        """Each column's values in these rows: numbers or text, and None where one is missing."""

    def holds_words(self, column: int) -> bool:
        """Whether the column has text, none of which even begins like a number."""
        return False

    def find(self, name: str, option: str) -> int:
        """The column with this name, in any letter case if that leaves no doubt."""
        found = [at for at, own in enumerate(self.names) if own == name] or [
            at for at, own in enumerate(self.names) if folded(own) == folded(name)
        ]
        if len(found) > 1:
            raise ValueError(f"{option}: {len(found)} columns are called {name!r}")
        if not found:
            raise ValueError(f"{option}: there is no column {name!r}, only {listed(self.names)}")
        return found[0]


def pieces(n: int, width: int = 1) -> Iterator[tuple[int, int]]:
    """Ranges of rows that are small enough to hold in memory."""
    size = max(1, min(_PIECE_ROWS, _PIECE_VALUES // width))
    return ((start, min(start + size, n)) for start in range(0, n, size))


def spool(folder: Path, n: int, read: Callable[[int, int], NDArray[Any]]) -> NDArray[Any]:
    """Copy n rows to a scratch file, a piece at a time, and map it."""
    first, path = read(0, 1), folder / "points"
    with path.open("wb") as file:
        for start, stop in pieces(n, first.shape[1]):
            file.write(np.ascontiguousarray(read(start, stop)).data)
    return np.memmap(path, first.dtype, "r", shape=(n, first.shape[1]))


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def listed(values: Sequence[Any], most: int = 12) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(f"{value!r:.60}" for value in values[:most]) + more
