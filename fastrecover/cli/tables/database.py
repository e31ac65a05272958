"""Tables that DuckDB reads. In SQL, columns are c0, c1, ... and paths are parameters."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover import parallel
from fastrecover.cli.tables.reader import TableReader, spool

_THREADS = 2  # Each has buffers of its own, which count against the limit on memory.
_PLAIN = re.compile(r"BOOLEAN|FLOAT|DOUBLE|U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_LIST = re.compile(rf"({_PLAIN.pattern})\[\d*\]")
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # What pandas calls its index.


def import_duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        message = "CSV, TSV and Parquet files need DuckDB: pip install 'fastrecover[tables]'"
        raise ValueError(message) from None
    return duckdb


def connect(scratch: Path, name: str) -> Any:
    """A database in the scratch folder, which spills there and downloads nothing."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": min(parallel.thread_count(), _THREADS),
    }
    database = import_duckdb().connect(scratch / f"{name}.duckdb", config=settings)
    database.execute("SET enable_progress_bar = false")
    return database


def limit_memory(database: Any, columns: int) -> None:
    """Keep stored tables in the scratch folder, with room for each column's buffers."""
    database.execute(f"SET memory_limit = '{256 + 4 * columns:d}MB'")


class DatabaseReader(TableReader):
    """The rows of an SQL `source`, whose column `rowid` counts them from 0."""

    def __init__(
        self,
        database: Any,
        source: tuple[str, Sequence[str]],
        names: Sequence[str],
        types: Sequence[str],
        scratch: Path,
        decimal_comma: bool = False,
    ) -> None:
        self._database, self._source, self._types = database, source, types
        self._scratch, self._decimal_comma = scratch, decimal_comma
        self.names = [name or str(at) for at, name in enumerate(names)]
        self.unnamed = [at for at, name in enumerate(names) if _INDEX.fullmatch(name)]
        self.width = len(names)
        (self.n,) = self._select("count(*)").fetchone()

    def points(self, columns: Sequence[int]) -> NDArray[Any]:
        single = all(self._types[column].startswith("FLOAT") for column in columns)
        commas = self._has_decimal_commas(columns)
        terms = [_as_number(f"c{column}", self._types[column], commas) for column in columns]
        lengths: dict[int, int] = {}

        def read(start: int, stop: int) -> NDArray[Any]:
            parts = []
            for column, values in zip(columns, self._fetch(terms, start, stop), strict=True):
                if values.dtype == object:
                    values = self._stacked(column, values, start, lengths)
                parts.append(np.ma.filled(values, np.nan).reshape(stop - start, -1))
                self._check(column, parts[-1], start)
            return np.concatenate(parts, axis=1, dtype=np.float32 if single else np.float64)

        return spool(self._scratch, self.n, read)

    def cells(self, columns: Sequence[int], start: int, stop: int) -> list[NDArray[Any]]:
        terms = [
            f"c{column}" if _PLAIN.fullmatch(self._types[column]) else f"c{column}::VARCHAR"
            for column in columns
        ]
        return [
            np.array(values.tolist(), object) if np.ma.is_masked(values) else np.asarray(values)
            for values in self._fetch(terms, start, stop)
        ]

    def holds_words(self, column: int) -> bool:
        if self._types[column] != "VARCHAR":
            return False
        number = rf"WHERE regexp_matches(c{column}, '^\PL*\pN') LIMIT 1"
        word = rf"WHERE regexp_matches(c{column}, '\pL') LIMIT 1"
        return not self._select("1", number).fetchall() and bool(self._select("1", word).fetchall())

    def _select(self, terms: str, condition: str = "") -> Any:
        source, parameters = self._source
        return self._database.execute(f"SELECT {terms} FROM {source} {condition}", parameters)

    def _fetch(self, terms: Sequence[str], start: int, stop: int) -> list[NDArray[Any]]:
        named = ", ".join(f"{term} AS v{at}" for at, term in enumerate(terms))
        found = self._select(named, f"WHERE rowid >= {start:d} AND rowid < {stop:d}")
        return list(found.fetchnumpy().values())

    def _has_decimal_commas(self, columns: Sequence[int]) -> bool:
        """True if asked for, or if there is no point and a comma that cannot group thousands."""
        texts = ", ".join(f"c{column}" for column in columns if self._types[column] == "VARCHAR")
        if self._decimal_comma or not texts:
            return self._decimal_comma
        line, decimal = f"concat_ws('|', '', {texts}, '')", r"(\D0|\d{4}),\d|,(\d{1,2}|\d{4,})\D"
        if self._select("1", f"WHERE contains({line}, '.') LIMIT 1").fetchall():
            return False
        return bool(
            self._select("1", f"WHERE regexp_matches({line}, '{decimal}') LIMIT 1").fetchall()
        )

    def _stacked(self, column: int, lists: Any, start: int, lengths: dict[int, int]) -> Any:
        rows: list[Any] = [
            np.ma.filled(np.ma.asarray(v, float), np.nan) if np.ma.isMA(v) else v for v in lists
        ]
        sizes = np.array([len(row) if np.ndim(row) else 0 for row in rows])
        length = lengths.setdefault(column, sizes[0])
        for at in np.flatnonzero((sizes != length) | (sizes == 0)):
            problem = f"has {sizes[at]} values, where row 0 has {length}"
            raise self._fault(column, start + at, problem if sizes[at] else "is empty")
        return np.array(rows, np.float64)

    def _check(self, column: int, values: NDArray[Any], start: int) -> None:
        """Refuse a cell that is not a finite number, or is a whole number that was rounded."""
        doubtful = np.flatnonzero(~(np.abs(values) < 2**53).all(axis=1))
        cells = self.cells([column], start, start + len(values))[0] if len(doubtful) else ()
        for at in doubtful:
            text = "" if cells[at] is None else str(cells[at]).strip()
            if not text:
                raise self._fault(column, start + at, "is empty")
            if not np.isfinite(values[at]).all():
                hint = "If the column is not a feature, leave it out with --ignore or --features"
                if re.fullmatch(r"[-+]?\d[\d,.'\s]*", text):
                    hint = "Use no thousands marks anywhere; for 1,5 as 1.5, add --decimal-comma"
                problem = f"is {text!r:.60}, not a finite number. {hint}"
                raise self._fault(column, start + at, problem)
            if re.fullmatch(r"[-+]?\d+", text) and int(text) != values[at].item():
                problem = f"is {text}, which float64 cannot hold exactly: subtract an offset"
                raise self._fault(column, start + at, problem)

    def _fault(self, column: int, row: Any, problem: str) -> ValueError:
        where = f"row {row} (the first row of data is 0), column {self.names[column]!r}"
        return ValueError(f"{where} {problem}")


def _as_number(column: str, kind: str, decimal_comma: bool) -> str:
    """SQL for a column's numbers, with NULL for a cell that is not one."""
    if _LIST.fullmatch(kind):
        return column
    if _PLAIN.fullmatch(kind):
        return f"{column}::DOUBLE"
    text = f"{column}::VARCHAR"
    if decimal_comma and kind == "VARCHAR":  # A point would group thousands: it is made unreadable.
        text = f"replace(replace({text}, '.', '?'), ',', '.')"
    tidied = f"replace(trim({text}), '\u2212', '-')"
    return f"coalesce(try_cast({text} AS DOUBLE), try_cast({tidied} AS DOUBLE))"


def open_parquet(database: Any, path: Path, scratch: Path) -> TableReader:
    # Either would hold whole row groups, or the whole file, in memory.
    database.execute("SET disable_parquet_prefetching = true")
    database.execute("SET enable_external_file_cache = false")
    reader = "read_parquet(?, hive_partitioning = false, file_row_number = true)"
    parameters = [glob.escape(str(path))]
    *described, _ = database.execute(f"DESCRIBE SELECT * FROM {reader}", parameters).fetchall()
    names, types = [row[0] for row in described], [row[1] for row in described]
    aliases = "".join(f"c{at}, " for at in range(len(names)))
    source = f"{reader} AS cells({aliases}rowid)", parameters
    return DatabaseReader(database, source, names, types, scratch)
