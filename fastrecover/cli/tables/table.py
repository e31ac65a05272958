"""The input of a command: which columns are the points, the labels, the ids and what is shown."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.arrays import open_npy, open_npz
from fastrecover.cli.tables.database import connect, open_parquet
from fastrecover.cli.tables.delimited import Dialect, open_text
from fastrecover.cli.tables.reader import TableReader
from fastrecover.points import Points, as_points
from fastrecover.points.columns import COORDINATES, UNNAMED, VECTOR, Frame, Kind
from fastrecover.points.encoding import FramePoints

_SHOWN, _SHORT = 16, 80  # At the prompt: columns, and the characters of a vector worth showing.


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, by name. The first four may name files of their own."""

    truth: str | None = None
    known: str | None = None
    prior: str | None = None
    prior_score: str | None = None
    id: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    show: Sequence[str] = ()
    array: str | None = None

    def about_labels(self) -> dict[str, str]:
        given = {"--truth": self.truth, "--known": self.known, "--prior": self.prior}
        given["--prior-score"] = self.prior_score
        return {option: value for option, value in given.items() if value is not None}


class Table:
    """`X` holds the columns that have no other use, or is None if none of them has values.

    `labelled` gives the column of each option about labels, or None where it names a file.
    """

    def __init__(self, reader: TableReader, choice: Columns, scratch: Path) -> None:
        if not reader.n:
            raise ValueError("the file has no rows of data")
        self.reader, self.scratch, self.n = reader, scratch, reader.n
        self._id = None if choice.id is None else reader.find(choice.id, "--id")
        self.id_name = None if self._id is None else reader.names[self._id]
        self.shown = reader.find_all(choice.show, "--show")
        self.labelled = {
            option: None
            if Path(name).is_file() and not reader.matches(name)
            else reader.find(name, option)
            for option, name in choice.about_labels().items()
        }
        aside = {self._id, *self.labelled.values(), *reader.find_all(choice.ignore, "--ignore")}
        used = reader.find_all(choice.features, "--features")
        if self.labelled.get("--truth") in used:
            raise ValueError("--features must not include the column of --truth")
        self._used = used or [at for at in range(reader.width) if at not in aside]
        self.X = reader.points(self._used, bool(used)) if self._used else None
        if isinstance(self.X, Frame) and not (self.X.width or used):
            self.X = None

    def ids(self, start: int, stop: int) -> NDArray[Any]:
        """The ids of these rows, which are their numbers if there is no id column."""
        if self._id is None:
            return np.arange(start, stop)
        return self.reader.cells([self._id], start, stop)[0]

    def points(self, stated: bool) -> tuple[Points, list[str]]:
        """The points for a run with or without a stated assumption, and their columns' names."""
        if self.X is None:
            raise ValueError("no column of numbers or categories is left to be a feature")
        points = as_points(self.X, "the table", "stand_in" if stated else "encode")
        if not isinstance(points, FramePoints):
            return points, [self.reader.names[at] for at in self._used]
        for name in filter(UNNAMED.fullmatch, () if points.frame.named else points.features):
            raise ValueError(
                f"column {name!r} has no name of its own, and may be an index: name it, or give "
                "its number, in --id or --ignore, or among --features"
            )
        return points, points.features

    def numbers(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The numbers that are written in these rows, with NaN for a gap."""
        if isinstance(self.X, Frame):
            return self.X.read(rows)[:, self.X.numbers()]
        return np.empty((len(rows), 0)) if self.X is None else self.X[rows]

    def describe(self, row: int) -> dict[str, Any]:
        """The cells in `--show`, or else those that help a person: words first, no long vector."""
        columns = self.shown
        if not columns:
            kinds = [c.kind for c in self.X.columns] if isinstance(self.X, Frame) else None
            used = zip(self._used, kinds or [Kind.NUMBER] * len(self._used), strict=True)
            last = {at for at, kind in used if kind in COORDINATES}
            order = sorted(
                range(len(self.reader.names)), key=lambda at: (at != self._id, at in last)
            )
            columns = order[:_SHOWN]
        cells = [cell.tolist()[0] for cell in self.reader.cells(columns, row, row + 1)]
        return {
            self.reader.names[at]: cell
            for at, cell in zip(columns, cells, strict=True)
            if self.shown or not (len(str(cell)) > _SHORT and VECTOR.fullmatch(cell))
        }


@contextmanager
def open_reader(
    path: Path,
    dialect: Dialect,
    mentioned: Sequence[str],
    array: str | None = None,
    labels: bool = False,
) -> Iterator[tuple[TableReader, Path]]:
    """A file's columns, and a scratch folder for what must be converted, which then goes."""
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="fastrecover-", ignore_cleanup_errors=True)
        scratch, suffix = Path(stack.enter_context(folder)), path.suffix.lower()
        if suffix == ".npy":
            reader = open_npy(path, scratch, labels)
        elif suffix == ".npz":
            reader = open_npz(path, scratch, array)
        else:
            database = stack.enter_context(closing(connect(scratch / "input")))
            if suffix in (".parquet", ".pq"):
                reader = open_parquet(database, path.absolute(), scratch)
            else:
                reader = open_text(database, path, scratch, dialect, mentioned)
        yield reader, scratch


@contextmanager
def open_table(path: Path, choice: Columns, dialect: Dialect) -> Iterator[Table]:
    given = [
        *choice.about_labels().values(),
        choice.id,
        *choice.features,
        *choice.ignore,
        *choice.show,
    ]
    mentioned = [name for value in given if value for name in (value, *value.split(","))]
    with open_reader(path, dialect, mentioned, choice.array) as (reader, scratch):
        yield Table(reader, choice, scratch)
