"""Labels in hand: the truth, known answers and a prior, from a column or from a second file."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.delimited import find_separator, read_lines
from fastrecover.cli.tables.output import FORMULA
from fastrecover.cli.tables.reader import ReadOptions, TableReader, folded
from fastrecover.cli.tables.table import NUMPY_SUFFIXES, PARQUET_SUFFIXES, Table, open_reader
from fastrecover.points import UNLABELLED
from fastrecover.points.columns import pieces
from fastrecover.strategies.answers import Labelling
from fastrecover.strategies.strategy import Source
from fastrecover.validation import listed

_HEADINGS = ("label", "labels", "class", "target", "y", "score", "probability")
_TOP = 50  # Lines that show whether a file has one column.


class Spelling:
    """Text has no types, so a file's "1" and a program's 1 must be made one label.

    Labels that no file has are left alone: a program may tell 0 from "0".
    """

    def __init__(self, from_files: Iterable[Hashable], earlier: Iterable[Hashable]) -> None:
        first = {_key(label): label for label in reversed(list(earlier)) if label is not None}
        self._chosen: dict[str, Hashable] = {}
        for label in from_files:
            self._chosen.setdefault(_key(label), first.get(_key(label), label))

    def __call__(self, label: Hashable) -> Hashable:
        return None if label is None else self._chosen.get(_key(label), label)

    def of(self, labels: Labelling) -> Labelling:
        return Labelling(labels.codes, [*map(self, labels.classes)])


def _key(label: Hashable) -> str:
    text = str(tidy(label))
    if text.lower() in ("true", "false"):
        return text.lower()
    if re.fullmatch(r"-?\d{1,15}\.\d+(e\+\d\d)?", text):  # As pandas and NumPy may write 1.
        return str(tidy(float(text)))
    return text


def tidy(cell: Any) -> Hashable:
    """A cell as a label. An empty one is "don't know"."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip() or None
    if isinstance(cell, float):
        return None if cell != cell else int(cell) if cell.is_integer() else cell
    return cell


def read_labels(table: Table, option: str) -> Labelling | None:
    if option not in table.options.labels:
        return None
    index: dict[Hashable, int] = {None: UNLABELLED}
    codes, start = np.empty(table.n, np.int32), 0
    for values in _cells(table, option):
        code_of = {v: index.setdefault(tidy(v), len(index) - 1) for v in dict.fromkeys(values)}
        codes[start : start + len(values)] = list(map(code_of.__getitem__, values))
        start += len(values)
    classes = list(index)[1:]
    _warn_of_lookalikes(classes)
    return Labelling(codes, classes)


def read_scores(table: Table) -> NDArray[Any] | None:
    """The prior's scores. An empty cell is the least sure."""
    if "--prior-score" not in table.options.labels:
        return None
    parts = _cells(table, "--prior-score")
    try:
        scores = np.concatenate([np.array([*map(tidy, part)], float) for part in parts])
    except ValueError as error:
        raise ValueError(f"--prior-score must name numbers: {error}") from None
    return np.where(np.isnan(scores), np.nanmin(scores), scores)


def _cells(table: Table, option: str) -> Iterator[list[Any]]:
    """The option's cells, in pieces, one for each row of the table."""
    if option in table.labelled:
        yield from _column(table.reader, table.labelled[option], option)
        return
    path, encoding = Path(table.options.labels[option]), table.options.encoding
    if path.suffix.lower() not in NUMPY_SUFFIXES + PARQUET_SUFFIXES:
        top = list(islice(read_lines(path, encoding), _TOP)) or [""]
        spaced = "label" in top[0].split() and " " in top[0].strip()
        if find_separator(top) in (None, " ") and not (spaced or top[0].startswith("{")):
            yield _one_column(path, encoding, table.n, option)
            return
    wanted = "probability" if option == "--prior-score" else "label"
    with open_reader(path, ReadOptions(header=True, encoding=encoding), labels=True) as reader:
        _check_rows(table, reader, option)
        others = [name for name in reader.names if name not in (table.id_name, "row")]
        if not reader.matches(wanted) and len(others) != 1:
            raise ValueError(
                f"{option}: {path} must have one column, or one called {wanted!r}, "
                f"but has {listed(others)}"
            )
        column = reader.find(wanted if reader.matches(wanted) else others[0], option)
        yield from _column(reader, column, option)


def _column(reader: TableReader, column: int, option: str) -> Iterator[list[Any]]:
    """Of an earlier output, only the rows that were asked are known: the rest may be wrong."""
    source = reader.matches("source")[:1] if reader.names[column] == "label" else []
    spelt = {key: kind for kind in Source for key in (kind.name.lower(), int(kind))}
    for rows in pieces(reader.n):
        labels, *beside = (cells.tolist() for cells in reader.cells([column, *source], rows))
        if beside and spelt.keys() >= set(beside[0]):
            kept = {Source.ASKED} if option == "--known" else set(Source) - {Source.UNRESOLVED}
            pairs = zip(labels, beside[0], strict=True)
            labels = [_unescaped(label) if spelt[how] in kept else None for label, how in pairs]
        yield labels


def _unescaped(label: Any) -> Any:
    """Without the mark that keeps a spreadsheet from running it."""
    marked = isinstance(label, str) and label.startswith("'") and FORMULA.match(label, 1)
    return label[1:] if marked else label


def _one_column(path: Path, encoding: str, n: int, option: str) -> list[str]:
    """One label a line, where a blank line is a row too. A header is the line too many."""
    cells = [",".join(row) for row in csv.reader(read_lines(path, encoding))]
    while len(cells) > n + 1 and not cells[-1].strip():
        cells.pop()
    heading = bool(cells) and cells.count(cells[0]) == 1
    named = heading and folded(cells[0]) in _HEADINGS
    if len(cells) == n + 1 and (named or (heading and cells[-1].strip())):
        return cells[1:]
    if len(cells) == n + 1 and not heading and not cells[-1].strip():
        return cells[:-1]
    if len(cells) != n or named:
        raise ValueError(
            f"{option}: {path} has {len(cells):,} lines for {n:,} rows: give one line a row, "
            "under the heading 'label'"
        )
    return cells


def _check_rows(table: Table, other: TableReader, option: str) -> None:
    if other.n != table.n:
        raise ValueError(f"{option}: its file has {other.n:,} rows, but there are {table.n:,}")
    for column in other.matches(table.id_name or "row")[:1]:
        for rows in pieces(table.n):
            theirs, ours = other.cells([column], rows)[0], table.ids(rows)
            for a, b in zip(theirs.tolist(), ours.tolist(), strict=True):
                if a != b and _key(_unescaped(a)) != _key(b):
                    raise ValueError(
                        f"{option}: its file has the id {a!r} in the place of {b!r}: put its rows "
                        "in the same order"
                    )


def _warn_of_lookalikes(classes: list[Hashable]) -> None:
    seen: dict[Hashable, str] = {}
    for label in (label for label in classes if isinstance(label, str)):
        key: Any = folded(label).rstrip(".")
        with suppress(ValueError):
            key = float(key)
        if seen.setdefault(key, label) != label:
            warnings.warn(f"{seen[key]!r} and {label!r} are different labels", stacklevel=1)
            return
