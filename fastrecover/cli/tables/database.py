"""Tables that DuckDB reads and types, in a number of queries that does not depend on their width.

A source has `rowid`, which counts from 0, and one list, `texts`, of all its columns of text, since
DuckDB spends far longer on a column than on an item of a list. Typed columns are c0, c1, ...
Paths are parameters, and no name from a file enters SQL.
"""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover import parallel
from fastrecover.cli.tables.reader import TableReader, spool
from fastrecover.points import columns as rules
from fastrecover.points.columns import GAPS, Column, Frame, Kind
from fastrecover.validation import EXACT_UP_TO, check_exact

_THREADS = 2  # Each has buffers of its own, which count against the limit on memory.
_PLAIN = re.compile(r"BOOLEAN|FLOAT|DOUBLE|U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_NUMERIC = re.compile(rf"({_PLAIN.pattern}|U?HUGEINT|DECIMAL\(.*\))(?P<list>\[\d*\])?")
# A gap becomes NaN, and a cell that cannot be read becomes infinity, for `_check` to explain.
_MACROS = f"""
CREATE MACRO gap(x) AS x IS NULL OR (strlen(x) < 400 AND lower(trim(x)) IN {GAPS});
CREATE MACRO plain(x) AS CASE WHEN NOT contains(x, '_') THEN try_cast(x AS DOUBLE) END;
CREATE MACRO number(x) AS coalesce(plain(x), CASE WHEN gap(x) THEN 'nan'::DOUBLE END,
    plain(replace(trim(x), '\u2212', '-')), 'inf'::DOUBLE);
CREATE MACRO comma(x) AS CASE WHEN gap(x) THEN x ELSE translate(x, ',.', '.!') END;
CREATE MACRO tokens(x) AS CASE WHEN gap(x) THEN NULL
    WHEN contains(x, ',') THEN string_split(replace(replace(x, '[', ''), ']', ''), ',')
    ELSE regexp_extract_all(x, '[^][\\s]+') END;
CREATE MACRO sized(x, width) AS CASE WHEN x IS NULL OR len(x) = width
    THEN list_resize(coalesce(x, []), width) ELSE list_resize(x[1:0], width, 'inf') END;
"""
# For each column: its filled cells, its words, and any sign of a decimal point or comma.
_CENSUS = r"""
SELECT place, count(word), count_if(word), bool_or(word IS NOT NULL AND contains(x, '.')),
    bool_or(CASE WHEN NOT word AND contains(x, ',')
        THEN regexp_matches(x, '(^\D*0|\d{4}),\d|,(\d\d?|\d{4,})\b') END)
FROM (SELECT *, CASE WHEN isfinite(plain(x)) THEN false WHEN strlen(x) > 400 THEN true
        WHEN NOT gap(x) THEN isinf(number(replace(x, ',', '.'))) END AS word
    FROM (SELECT unnest(texts) AS x, generate_subscripts(texts, 1) AS place FROM SOURCE))
GROUP BY place
"""


def import_duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        message = "text and Parquet files need DuckDB: pip install 'fastrecover[tables]'"
        raise ValueError(message) from None
    return duckdb


def connect(path: Path) -> Any:
    """A database that spills to this path in the scratch folder, and downloads nothing."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": str(path),
        "threads": min(parallel.thread_count(), _THREADS),
    }
    database = import_duckdb().connect(config=settings)
    database.execute("SET enable_progress_bar = false;" + _MACROS)
    return database


def limit_memory(database: Any, values: int) -> None:
    """Send stored tables to the scratch folder, with room for buffers of so many values a row."""
    database.execute(f"SET memory_limit = '{256 + values // 2:d}MB'")


class DatabaseReader(TableReader):
    """The rows of an SQL `source`. With no `types`, every column is text."""

    def __init__(
        self,
        database: Any,
        source: tuple[str, Sequence[str]],
        names: Sequence[str],
        scratch: Path,
        types: Sequence[str] = (),
        decimal_comma: bool = False,
    ) -> None:
        self._database, self._source, self._scratch = database, source, scratch
        self._types, self._commas = types or ["VARCHAR"] * len(names), decimal_comma
        texts = [at for at, kind in enumerate(self._types) if kind == "VARCHAR"]
        self._place = {at: place for place, at in enumerate(texts, 1)}
        self._typed = bool(types)
        self._vectors: set[int] = set()
        self._headings, self.width = names, len(names)
        self.names = [name or str(at) for at, name in enumerate(names)]
        (self.n,) = self._query("SELECT count(*) FROM SOURCE").fetchone()

    def points(self, columns: Sequence[int], named: bool) -> Frame:
        found = self._classify(columns, named)
        stored = {at: column for at, column in found.items() if column.width}
        single = all(self._types[at].startswith("FLOAT") for at in stored)
        ranges = rules.pieces(self.n, sum(column.width for column in stored.values()))
        parts = (self._read(stored, *rows).astype("f4" if single else "f8") for rows in ranges)
        values = [spool(self._scratch, self.n, parts)] if stored else []
        return Frame(self.n, list(found.values()), values, named=named)

    def cells(self, columns: Sequence[int], start: int, stop: int) -> list[NDArray[Any]]:
        terms = [
            f"c{at}" if _PLAIN.fullmatch(self._types[at]) else self._text(at) for at in columns
        ]
        return [
            np.array(values.tolist(), object) if np.ma.is_masked(values) else np.asarray(values)
            for values in self._fetch(terms, start, stop)
        ]

    def _text(self, at: int) -> str:
        return f"c{at}::VARCHAR" if self._typed else f"nullif(texts[{at + 1}], '')"

    def _query(self, sql: str) -> Any:
        return self._database.execute(sql.replace("SOURCE", self._source[0]), self._source[1])

    def _fetch(self, terms: Sequence[str], start: int, stop: int, outer: str = "*") -> list[Any]:
        named = ", ".join(f"{term} AS v{at}" for at, term in enumerate(terms))
        inner = f"SELECT {named} FROM SOURCE WHERE rowid >= {start:d} AND rowid < {stop:d}"
        return list(self._query(f"SELECT {outer} FROM ({inner})").fetchnumpy().values())

    def _classify(self, columns: Sequence[int], named: bool) -> dict[int, Column]:
        """Columns of nothing but numbers are found in one pass. A sample decides the others."""
        counted = self._query(_CENSUS).fetchall() if self._place.keys() & set(columns) else ()
        census = {row[0]: row[1:] for row in counted}
        found, doubtful = {}, []
        for at in columns:
            filled, words, *_ = census.get(self._place.get(at), (1, 0))
            typed = _NUMERIC.fullmatch(self._types[at])
            found[at] = Column(
                self._headings[at], Kind.NUMBER if filled else Kind.EMPTY, min(filled, 1)
            )
            if words or (at not in self._place and (not typed or typed["list"])):
                doubtful.append(at)
        rows = ", ".join(map(str, rules.sample_rows(self.n, len(doubtful))))
        terms = ", ".join(map(self._text, doubtful))
        sql = f"SELECT {terms} FROM SOURCE WHERE rowid IN ({rows}) ORDER BY rowid"
        samples = zip(*self._query(sql).fetchall(), strict=True) if doubtful else ()
        for at, cells in zip(doubtful, samples, strict=True):
            found[at] = column = rules.classify_text(self._headings[at], cells)
            if at not in self._place and _NUMERIC.fullmatch(self._types[at]) and any(cells):
                width = len(rules.tokens(next(filter(None, cells))))
                found[at] = column = Column(column.name, Kind.NUMBER, max(1, width))
            if column.kind is Kind.NUMBER and any(cell and "[" in cell[:2] for cell in cells):
                self._vectors.add(at)
            if named and column.kind is Kind.DATE:
                found[at] = Column(column.name, Kind.TIME, 1)
            elif named and column.kind is Kind.TEXT:
                found[at] = rules.as_category(column.name, cells)
        # Commas are decimal if no number has a point, and some comma cannot group thousands.
        numbers = (at for at in self._place if at in found and found[at].kind is Kind.NUMBER)
        marks = [census[self._place[at]][2:] for at in numbers if at not in self._vectors]
        self._commas |= any(comma for _, comma in marks) and not any(point for point, _ in marks)
        return found

    def _read(self, stored: dict[int, Column], start: int, stop: int) -> NDArray[Any]:
        """One query for the numbers in text, one for each vector, and one for all else."""
        values: dict[int, Any] = {}
        bulk, terms = [], {}
        for at, column in stored.items():
            text, typed = self._text(at), _NUMERIC.fullmatch(self._types[at])
            if column.kind is not Kind.NUMBER:
                terms[at] = _as_number(column, text)
            elif at in self._vectors:
                items = f"c{at}::DOUBLE[]" if typed else f"tokens({text})"
                outer = "v0::DOUBLE" if typed else "number(v0::VARCHAR)"
                term = f"unnest(sized({items}, {column.width:d}))"
                values[at] = self._fetch([term], start, stop, outer)[0]
            elif at in self._place:
                bulk.append(at)
            else:
                terms[at] = f"c{at}::DOUBLE" if typed else f"number({text})"
        if bulk:
            places = ",".join(str(self._place[at]) for at in bulk)
            term = f"unnest(list_select(texts, '[{places}]'::BIGINT[]))"
            outer = "number(comma(v0))" if self._commas else "number(v0)"
            flat = np.asarray(self._fetch([term], start, stop, outer)[0])
            values |= zip(bulk, flat.reshape(stop - start, -1).T, strict=True)
        if terms:
            values |= zip(terms, self._fetch(list(terms.values()), start, stop), strict=True)
        for at in (at for at in terms if stored[at].kind is Kind.CATEGORY):
            values[at] = rules.encode_words(stored[at], values[at].tolist())
        parts = [np.ma.filled(values[at], np.nan).reshape(stop - start, -1) for at in stored]
        block = np.concatenate(parts, axis=1, dtype=np.float64)
        if (np.abs(block) >= EXACT_UP_TO).any():
            self._check(stored, parts, start, stop)
        return block

    def _check(self, stored: dict[int, Column], parts: list[Any], start: int, stop: int) -> None:
        """Refuse a cell that is not a finite number, or is a whole number that was rounded."""
        large = {
            at: p for at, p in zip(stored, parts, strict=True) if (abs(p) >= EXACT_UP_TO).any()
        }
        for at, cells in zip(large, self.cells(list(large), start, stop), strict=True):
            name, width = stored[at].name, stored[at].width
            for row in np.flatnonzero((np.abs(large[at]) >= EXACT_UP_TO).any(axis=1)):
                text = str(cells[row]).strip()
                if np.isinf(large[at][row]).any():
                    wanted = "a finite number" if width == 1 else f"{width} finite numbers"
                    hint = "Mend it, or leave the column out with --ignore or --features"
                    if re.fullmatch(r"[-+]?\d[\d,.'\s]*", text):
                        hint = (
                            "Use no thousands marks anywhere; for 1,5 as 1.5, add --decimal-comma"
                        )
                    raise ValueError(
                        f"row {start + row} (the first row of data is 0), column {name!r} is "
                        f"{text!r:.60}, not {wanted}. {hint}"
                    )
                for token in rules.tokens(text) if text.startswith("[") else [text]:
                    check_exact(token, "the file", start + int(row), name)


def _as_number(column: Column, text: str) -> str:
    """SQL for booleans as 0 and 1, and dates as seconds since 1970. Categories stay text."""
    if column.kind is Kind.CATEGORY:
        return text
    value = f"epoch(try_cast({text} AS TIMESTAMPTZ))"
    if column.kind is Kind.FLAG:
        value = f"try_cast(trim({text}) AS BOOLEAN)::DOUBLE"
    return f"CASE WHEN NOT gap({text}) THEN coalesce({value}, 'inf'::DOUBLE) END"


def open_parquet(database: Any, path: Path, scratch: Path) -> TableReader:
    # Either would hold whole row groups, or the whole file, in memory.
    database.execute("SET disable_parquet_prefetching = true; SET enable_external_file_cache = 0")
    reader = "read_parquet(?, hive_partitioning = false, file_row_number = true)"
    parameters = [glob.escape(str(path))]
    described = database.execute(f"DESCRIBE SELECT * FROM {reader}", parameters).fetchall()
    types, names, nested = [row[1] for row in described[:-1]], [], 0
    # The reader renames `a` beside `A`, so names come from the schema: a tree, listed depth first.
    schema = database.execute("SELECT name, num_children FROM parquet_schema(?)", parameters)
    for name, children in schema.fetchall()[1:]:
        names += [] if nested else [name]
        nested += (children or 0) - bool(nested)
    aliases = "".join(f"c{at}, " for at in range(len(types)))
    texts = ", ".join(f"c{at}" for at, kind in enumerate(types) if kind == "VARCHAR")
    source = f"(SELECT *, [{texts}] AS texts FROM {reader} AS cells({aliases}rowid))"
    return DatabaseReader(database, (source, parameters), names, scratch, types)
