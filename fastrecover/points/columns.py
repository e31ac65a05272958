"""Which columns of a table are features: the rules that frames and files share.

Numbers, booleans and vectors are coordinates. Categories are features only for a learner, since
no stated geometry includes them. Free text, dates and row counters are not features.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.parallel import slices
from fastrecover_kernels.jit import Floats, Ints

GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".")
"""How text spells a missing value of a feature, in lower case."""

VECTOR = re.compile(r"(?is)\[\s*[-+.]*\d[-+\d.e]*([\s,]+([-+.\d]|nan|null|none|inf).*)?\s*\]")
_AMOUNT = re.compile(  # A number, perhaps with marks that must be refused and not passed over.
    r"[-+\u2212($€£\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-%)$€£]?( [^\W\d]{1,3})?"
)
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1(\d\d|\d{4}|\d)([ T].*)?|\d\d?:\d\d.{0,12}")
UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # What pandas calls its index.
_COUNTER_NAME = re.compile(
    r"(.*[\W_])?(?i:id|idx|index|row|row_?(id|num|names?)|no|nr|key|serial|seq|counter)\.?"
    rf"|.*[a-z](Id|ID)|#|{UNNAMED.pattern}"
)
_LEVELS = 64  # The commonest categories get a feature each, which bounds a column's width.
_WORDS = 4  # Cells with more words than this on average are prose, however often they repeat.
_SLIPS = 0.05  # Up to this share of words among numbers are mistakes, and not categories.
_RUN = 10  # Fewer rows than this may count up by chance.
_SAMPLE_ROWS, _SAMPLE_CELLS = 4000, 2**20  # Enough to see each of `_LEVELS` many times.
_PIECE_ROWS, _PIECE_VALUES = 2**18, 2**22


class Kind(Enum):
    """What a column holds. The values are for messages."""

    NUMBER = "numbers"
    FLAG = "the words true and false"
    TIME = "dates that the user named, in seconds"
    CATEGORY = "categories"
    COUNTER = "a row counter"
    TEXT = "text"
    DATE = "dates"
    EMPTY = "no values"
    OTHER = "nested values"


COORDINATES = frozenset({Kind.NUMBER, Kind.FLAG, Kind.TIME})


@dataclass(frozen=True)
class Column:
    """A column that takes `width` numbers a row. A category is stored as its place in `levels`."""

    name: Any
    kind: Kind
    width: int = 0
    levels: tuple[str, ...] = ()

    @property
    def is_number(self) -> bool:
        """Whether it is one number a row, and not a vector."""
        return self.kind is Kind.NUMBER and self.width == 1


class ColumnTable:
    """A table's columns as numbers, with NaN for a missing cell, converted only when read.

    `parts` lie side by side, and each gives its values for `part[rows]`. If the columns are
    `named`, the user chose them one by one, and none may be passed over.
    """

    def __init__(
        self,
        n: int,
        columns: Sequence[Column],
        parts: Sequence[Any],
        index: Any = None,
        named: bool = False,
    ) -> None:
        self.n, self.columns, self.parts, self.index, self.named = n, columns, parts, index, named
        self.starts = np.cumsum([0, *(column.width for column in columns)])
        self.width = int(self.starts[-1])
        single = all(np.can_cast(part.dtype, np.float32) for part in parts)
        floating = any(part.dtype.kind == "f" for part in parts)
        self.dtype = np.dtype(np.float32 if single and floating else np.float64)

    def read(self, rows: slice | Ints) -> Floats:
        if len(self.parts) == 1 and self.parts[0].ndim == 2:
            return np.asarray(self.parts[0][rows], self.dtype)
        count = len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows)
        values, at = np.empty((count, self.width), self.dtype, "F"), 0
        for part in self.parts:
            piece = part[rows] if part.ndim == 2 else part[rows][:, None]
            values[:, at : at + piece.shape[1]] = piece
            at += piece.shape[1]
        return values

    def blocks(self) -> Iterator[tuple[int, Floats]]:
        return ((rows.start, self.read(rows)) for rows in pieces(self.n, self.width))

    def places(self, chosen: Sequence[bool]) -> Ints:
        """Where the chosen columns are among the values of a row."""
        return np.flatnonzero(np.repeat(chosen, np.diff(self.starts)))

    def numbers(self) -> Ints:
        """The places of the values that were written as numbers, whichever are features."""
        written = COORDINATES if self.named else {Kind.NUMBER}
        return self.places([column.kind in written for column in self.columns])


def pieces(n: int, width: int = 1) -> list[slice]:
    """Runs of rows that are small enough to hold in memory."""
    return slices(n, min(_PIECE_ROWS, _PIECE_VALUES // max(1, width)))


def sample_rows(n: int, columns: int) -> Ints:
    """The rows that decide what so many columns hold. They are the same in every run."""
    size = min(n, _SAMPLE_ROWS, max(2 * _LEVELS, _SAMPLE_CELLS // max(1, columns)))
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def tokens(cell: str) -> list[str]:
    """The numbers of a vector that is written as text."""
    return cell.strip().strip("[]").replace(",", " ").split()


def classify_text(name: Any, cells: Sequence[str | None], numbers: bool = True) -> Column:
    """What a column of text holds, from a sample. Without `numbers`, digits are words too."""
    counts = _count(cells)
    total = counts.total()

    def matching(pattern: re.Pattern[str]) -> Counter[str]:
        return Counter({cell: count for cell, count in counts.items() if pattern.fullmatch(cell)})

    if not total:
        return Column(name, Kind.EMPTY)
    if {cell.lower() for cell in counts} <= {"true", "false"}:
        return Column(name, Kind.FLAG, 1)
    if all(cell.startswith("{") for cell in counts):
        return Column(name, Kind.OTHER)
    if 2 * matching(_DATE).total() > total:
        return Column(name, Kind.DATE)
    if 2 * (vectors := matching(VECTOR)).total() > total:
        return Column(name, Kind.NUMBER, len(tokens(next(iter(vectors)))))
    repeats = 2 * len(counts) <= total
    if numbers and 2 * (amounts := matching(_AMOUNT)).total() >= total:
        words = counts - amounts
        # One word among many different numbers stands for a gap, in a spelling that we don't know.
        stands_in = len(words) == 1 and (len(amounts) > _LEVELS or not repeats)
        if stands_in or words.total() <= max(1, _SLIPS * total):
            return Column(name, Kind.NUMBER, 1)
    if not repeats or sum(len(cell.split()) * k for cell, k in counts.items()) > _WORDS * total:
        return Column(name, Kind.TEXT)
    return as_category(name, cells)


def as_category(name: Any, cells: Sequence[str | None]) -> Column:
    return Column(name, Kind.CATEGORY, 1, tuple(sorted(dict(_count(cells).most_common(_LEVELS)))))


def encode_words(column: Column, cells: Sequence[Any]) -> NDArray[Any]:
    """Each cell's place in the column's levels, or -1. Words for booleans are 0, 1 or NaN."""
    words = (str(cell).strip() for cell in cells)
    if column.kind is Kind.FLAG:
        return np.array([{"false": 0, "true": 1}.get(w.lower(), np.nan) for w in words], np.float16)
    code = {level: at for at, level in enumerate(column.levels)}
    return np.array([code.get(word, -1) for word in words], np.int8)


def _count(cells: Sequence[str | None]) -> Counter[str]:
    return Counter(cell.strip() for cell in cells if cell and cell.strip().lower() not in GAPS)


def has_counter_name(name: Any) -> bool:
    return isinstance(name, str) and bool(_COUNTER_NAME.fullmatch(name.strip()))


def find_counters(frame: ColumnTable, by_values: bool) -> list[int]:
    """The columns of distinct whole numbers that are named like an id.

    `by_values` adds any that counts up from 0 or 1. Such a column may be a true coordinate, such
    as a time step, so only a run that audits its labels may drop it.
    """
    top, counters = frame.read(slice(_RUN))[:, frame.starts[:-1].clip(0, frame.width - 1)], []
    counting = np.isin(top[0], (0, 1)) & ((np.diff(top, axis=0) == 1).sum(axis=0) == _RUN - 1)
    whole = (top == np.round(top)).all(axis=0)
    for at in np.flatnonzero(whole).tolist():
        column = frame.columns[at]
        named = has_counter_name(column.name)
        if column.is_number and (named or (by_values and counting[at])):
            values = np.concatenate([b[:, frame.starts[at]].copy() for _, b in frame.blocks()])
            steps = np.diff(np.sort(values) if named else values)
            if ((steps >= 1) & (steps == np.round(steps)) if named else steps == 1).all():
                counters.append(at)
    return counters
