"""A file's columns, whatever its format, and what the user has said about reading them."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.points.columns import ColumnTable
from fastrecover.validation import listed


@dataclass(frozen=True)
class ReadOptions:
    """Columns are given by name. A separator or header of None is left to be worked out."""

    labels: Mapping[str, str] = field(default_factory=dict)  # As {"--truth": a column or a file}.
    id: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    show: Sequence[str] = ()
    array: str | None = None
    separator: str | None = None
    header: bool | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8-sig"

    def mentioned(self) -> set[str]:
        """The names of columns in these options, folded."""
        given = [*self.labels.values(), self.id, *self.features, *self.ignore, *self.show]
        return {folded(name) for value in given if value for name in (value, *value.split(","))}


class TableReader(ABC):
    """`n` rows. The first `width` of the named columns are features unless they are set aside."""

    n: int
    names: Sequence[str]
    width: int

    @abstractmethod
    def points(self, columns: Sequence[int], named: bool) -> ColumnTable | NDArray[Any]:
        """These columns as numbers, mapped from a file. `named` ones must all be features."""

    @abstractmethod
    def cells(self, columns: Sequence[int], rows: slice) -> list[NDArray[Any]]:
        """Each column's values in these rows: numbers or text, and None where one is missing."""

    def matches(self, name: str) -> list[int]:
        """The columns with this name, or else with this name in another letter case."""
        found = [at for at, own in enumerate(self.names) if own == name]
        return found or [at for at, own in enumerate(self.names) if folded(own) == folded(name)]

    def find(self, name: str, option: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(f"{option}: {len(found)} columns are called {name!r}")
        if not found:
            raise ValueError(f"{option}: there is no column {name!r}, only {listed(self.names)}")
        return found[0]

    def find_all(self, values: Sequence[str], option: str) -> list[int]:
        names = [name for v in values for name in ([v] if v in self.names else v.split(","))]
        return list(dict.fromkeys(self.find(name, option) for name in names))

    def _spool(self, parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """Copy the rows, which come in parts, to a scratch file that lasts as long as its map."""
        with TemporaryFile() as file:
            for part in parts:
                file.write(np.ascontiguousarray(part).data)
            return np.memmap(file, part.dtype, "r", shape=(self.n, part.shape[1]))


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()
