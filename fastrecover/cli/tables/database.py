"""Tables that DuckDB reads and types, in a number of queries that does not depend on their width.

The table `lines` has `rowid`, which counts from 0. A Parquet file's columns are c0, c1, ... A text
file's are one list, `texts`, since DuckDB spends far longer on a column than on an item of a list.
No path and no name from a file enters SQL.
"""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover import parallel
from fastrecover.cli.tables.reader import TableReader
from fastrecover.points import columns as rules
from fastrecover.points.columns import GAPS, Column, ColumnTable, Kind
from fastrecover.validation import EXACT_UP_TO, check_exact

_THREADS = 2  # Each has buffers of its own, which count against the limit on memory.
_PLAIN = re.compile(r"BOOLEAN|FLOAT|DOUBLE|U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_NUMERIC = re.compile(rf"{_PLAIN.pattern}|U?HUGEINT|DECIMAL\(.*\)")
_VECTOR = re.compile(rf"({_NUMERIC.pattern})\[\d*\]")
# Macros read text as numbers. A gap becomes NaN, and a fault infinity, for `_check` to explain.
_SETUP = f"""
SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;
SET enable_progress_bar = false;
CREATE MACRO gap(x) AS x IS NULL OR (strlen(x) < 400 AND lower(trim(x, ' []')) IN {GAPS});
CREATE MACRO plain(x) AS CASE WHEN NOT contains(x, '_') THEN try_cast(x AS DOUBLE) END;
CREATE MACRO failed(x) AS CASE WHEN gap(x) THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END;
CREATE MACRO number(x) AS
    coalesce(plain(x), plain(replace(trim(trim(x), '[]'), '\u2212', '-')), failed(x));
CREATE MACRO comma(x) AS number(CASE WHEN gap(x) THEN x ELSE translate(x, ',.', '.!') END);
CREATE MACRO flag(x) AS coalesce(try_cast(trim(x) AS BOOLEAN)::DOUBLE, failed(x));
CREATE MACRO seconds(x) AS coalesce(epoch(try_cast(x AS TIMESTAMPTZ)), failed(x));
CREATE MACRO tokens(x) AS CASE WHEN gap(x) THEN NULL
    WHEN contains(x, ',') THEN string_split(replace(replace(x, '[', ''), ']', ''), ',')
    ELSE regexp_extract_all(x, '[^][\\s]+') END;
CREATE MACRO sized(x, width) AS CASE WHEN x IS NULL OR len(x) = width
    THEN list_resize(coalesce(x, []), width) ELSE list_resize(x[1:0], width, 'inf') END;
"""
_MACROS = {Kind.NUMBER: "number", Kind.FLAG: "flag", Kind.TIME: "seconds", Kind.CATEGORY: ""}
# For each column: whether it has only numbers, and any sign of a decimal point or comma.
_CENSUS = r"""
SELECT place - 1, bool_and(NOT word), bool_or(word IS NOT NULL AND contains(x, '.')),
    bool_or(CASE WHEN NOT word AND contains(x, ',')
        THEN regexp_matches(x, '(^\D*0|\d{4}),\d|,(\d\d?|\d{4,})\b') END)
FROM (SELECT *, CASE WHEN isfinite(plain(x)) THEN false WHEN gap(x) THEN NULL
        WHEN strlen(x) > 400 OR contains(x, '[') OR NOT regexp_matches(x, '\d') THEN true
        ELSE isinf(number(replace(x, ',', '.'))) END AS word
    FROM (SELECT unnest(texts) AS x, generate_subscripts(texts, 1) AS place FROM lines))
GROUP BY place
"""


@contextmanager
def connect() -> Iterator[Any]:
    """A database that spills to a scratch folder of its own, and downloads nothing."""
    try:
        import duckdb
    except ImportError:
        message = "text and Parquet files need DuckDB: pip install 'fastrecover[tables]'"
        raise ValueError(message) from None
    with TemporaryDirectory(prefix="fastrecover-") as folder:
        threads = min(parallel.thread_count(), _THREADS)
        with duckdb.connect(config={"temp_directory": folder, "threads": threads}) as database:
            yield database.execute(_SETUP)


def limit_memory(database: Any, values: int) -> None:
    """Send stored tables to the scratch folder, with room for buffers of so many values a row."""
    database.execute(f"SET memory_limit = '{256 + values // 2:d}MB'")


class DatabaseReader(TableReader):
    """The table `lines`, which is of a text file unless it has `types`. `commas` are decimal."""

    def __init__(
        self, database: Any, names: Sequence[str], types: Sequence[str] = (), commas: bool = False
    ) -> None:
        self._database, self._commas = database, commas
        self._typed, self._types = bool(types), types or ["VARCHAR"] * len(names)
        self._headings, self.width = names, len(names)
        self.names = [name or str(at) for at, name in enumerate(names)]
        (self.n,) = database.execute("SELECT count(*) FROM lines").fetchone()

    def points(self, columns: Sequence[int], named: bool) -> ColumnTable:
        found = self._classify(columns, named)
        stored = {at: column for at, column in found.items() if column.width}
        single = all(self._types[at].startswith("FLOAT") for at in stored)
        ranges = rules.pieces(self.n, sum(column.width for column in stored.values()))
        parts = (self._read(stored, rows).astype("f4" if single else "f8") for rows in ranges)
        return ColumnTable(
            self.n, [*found.values()], [self._spool(parts)] if stored else [], named=named
        )

    def cells(self, columns: Sequence[int], rows: slice) -> list[NDArray[Any]]:
        terms = [
            f"c{at}" if _PLAIN.fullmatch(self._types[at]) else self._text(at) for at in columns
        ]
        return [
            np.array(values.tolist(), object) if np.ma.is_masked(values) else np.asarray(values)
            for values in self._fetch(terms, rows)
        ]

    def _text(self, at: int) -> str:
        return f"c{at}::VARCHAR" if self._typed else f"nullif(texts[{at + 1}], '')"

    def _fetch(self, terms: Sequence[str], rows: slice) -> list[Any]:
        named = ", ".join(f"{term} AS v{at}" for at, term in enumerate(terms))
        sql = f"SELECT {named} FROM lines WHERE rowid >= {rows.start:d} AND rowid < {rows.stop:d}"
        return list(self._database.execute(sql).fetchnumpy().values()) if terms else []

    def _classify(self, columns: Sequence[int], named: bool) -> dict[int, Column]:
        """Types, or a pass over the text, show the columns of numbers. A sample sorts the rest."""
        census = [] if self._typed else self._database.execute(_CENSUS).fetchall()
        plain = {at for at, numbers, *_ in census if numbers}
        rest = [at for at in columns if at not in plain and not _NUMERIC.fullmatch(self._types[at])]
        found = {at: Column(self._headings[at], Kind.NUMBER, 1) for at in columns}
        rows = ", ".join(map(str, rules.sample_rows(self.n, len(rest))))
        sql = f"SELECT {', '.join(map(self._text, rest))} FROM lines WHERE rowid IN ({rows})"
        sample = self._database.execute(f"{sql} ORDER BY rowid").fetchall() if rest else ()
        for at, cells in zip(rest, zip(*sample, strict=True), strict=True):
            name = self._headings[at]
            found[at] = rules.classify_text(name, cells)
            if _VECTOR.fullmatch(self._types[at]) and (first := next(filter(None, cells), "")):
                found[at] = Column(name, Kind.NUMBER, max(1, len(rules.tokens(first))))
            elif named and found[at].kind is Kind.DATE:
                found[at] = Column(name, Kind.TIME, 1)
            elif named and found[at].kind is Kind.TEXT:
                found[at] = rules.as_category(name, cells)
        # Commas are decimal if no number has a point, and some comma cannot group thousands.
        marks = [signs for at, _, *signs in census if at in found and found[at].is_number]
        self._commas |= any(comma for _, comma in marks) and not any(point for point, _ in marks)
        return found

    def _term(self, at: int, column: Column) -> str:
        """SQL for a column's number, or its vector's numbers in turn. A category stays text."""
        if _NUMERIC.fullmatch(self._types[at]):
            return f"c{at}::DOUBLE"
        if _VECTOR.fullmatch(self._types[at]):
            return f"unnest(sized(c{at}::DOUBLE[], {column.width:d}))"
        if column.width > 1:
            return f"unnest([number(x) FOR x IN sized(tokens({self._text(at)}), {column.width:d})])"
        return f"{_MACROS[column.kind]}({self._text(at)})"

    def _read(self, stored: dict[int, Column], rows: slice) -> NDArray[Any]:
        """One query for the numbers of a text file, one for each vector, and one for all else."""
        parts: dict[int, Any] = {}
        count = rows.stop - rows.start
        if bulk := [at for at in stored if stored[at].is_number and not self._typed]:
            cells = f"list_select(texts, '{[at + 1 for at in bulk]}'::BIGINT[])"
            term = f"unnest([{'comma' if self._commas else 'number'}(x) FOR x IN {cells}])"
            flat = np.asarray(self._fetch([term], rows)[0])
            parts |= zip(bulk, flat.reshape(count, -1).T, strict=True)
        terms = {at: self._term(at, stored[at]) for at in stored if at not in parts}
        vectors = [[at] for at in terms if terms[at].startswith("unnest")]
        for group in (*vectors, [at for at in terms if [at] not in vectors]):
            parts |= zip(group, self._fetch([terms[a] for a in group], rows), strict=True)
        for at in (at for at in stored if stored[at].kind is Kind.CATEGORY):
            parts[at] = rules.encode_words(stored[at], parts[at].tolist())
        parts = {at: np.ma.filled(parts[at], np.nan).reshape(count, -1) for at in stored}
        large = [at for at in stored if (np.abs(parts[at]) >= EXACT_UP_TO).any()]
        for at, texts in zip(large, self.cells(large, rows), strict=True):
            for row in np.flatnonzero((np.abs(parts[at]) >= EXACT_UP_TO).any(axis=1)).tolist():
                _check(stored[at], rows.start + row, str(texts[row]).strip(), parts[at][row])
        return np.concatenate([*parts.values()], axis=1, dtype=np.float64)


def _check(column: Column, row: int, text: str, values: NDArray[Any]) -> None:
    """Refuse a cell that is not a finite number, or is a whole number that was rounded."""
    if np.isinf(values).any():
        wanted = "a finite number" if column.width == 1 else f"{column.width} finite numbers"
        hint = "Mend it, or leave the column out with --ignore or --features"
        if re.fullmatch(r"[-+]?\d[\d,.'\s]*", text):
            hint = "Use no thousands marks anywhere; for 1,5 as 1.5, add --decimal-comma"
        raise ValueError(
            f"row {row} (the first row of data is 0), column {column.name!r} is {text!r:.60}, "
            f"not {wanted}. {hint}"
        )
    for token in rules.tokens(text) if text.startswith("[") else [text]:
        check_exact(token, "the file", row, column.name)


def open_parquet(database: Any, path: Path) -> TableReader:
    # Either would hold whole row groups, or the whole file, in memory.
    database.execute("SET disable_parquet_prefetching = true; SET enable_external_file_cache = 0")
    pattern = glob.escape(str(path.absolute()))
    file = database.read_parquet(pattern, hive_partitioning=False, file_row_number=True)
    types, names, nested = [*map(str, file.types[:-1])], [], 0
    # The reader renames `a` beside `A`, so names come from the schema: a tree, listed depth first.
    schema = database.execute("SELECT name, num_children FROM parquet_schema(?)", [pattern])
    for name, children in schema.fetchall()[1:]:
        names += [] if nested else [name]
        nested += (children or 0) - bool(nested)
    file.create_view("file")
    aliases = "".join(f"c{at}, " for at in range(len(types)))
    database.execute(f"CREATE VIEW lines({aliases}rowid) AS FROM file")
    return DatabaseReader(database, names, types)
