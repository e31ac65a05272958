"""A frame's features as finite points, a block at a time.

For a learner, categories are one-hot encoded, and a missing cell becomes its column's mean with an
indicator beside it. For a stated geometry nothing may be invented: categories are left out, and a
row with a missing cell is read as a copy of a complete row, which changes no hull or distance.
"""

import copy
import warnings
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrecover.points.array import ArrayPoints
from fastrecover.points.columns import COORDINATES, ColumnTable, Kind, find_counters
from fastrecover.points.frames import as_frame, column_names
from fastrecover.points.source import Points
from fastrecover.validation import (
    as_floats,
    as_table,
    check_columns,
    check_rows,
    check_shape,
    listed,
)
from fastrecover_kernels.jit import Floats, Ints

Cells: TypeAlias = Literal["exact", "encode", "stand_in"]

_KEPT_VALUES = 2**21  # A frame no larger than a block is converted once.


class FramePoints(ArrayPoints):
    """The columns of `frame` that are `features`, read as `as_points` says for these `cells`."""

    def __init__(self, frame: ColumnTable, name: str, cells: Cells, note: bool = True) -> None:
        self.name, self.cells, self.first_row, self.dtype = name, cells, 0, frame.dtype
        names = tuple(column.name for column in frame.columns)
        self.columns = None if names == (None,) else names
        exact = cells == "exact"
        gaps, means = (np.zeros(frame.width),) * 2 if exact else _survey(frame, name)
        kinds = _choose(frame, gaps, cells, name, note)
        self.features = [own for own, kind in zip(names, kinds, strict=True) if kind]
        self._plain = frame.places([kind in COORDINATES for kind in kinds])
        self._means = means[self._plain].astype(self.dtype)
        # Each further feature tests one stored value: for a gap (None), or for a category's code.
        self._tests: list[tuple[slice, int | None]] = []
        for at, kind in enumerate(kinds if cells == "encode" else ()):
            span = slice(frame.starts[at], frame.starts[at + 1])
            if kind is Kind.CATEGORY:
                self._tests += [(span, code) for code in range(len(frame.columns[at].levels))]
            elif kind and gaps[span].any():
                self._tests.append((span, None))
        self.m = len(self._plain) + len(self._tests)
        check_shape((frame.n, self.m), name)
        self._attach(frame, bool(gaps[self._plain].any()))

    def like(self, value: Any, name: str = "X") -> Points:
        if isinstance(value, FramePoints):
            value = value.frame
        names, stored = column_names(value), self.frame
        check_columns(names, self.columns, name)
        same = isinstance(value, ColumnTable) or (names is None) == (self.columns is None)
        frame = as_frame(value, name, stored.columns) if same else None
        if frame is None and not self._tests and self.m == stored.width:
            return super().like(value, name)
        if frame is None:
            table = as_floats(as_table(value, name), name)
            if table.shape[1] != stored.width or len(stored.numbers()) != stored.width:
                raise ValueError(f"{name} must be a frame with the columns {self.columns!r:.200}")
            frame = ColumnTable(len(table), stored.columns, [table])
        if frame.width != stored.width:
            raise ValueError(f"{name} has {frame.width} columns, but the run had {stored.width}")
        points = copy.copy(self)
        points.name, points.dtype, points.passes = name, frame.dtype, 0
        vars(points).pop("table", None)
        points._attach(frame, self.cells != "exact")
        return points

    @cached_property
    def table(self) -> NDArray[Any]:  # type: ignore[override]
        return self._encode(slice(None))

    def _attach(self, frame: ColumnTable, gaps: bool) -> None:
        self.frame, self.n, self.index = frame, frame.n, frame.index
        self._gaps, self._finite, self.incomplete = gaps, False, Points.incomplete
        if gaps and self.cells == "stand_in" and frame.n:
            lacking = [np.isnan(block[:, self._plain]).any(axis=1) for _, block in frame.blocks()]
            self.incomplete = np.flatnonzero(mask := np.concatenate(lacking))
            complete = frame.read(np.array([mask.argmin()]))[0, self._plain]
            self._stand_in = np.where(np.isnan(complete), self._means, complete)

    def _read(self, rows: slice | Ints) -> NDArray[Any]:
        return self.table[rows] if self.n * self.m <= _KEPT_VALUES else self._encode(rows)

    def _encode(self, rows: slice | Ints) -> Floats:
        stored = self.frame.read(rows)
        values = stored if len(self._plain) == stored.shape[1] else stored[:, self._plain]
        if self._gaps and self.cells == "encode":
            values = np.where(np.isnan(values), self._means, values)
        elif len(self.incomplete):
            values = np.where(np.isnan(values).any(axis=1, keepdims=True), self._stand_in, values)
        tests = [
            np.isnan(stored[:, span]).any(axis=1) if code is None else stored[:, span.start] == code
            for span, code in self._tests
        ]
        return np.hstack([values, np.transpose(tests)]) if tests else values


def _survey(frame: ColumnTable, name: str) -> tuple[Floats, Floats]:
    """For each stored value of a row, how often it is missing, and its mean where it is not."""
    gaps, shares = np.zeros(frame.width), np.zeros(frame.width)
    for start, block in frame.blocks():
        if not np.isfinite(block).all():
            for row, place in np.argwhere(np.isinf(block))[:1]:
                own = frame.columns[frame.starts.searchsorted(place, "right") - 1].name
                where = f"row {start + row}, column {own!r}"
                raise ValueError(f"{name} must be finite, but has infinity in {where}")
            gaps += np.isnan(block).sum(axis=0)
            block = np.nan_to_num(block)
        shares += (block / frame.n).sum(axis=0, dtype=np.float64)  # A plain sum could overflow.
    return gaps, shares * (frame.n / np.maximum(1, frame.n - gaps))


def _choose(
    frame: ColumnTable, gaps: Floats, cells: Cells, name: str, note: bool
) -> list[Kind | None]:
    """The kind of each column that is a feature, and None for the others."""
    usable = COORDINATES | ({Kind.CATEGORY} if cells == "encode" else set())
    kinds = [column.kind for column in frame.columns]
    for at in np.unique(frame.starts.searchsorted(np.flatnonzero(gaps), "right") - 1):
        if (gaps[frame.starts[at] : frame.starts[at + 1]] == frame.n).all():
            kinds[at] = Kind.EMPTY
    strict = cells == "exact" or frame.named
    if not strict and frame.n > 1 and frame.width:
        counters = find_counters(frame, by_values=cells == "encode")
        for at in counters if len(counters) < sum(kind in usable for kind in kinds) else ():
            kinds[at] = Kind.COUNTER
    others = [at for at, kind in enumerate(kinds) if kind not in usable]
    text = listed(others, show=lambda at: f"{frame.columns[at].name!r:.60} ({kinds[at].value})")
    if others:
        check_rows(frame.n, name)
    if others and (strict or len(others) == len(kinds)):
        raise ValueError(f"{name} must hold numbers, unlike these columns: {text}")
    if others and note:
        warnings.warn(f"these columns are not features: {text}", stacklevel=2)
    return [kind if kind in usable else None for kind in kinds]
