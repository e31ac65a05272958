"""Text files. The top of the file gives its layout, and DuckDB reads the rest strictly.

DuckDB's own detection is not used, as it passes over rows that do not fit its guess.
"""

import bz2
import csv
import glob
import gzip
import lzma
import re
import statistics
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from fastrecover.cli.tables.database import DatabaseReader, limit_memory
from fastrecover.cli.tables.reader import TableReader, folded, listed

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_TOP_BYTES, _TOP_LINES = 2**14, 4  # The layout is judged from at least this much.
_VALUE_BYTES, _JSON_VALUE_BYTES = 32, 8  # So much of a long line takes the room of one cell.
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_SPACED_CELL = re.compile(r'(?:"[^"]*"|\S)+')
_READ = """
CREATE TABLE lines AS SELECT {} AS texts FROM read_csv(
    $path, delim = $separator, columns = $columns, quote = $quote, escape = $quote, comment = '',
    max_line_size = $longest, auto_detect = false, header = false, hive_partitioning = false,
    store_rejects = true) {}
"""
_UNQUOTE = """list_transform({}, lambda x:
    CASE WHEN x LIKE '"%"' THEN replace(x[2:-2], '""', '"') ELSE x END)"""
_REASONS = {
    "MISSING COLUMNS": "has fewer than {} cells",
    "TOO MANY COLUMNS": "has more than {} cells",
    "UNQUOTED VALUE": "has a quotation mark that is not closed",
}
_Record = tuple[int, int, list[str]]  # The lines where it starts and stops, and its cells.


@dataclass(frozen=True)
class Dialect:
    """What the user has said about a text file. None leaves it to be worked out."""

    separator: str | None = None
    header: bool | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8-sig"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as text:
            yield from text
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not text in the encoding {encoding.removesuffix('-sig')}: name the right "
            "one, as in --encoding cp1252, or save it as CSV (plain, .gz, .bz2 or .xz) or Parquet"
        ) from error
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole {path.suffix} file: {error}") from error


def open_text(
    database: Any, path: Path, scratch: Path, dialect: Dialect, mentioned: Collection[str]
) -> TableReader:
    """`mentioned` has the column names in the user's options, which mark a row as the header."""
    lines, size = read_lines(path, dialect.encoding), 0
    top: list[str] = []
    while (size < _TOP_BYTES or len(top) < _TOP_LINES) and (line := next(lines, "")):
        top.append(line)
        size += len(line)
    if not top:
        raise ValueError("the file is empty")
    body = scratch / "body.txt"  # In UTF-8, and with one kind of line end.
    if _JSON_SUFFIXES.intersection(path.suffixes[-1 - (path.suffix in OPENERS) :]) or re.match(
        r'\s*\{\s*"', "".join(top)
    ):
        with body.open("w", encoding="utf-8") as copy:
            copy.writelines(chain(top, lines))
        table, names = "lines", _load_json(database, body, max(map(len, top)))
    else:
        separator = dialect.separator or find_separator(top) or ","
        names, skipped = _find_header(_records(top, separator), dialect.header, mentioned)
        rest = chain(top[skipped:], lines)
        table = _load(database, body, rest, separator, len(names), skipped)
    body.unlink()
    reader = DatabaseReader(database, (table, ()), names, scratch, (), dialect.decimal_comma)
    last = reader.cells([0], reader.n - 1, reader.n)[0].tolist()
    if any(folded(cell or "") in ("total", "sum") for cell in last):
        warnings.warn("the last row looks like a total, and is read as a point", stacklevel=1)
    return reader


def find_separator(lines: Sequence[str]) -> str | None:
    """The one that cuts the most records into the same number of cells. " " is any blank run."""

    def fit(separator: str) -> tuple[float, bool, int]:
        rows = [cells for _, _, cells in _records(lines, separator, trim=False)] or [[]]
        width = statistics.mode(map(len, rows))
        share = sum(len(cells) == width > 1 for cells in rows) / len(rows)
        return share, separator == "\t", len(_numbers(rows[-1][:100]))

    fits = {separator: fit(separator) for separator in ";|,\t"}
    best = max(fits, key=fits.__getitem__)  # A tab, if none fits.
    if best == "\t" and fit(" ")[0] > fits[best][0]:
        return " "
    return best if fits[best][0] else None


def _records(lines: Sequence[str], separator: str, trim: bool = True) -> list[_Record]:
    """With `trim`, a record's cells end at the last that is filled."""
    source = map(_single_spaced, lines) if separator == " " else lines
    reader = csv.reader(source, delimiter=separator, skipinitialspace=separator != " ")
    records, start = [], 0
    csv.field_size_limit(2**31 - 1)  # A cell may be a long text or vector.
    for row in reader:
        cells = [cell.strip() for cell in row]
        while trim and cells and not cells[-1]:
            cells.pop()
        if cells:
            records.append((start, reader.line_num, cells))
        start = reader.line_num
    return records


def _single_spaced(line: str) -> str:
    return " ".join(_SPACED_CELL.findall(line) if '"' in line else line.split()) + "\n"


def _numbers(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if _NUMBER.fullmatch(cell)]


def _find_header(
    records: list[_Record], header: bool | None, mentioned: Collection[str]
) -> tuple[list[str], int]:
    """The column names, and the number of lines above the data."""
    if not records:
        raise ValueError("the file is empty")
    width = statistics.median_high(len(cells) for _, _, cells in records)
    for at, (start, stop, first) in enumerate(records):  # noqa: B007
        below = records[min(at + 1, len(records) - 1)][2]
        if first[0].startswith("# ") or (first[0] == "#" and len(first) != width):
            first = " ".join(first[:1]).split(None, 1)[1:] + first[1:]  # As NumPy writes a header.
            if len(first) == width and _numbers(below):
                break
        elif _numbers(first) or len(first) >= width:
            break
        elif len(first) == width - 1 > 1 and _numbers(below) and header is not False:
            first = ["", *first]  # R writes no name over its row names.
            break
    if at:
        titles = [" ".join(filter(None, cells)) for _, _, cells in records[:at]]
        warnings.warn(f"passed over {listed(titles)} above the table", stacklevel=1)
    if header is False:
        numbers = range(max(len(cells) for _, _, cells in records[at:] if cells[0] != "#"))
        return [*map(str, numbers)], start if first == records[at][2] else stop
    words = {folded(cell) for cell in first if not _NUMBER.fullmatch(cell)}
    if header is None and _numbers(first) and words.isdisjoint(map(folded, mentioned)):
        raise ValueError(
            f"line {start + 1} has numbers where column names belong ({listed(first, 4)}): "
            "add --no-header if it is data, or --header if these are the names"
        )
    return first, stop


def _load(
    database: Any, body: Path, lines: Iterable[str], separator: str, width: int, skipped: int
) -> str:
    """Store every line but the empty ones, or refuse it. Returns the name of the table."""
    filled = full = longest = quoted = 0  # A full line has the separators of a whole row.
    with body.open("w", encoding="utf-8") as copy:
        for line in map(_single_spaced, lines) if separator == " " else lines:
            copy.write(line)
            filled += line != "\n"
            full += line != "\n" and line.count(separator) == width - 1 and "\0" not in line
            longest, quoted = max(longest, len(line)), quoted or '"' in line
    limit_memory(database, max(width, longest // _VALUE_BYTES))
    given = {"path": glob.escape(str(body)), "longest": max(2**21, 4 * longest)}
    if full == filled and width > 1 and (separator == "\t" or not quoted):
        # Each line is a row, so a quotation mark that opens a cell cannot reach into the next.
        cells = _UNQUOTE.format("string_split(c, $cut)") if quoted else "string_split(c, $cut)"
        where = "WHERE c IS NOT NULL"
        given |= {"separator": "\0", "cut": separator, "quote": "", "columns": {"c": "VARCHAR"}}
    else:
        columns = {f"c{at}": "VARCHAR" for at in range(width)}
        cells, where = f"[{', '.join(columns)}]", ""
        given |= {"separator": separator, "quote": '"', "columns": columns}
    database.execute(_READ.format(cells, where), given)
    rejects = "SELECT DISTINCT line, error_type, csv_line FROM reject_errors ORDER BY line"
    empty = 0
    for number, kind, text in iter(database.execute(rejects).fetchone, None):
        if text.replace(separator, "").strip():
            reason = _REASONS.get(kind, kind.lower()).format(width)
            raise ValueError(
                f"line {skipped + number} {reason}, with {separator!r} as the separator: "
                f"{text.strip()!r:.100}"
            )
        empty += 1
    joined = "coalesce(array_to_string(texts, ''), '')"
    blank = f"CASE WHEN trim(texts[1]) != '' THEN false ELSE trim({joined}) = '' END"
    rows, left = database.execute(
        f"SELECT count(*), count(*) FILTER ({blank}) FROM lines"
    ).fetchone()
    if rows + empty < full and width > 1 and (separator == "\t" or full == filled):
        raise ValueError(
            f"a quotation mark joins {full - rows - empty + 1} lines that each look like a row: "
            'write a cell that has one as "a ""b"" c", in quotes and with the mark doubled'
        )
    if empty + left:
        warnings.warn(f"passed over empty rows ({empty + left})", stacklevel=1)
    if left:
        database.execute(f"CREATE TABLE filled AS SELECT * FROM lines WHERE NOT {blank}")
    return "filled" if left else "lines"


def _load_json(database: Any, body: Path, longest: int) -> list[str]:
    """Store each value as text, like a cell of a CSV file, so that none is rounded or renamed."""
    limit_memory(database, longest // _JSON_VALUE_BYTES)
    source = "read_json_objects(?, hive_partitioning = false, format = 'auto')"
    keys = f"SELECT json_keys(json) AS k FROM {source}"
    places = f"SELECT unnest(k) AS key, generate_subscripts(k, 1) AS place FROM ({keys})"
    path = glob.escape(str(body))
    found = database.execute(
        f"SELECT key FROM ({places}) GROUP BY key ORDER BY max(place), key", [path]
    )
    names = [name for (name,) in found.fetchall()]
    if not names:
        raise ValueError("JSON must hold one object for each row, with a key for each column")
    pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
    load = f"CREATE TABLE lines AS SELECT json_extract_string(json, ?) AS texts FROM {source}"
    database.execute(load, [pointers, path])
    return names
