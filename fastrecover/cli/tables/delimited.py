"""Text files, stored in DuckDB as `lines`, where each row is one list of cells, `texts`.

The csv module cuts delimited text. DuckDB's reader passes over rows that do not fit its guess of
the layout, knows no aligned columns, and is slow on thousands of them.
"""

import bz2
import csv
import glob
import gzip
import json
import lzma
import re
import statistics
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from fastrecover.cli.tables.database import DatabaseReader, limit_memory
from fastrecover.cli.tables.reader import ReadOptions, TableReader, folded
from fastrecover.validation import listed

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_JSON_NAME = re.compile(r"(?i)\.(nd)?jsonl?(\.(gz|bz2|xz))?$")
_TOP_BYTES, _TOP_LINES = 2**14, 2  # The layout is judged from so much, and then so many more.
_VALUE_BYTES = 8  # So much of a long line takes the room of one cell.
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_SPACED = re.compile(r'(?:"[^"]*"|\S)+')  # A cell between blanks.
_STRAY_QUOTE = re.compile(r'(?<![^\t]) *"(?!([^"\t]|"")*" *(\t|$))[^\t\n]*')  # It opens a cell.
_ROW_BYTES, _ESCAPE_BYTES = 2**24, 12  # Room for a row as JSON: the least, and for a character.
_OBJECTS = "read_json_objects(?, maximum_object_size = ?, hive_partitioning = 0, format = 'auto')"
_Record = tuple[int, int, str]  # Its first line, the line after it, and its cells joined by _CUT.
_CUT = "\r"  # No cell has one, as line ends are read as "\n".


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as text:
            yield from text
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not text in the encoding {encoding.removesuffix('-sig')}: name the right "
            "one, as in --encoding cp1252, or save it as CSV (plain, .gz, .bz2 or .xz) or Parquet"
        ) from error
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole {path.suffix} file: {error}") from error


def open_text(database: Any, path: Path, options: ReadOptions) -> TableReader:
    """The file is read once, as it may be a pipe, into a copy that has one kind of line end."""
    with (
        TemporaryDirectory(prefix="fastrecover-") as folder,
        open(Path(folder, f"copy of {path.stem}"), "w+", encoding="utf-8") as text,
    ):
        longest = max(map(text.write, read_lines(path, options.encoding)), default=0)
        limit_memory(database, longest // _VALUE_BYTES)
        room = max(_ROW_BYTES, _ESCAPE_BYTES * longest)
        text.seek(0)
        top = [*text.readlines(_TOP_BYTES), *islice(text, _TOP_LINES)]
        if _JSON_NAME.search(path.name) or re.match(r'\s*\{\s*"', "".join(top)):
            return DatabaseReader(database, _store_json(database, [glob.escape(text.name), room]))
        separator = options.separator or find_separator(top) or ","
        names, skipped = _find_header(_records(top, separator), options)
        with open(Path(folder, "rows"), "w", encoding="ascii") as rows:
            for row in _rows(text, separator, len(names), skipped):
                rows.write(json.dumps(row) + "\n")
        load = f"CREATE TABLE lines AS SELECT string_split(json ->> '$', ?) texts FROM {_OBJECTS}"
        database.execute(load, [_CUT, glob.escape(rows.name), room])
    return DatabaseReader(database, names, commas=options.decimal_comma)


def find_separator(lines: Sequence[str]) -> str | None:
    """The one that cuts the most records into the same number of cells. " " is any blank run."""

    def fit(separator: str) -> tuple[float, bool, int]:
        rows = [row.split(_CUT) for _, _, row in _records(lines, separator)] or [[]]
        width = statistics.mode(map(len, rows))
        share = sum(len(cells) == width > 1 for cells in rows) / len(rows)
        return share, separator == "\t", len(_numbers(rows[-1][:100]))

    fits = {separator: fit(separator) for separator in ";|,\t"}
    best = max(fits, key=fits.__getitem__)  # A tab, if none fits.
    if best == "\t" and fit(" ")[0] > fits[best][0]:
        return " "
    return best if fits[best][0] else None


def _records(
    lines: Iterable[str], separator: str, strict: bool = False, skipped: int = 0
) -> Iterator[_Record]:
    """Every record but the blank lines. `skipped` lines came before these."""
    csv.field_size_limit(2**31 - 1)  # A cell may be a long text or vector.
    mark = re.escape(separator)
    padded = re.compile(rf'((?:^|{mark}) *"(?:[^"]|"")*+") +(?={mark}|$)')  # After a quoted cell.
    if separator == " ":
        lines = (" ".join(_SPACED.findall(x) if '"' in x else x.split()) + "\n" for x in lines)
    else:
        lines = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 0
    try:
        for cells in reader:
            if cells:
                yield skipped + start, skipped + reader.line_num, _CUT.join(cells)
            start = reader.line_num
    except csv.Error:
        line = skipped + start + 1
        raise ValueError(f"line {line} has a quotation mark that is not closed") from None


def _numbers(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if _NUMBER.fullmatch(cell.strip())]


def _find_header(top: Iterable[_Record], options: ReadOptions) -> tuple[list[str], int]:
    """The column names, and the number of lines above the data."""
    filled = ((start, stop, row.rstrip()) for start, stop, row in top if row.strip())
    records = [(start, stop, [*map(str.strip, row.split(_CUT))]) for start, stop, row in filled]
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
        elif len(first) == width - 1 > 1 and _numbers(below) and options.header is not False:
            first = ["", *first]  # R writes no name over its row names.
            break
    if at:
        titles = [" ".join(filter(None, cells)) for _, _, cells in records[:at]]
        warnings.warn(f"passed over {listed(titles)} above the table", stacklevel=1)
    if options.header is False:
        numbers = range(max(len(cells) for _, _, cells in records[at:] if cells[0] != "#"))
        return [*map(str, numbers)], start if first == records[at][2] else stop
    words = {folded(cell) for cell in first if not _NUMBER.fullmatch(cell)}
    if options.header is None and _numbers(first) and words.isdisjoint(options.mentioned()):
        raise ValueError(
            f"line {start + 1} has numbers where column names belong ({listed(first, 4)}): "
            "add --no-header if it is data, or --header if these are the names"
        )
    return first, stop


def _rows(text: TextIO, separator: str, width: int, skipped: int) -> Iterator[str]:
    """The rows under the header. Any line that has a value is in one of them, or is refused."""
    text.seek(0)
    filled = (line for line in islice(text, skipped, None) if line.strip())
    widths = {len(x.split()) if separator == " " else x.count(separator) + 1 for x in filled}
    text.seek(0)
    lines: Iterable[str] = islice(text, skipped, None)
    whole, tabs, empty, last = widths == {width}, separator == "\t", 0, ""
    if whole and tabs:  # Each line is a row, so no quotation may reach the next.
        lines = (_STRAY_QUOTE.sub(_quoted, line) if '"' in line else line for line in lines)
    for start, stop, row in _records(lines, separator, True, skipped):
        cells = row.count(_CUT) + 1
        if stop - start > 1 and (whole or tabs) and row.count(separator) >= width - 1 > 0:
            raise ValueError(
                f"a quotation mark in line {start + 1} joins {stop - start} lines that look like "
                'rows: write a cell that has one as "a ""b"" c", in quotes and with it doubled'
            )
        if not row.strip():
            empty += 1
        elif cells == width or cells > width > row.rstrip().count(_CUT):
            yield (last := row)
        else:
            raise ValueError(
                f"line {start + 1} has {'fewer' if cells < width else 'more'} than {width} cells, "
                f"with {separator!r} as the separator: {row.replace(_CUT, separator)!r:.100}"
            )
    if empty:
        warnings.warn(f"passed over empty rows ({empty})", stacklevel=1)
    if folded(last.partition(_CUT)[0]) in ("total", "sum"):
        warnings.warn("the last row looks like a total, and is read as a point", stacklevel=1)


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _store_json(database: Any, source: list[Any]) -> list[str]:
    """Store each value as text, like a cell of a CSV file, so that none is rounded or renamed."""
    keys = f"SELECT DISTINCT json_keys(json) AS k FROM {_OBJECTS} ORDER BY len(k) DESC, k"
    names = [*{name: 0 for (own,) in database.execute(keys, source).fetchall() for name in own}]
    if not names:
        raise ValueError("JSON must hold one object for each row, with a key for each column")
    pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
    # Each pointer is a search of the object, so one with every key in order is taken whole.
    texts = "CASE WHEN json_keys(json) = ? THEN json ->> '$.*' ELSE json ->> ? END"
    load = f"CREATE TABLE lines AS SELECT {texts} AS texts FROM {_OBJECTS}"
    database.execute(load, [names, pointers, *source])
    return names
