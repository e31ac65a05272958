"""CSV and TSV. The top of the file gives its layout, and DuckDB reads the rest strictly.

DuckDB's own detection is not used, as it passes over rows that do not fit its guess.
"""

import csv
import glob
import re
import shutil
import statistics
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from fastrecover.cli.tables.database import DatabaseReader, limit_memory
from fastrecover.cli.tables.reader import TableReader, folded, listed

_TOP = 200  # Lines.
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_READ = """
CREATE TABLE lines AS SELECT * FROM read_csv(
    ?, delim = ?, columns = ?, auto_detect = false, header = false, quote = '"', escape = '"',
    comment = '', hive_partitioning = false, store_rejects = true)
"""
_REASONS = {
    "MISSING COLUMNS": "has fewer than {} cells",
    "TOO MANY COLUMNS": "has more than {} cells",
    "UNQUOTED VALUE": "has a quotation mark that is not closed",
}


@dataclass(frozen=True)
class Dialect:
    """What the user has said about a text file. None leaves it to be worked out."""

    separator: str | None = None
    header: bool | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8-sig"


def open_delimited(
    database: Any, path: Path, scratch: Path, dialect: Dialect, mentioned: Collection[str]
) -> TableReader:
    """`mentioned` has the column names in the user's options, which mark a row as the header."""
    body = scratch / "body.csv"
    try:
        with path.open(encoding=dialect.encoding) as text, body.open("w", encoding="utf-8") as copy:
            top = list(islice(text, _TOP))
            separator = dialect.separator or max("\t;|,", key=lambda s: _count_numbers(top, s))
            names, skipped = _find_header(_records(top, separator), dialect.header, mentioned)
            copy.writelines(top[skipped:])
            shutil.copyfileobj(text, copy)  # In UTF-8, and with one kind of line end.
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not in the encoding {dialect.encoding.removesuffix('-sig')}: name the "
            "right one, as in --encoding cp1252 or --encoding utf-16"
        ) from error
    columns = {f"c{at}": "VARCHAR" for at in range(len(names))}
    limit_memory(database, len(names))
    database.execute(_READ, [glob.escape(str(body)), separator, columns])
    body.unlink()
    table = _drop_empty_rows(database, list(columns), separator, skipped)
    types = list(columns.values())
    reader = DatabaseReader(database, (table, ()), names, types, scratch, dialect.decimal_comma)
    if reader.n and folded(reader.cells([0], reader.n - 1, reader.n)[0][0] or "") in (
        "total",
        "sum",
    ):
        warnings.warn("the last row looks like a total, and is read as a point", stacklevel=1)
    return reader


def _records(lines: Sequence[str], separator: str) -> list[tuple[int, int, list[str]]]:
    """The lines where each record starts and stops, and its cells up to the last that is filled."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, start = [], 0
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                records.append((start, reader.line_num, cells))
            start = reader.line_num
    except csv.Error:  # A huge cell. DuckDB judges it, and the records above it give the layout.
        pass
    return records


def _numbers(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if _NUMBER.fullmatch(cell)]


def _count_numbers(lines: Sequence[str], separator: str) -> tuple[int, int]:
    rows = [cells for _, _, cells in _records(lines, separator)]
    return sum(len(_numbers(cells)) for cells in rows), sum(map(len, rows))


def _find_header(
    records: Sequence[tuple[int, int, list[str]]], header: bool | None, mentioned: Collection[str]
) -> tuple[list[str], int]:
    """The column names, and the number of lines above the data."""
    if not records:
        raise ValueError("the file is empty")
    width = statistics.median_high(len(cells) for _, _, cells in records)
    at, (start, stop, first) = next(
        (at, record)
        for at, record in enumerate(records)
        if _numbers(record[2]) or len(record[2]) >= width
    )
    if at:
        titles = [" ".join(filter(None, cells)) for _, _, cells in records[:at]]
        warnings.warn(f"passed over {listed(titles)} above the table", stacklevel=1)
    if header is False:
        return [str(at) for at in range(max(len(cells) for _, _, cells in records[at:]))], start
    words = {folded(cell) for cell in first if not _NUMBER.fullmatch(cell)}
    if header is None and _numbers(first) and words.isdisjoint(map(folded, mentioned)):
        raise ValueError(
            f"line {start + 1} has numbers where column names belong ({listed(first, 4)}): "
            "add --no-header if it is data, or --header if these are the names"
        )
    return first, stop


def _drop_empty_rows(database: Any, columns: Sequence[str], separator: str, skipped: int) -> str:
    """Refuse any other line that was not read. Returns the name of the table."""
    rejects = "SELECT DISTINCT line, error_type, csv_line FROM reject_errors ORDER BY line"
    found, empty = database.execute(rejects), 0
    for line, kind, text in iter(found.fetchone, None):
        if text.replace(separator, "").strip():
            reason = _REASONS.get(kind, kind.lower()).format(len(columns))
            raise ValueError(
                f"line {skipped + line} {reason}, with {separator!r} as the separator: "
                f"{text.strip()!r:.100}"
            )
        empty += 1
    joined = f"concat({', '.join(columns)})"
    blank = f"CASE WHEN trim(c0) != '' THEN false ELSE trim({joined}) = '' END"
    (left,) = database.execute(f"SELECT count(*) FROM lines WHERE {blank}").fetchone()
    if empty + left:
        warnings.warn(f"passed over empty rows ({empty + left})", stacklevel=1)
    if not left:
        return "lines"
    database.execute(f"CREATE TABLE filled AS SELECT * FROM lines WHERE NOT {blank}")
    return "filled"
