"""The input of a command: which columns are the points, the labels, the ids and what is shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.arrays import open_npy, open_npz
from fastrecover.cli.tables.database import connect, open_parquet
from fastrecover.cli.tables.delimited import open_text
from fastrecover.cli.tables.reader import ReadOptions, TableReader
from fastrecover.points import Points, as_points
from fastrecover.points.columns import COORDINATES, UNNAMED, VECTOR, ColumnTable
from fastrecover.points.encoding import FramePoints

NUMPY_SUFFIXES, PARQUET_SUFFIXES = (".npy", ".npz"), (".parquet", ".pq")
_SHOWN, _SHORT = 16, 80  # At the prompt: columns, and the characters of a vector worth showing.


class Table:
    """`X` holds the columns that have no other use, if any. A `bare` table has no features.

    `labelled` gives the column of each option about labels that names one, and not a file.
    """

    def __init__(self, reader: TableReader, options: ReadOptions) -> None:
        if not reader.n:
            raise ValueError("the file has no rows of data")
        self.reader, self.options, self.n = reader, options, reader.n
        self._id = None if options.id is None else reader.find(options.id, "--id")
        self.id_name = None if self._id is None else reader.names[self._id]
        self.shown = reader.find_all(options.show, "--show")
        self.labelled = {
            option: reader.find(name, option)
            for option, name in options.labels.items()
            if reader.matches(name) or not Path(name).is_file()
        }
        aside = {self._id, *self.labelled.values(), *reader.find_all(options.ignore, "--ignore")}
        used = reader.find_all(options.features, "--features")
        if self.labelled.get("--truth") in used:
            raise ValueError("--features must not include the column of --truth")
        self._used = used or [at for at in range(reader.width) if at not in aside]
        self.X = reader.points(self._used, bool(used)) if self._used else None
        self.bare = not (used or (self.X.width if isinstance(self.X, ColumnTable) else self._used))

    def ids(self, rows: slice) -> NDArray[Any]:
        """The ids of these rows, which are their numbers if there is no id column."""
        if self._id is None:
            return np.arange(rows.start, rows.stop)
        return self.reader.cells([self._id], rows)[0]

    def points(self, stated: bool) -> tuple[Points, list[str]]:
        """The points for a run with or without a stated assumption, and their columns' names."""
        if self.X is None:
            raise ValueError("no column is left to be a feature")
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
        if isinstance(self.X, ColumnTable):
            return self.X.read(rows)[:, self.X.numbers()]
        return np.empty((len(rows), 0)) if self.X is None else self.X[rows]

    def describe(self, row: int) -> dict[str, Any]:
        """The cells in `--show`, or else those that help a person: words first, no long vector."""
        last = set(self._used)
        if isinstance(self.X, ColumnTable):
            last = set(compress(self._used, (c.kind in COORDINATES for c in self.X.columns)))
        order = sorted(range(len(self.reader.names)), key=lambda at: (at != self._id, at in last))
        columns = self.shown or order[:_SHOWN]
        cells = [cell.tolist()[0] for cell in self.reader.cells(columns, slice(row, row + 1))]
        return {
            self.reader.names[at]: cell
            for at, cell in zip(columns, cells, strict=True)
            if self.shown or not (len(str(cell)) > _SHORT and VECTOR.fullmatch(cell))
        }


@contextmanager
def open_reader(path: Path, options: ReadOptions, labels: bool = False) -> Iterator[TableReader]:
    """A file's columns. A file of `labels` need not have a 2-D array."""
    suffix = path.suffix.lower()
    if suffix in NUMPY_SUFFIXES:
        yield open_npy(path, labels) if suffix == ".npy" else open_npz(path, options.array)
    else:
        with connect() as database:
            parquet = suffix in PARQUET_SUFFIXES
            yield open_parquet(database, path) if parquet else open_text(database, path, options)
