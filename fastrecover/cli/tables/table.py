"""The input of a command: which columns are the points, the truth and the ids."""

import tempfile
import unicodedata
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.arrays import open_npy, open_npz, plain, read_npy
from fastrecover.cli.tables.database import connect, open_parquet
from fastrecover.cli.tables.delimited import Dialect, open_delimited
from fastrecover.cli.tables.reader import TableReader, folded, listed, pieces
from fastrecover.points import UNLABELLED
from fastrecover_kernels.jit import Ints

_SHOWN = 16  # Columns, at the prompt.


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, by name."""

    truth: str | None = None
    id: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    array: str | None = None


class Table:
    """`X` holds the `features`. With a truth column, `truth` has codes into `classes`."""

    def __init__(self, reader: TableReader, choice: Columns, scratch: Path) -> None:
        if not reader.n:
            raise ValueError("the file has no rows of data")
        self._reader, self.scratch, self.n = reader, scratch, reader.n
        self._id = None if choice.id is None else reader.find(choice.id, "--id")
        self.id_name = None if self._id is None else reader.names[self._id]
        apart = truth_file(choice.truth) if choice.truth not in reader.names else None
        truth = None if apart or choice.truth is None else reader.find(choice.truth, "--truth")
        self._features = _choose_features(reader, choice, truth, self._id)
        self.features = [reader.names[column] for column in self._features]
        self.X = reader.points(self._features)
        self.truth: Ints | None = None
        self.classes: list[Hashable] = []
        if choice.truth is not None:
            self.truth, self.classes = _encode(self._read_truth(truth, apart), self.n)

    def ids(self, start: int, stop: int) -> NDArray[Any]:
        """The ids of these rows, which are their numbers if there is no id column."""
        if self._id is None:
            return np.arange(start, stop)
        return self._reader.cells([self._id], start, stop)[0]

    def describe(self, row: int) -> dict[str, Any]:
        """The cells that help a person to label a row, those that are not features first."""
        others = set(range(len(self._reader.names))) - set(self._features)
        columns = [*sorted(others, key=lambda at: (at != self._id, at)), *self._features][:_SHOWN]
        cells = self._reader.cells(columns, row, row + 1)
        return {self._reader.names[at]: cell[0] for at, cell in zip(columns, cells, strict=True)}

    def _read_truth(self, column: int | None, apart: Path | None) -> Iterator[NDArray[Any]]:
        if column is not None:
            return (self._reader.cells([column], *piece)[0] for piece in pieces(self.n))
        assert apart is not None
        labels = read_npy(apart)
        if labels.shape != (self.n,):
            raise ValueError(f"--truth has shape {labels.shape}, but there are {self.n} rows")
        return (plain(labels[start:stop]) for start, stop in pieces(self.n))


@contextmanager
def open_table(path: Path, choice: Columns, dialect: Dialect) -> Iterator[Table]:
    """Read a file by its suffix. What must be converted is kept in a scratch folder."""
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="fastrecover-", ignore_cleanup_errors=True)
        scratch, suffix = Path(stack.enter_context(folder)), path.suffix.lower()
        if suffix == ".npy":
            reader = open_npy(path, scratch)
        elif suffix == ".npz":
            reader = open_npz(path, scratch, choice.array)
        elif suffix in (".parquet", ".pq"):
            database = stack.enter_context(closing(connect(scratch, "input")))
            reader = open_parquet(database, path.absolute(), scratch)
        elif suffix in (".csv", ".tsv", ".tab", ".txt"):
            database = stack.enter_context(closing(connect(scratch, "input")))
            given = [choice.truth, choice.id, *choice.features, *choice.ignore]
            mentioned = [name for value in given if value for name in (value, *value.split(","))]
            reader = open_delimited(database, path, scratch, dialect, mentioned)
        else:
            raise ValueError(f"{path} must end in .csv, .tsv, .parquet, .npy or .npz")
        yield Table(reader, choice, scratch)


def truth_file(truth: str | None) -> Path | None:
    return Path(truth) if truth and truth.lower().endswith(".npy") else None


def _choose_features(
    reader: TableReader, choice: Columns, truth: int | None, id: int | None
) -> list[int]:
    aside = {truth, id, *_find_all(reader, choice.ignore, "--ignore")}
    if choice.features:
        columns = _find_all(reader, choice.features, "--features")
        if truth in columns:
            raise ValueError("--features must not include the column of --truth")
        return columns
    columns = [column for column in range(reader.width) if column not in aside]
    words = [column for column in columns if reader.holds_words(column)]
    if words:
        names = listed([reader.names[column] for column in words])
        warnings.warn(f"columns without numbers are not features: {names}", stacklevel=1)
        columns = [column for column in columns if column not in words]
    if not columns:
        raise ValueError("no column of numbers is left to be a feature")
    for column in set(reader.unnamed).intersection(columns):
        raise ValueError(
            f"column {reader.names[column]!r} has no name of its own, and may be an index: name it "
            "in --id or --ignore, or among --features"
        )
    return columns


def _find_all(reader: TableReader, values: Sequence[str], option: str) -> list[int]:
    names = [name for v in values for name in ([v] if v in reader.names else v.split(","))]
    return list(dict.fromkeys(reader.find(name, option) for name in names))


def _encode(parts: Iterator[NDArray[Any]], n: int) -> tuple[Ints, list[Hashable]]:
    index: dict[Hashable, int] = {None: UNLABELLED}
    codes, start = np.empty(n, np.int32), 0
    for part in parts:
        values = part.tolist()
        code_of = {
            value: index.setdefault(tidy(value), len(index) - 1) for value in dict.fromkeys(values)
        }
        codes[start : start + len(values)] = list(map(code_of.__getitem__, values))
        start += len(values)
    classes = list(index)[1:]
    _warn_of_lookalikes(classes)
    return codes, classes


def tidy(cell: Any) -> Hashable:
    """A cell as a label. An empty one is "don't know"."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip() or None
    if isinstance(cell, float):
        return None if cell != cell else int(cell) if cell.is_integer() else cell
    return cell


def _warn_of_lookalikes(classes: Sequence[Hashable]) -> None:
    seen: dict[Hashable, str] = {}
    for label in (label for label in classes if isinstance(label, str)):
        key: Any = folded(label).rstrip(".")
        with suppress(ValueError):
            key = float(key)
        if seen.setdefault(key, label) != label:
            warnings.warn(f"{seen[key]!r} and {label!r} are different labels", stacklevel=1)
            return
