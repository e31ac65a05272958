"""pandas, Polars and Arrow tables as a `ColumnTable`, never converted whole and never rounded."""

import datetime
import sys
from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from fastrecover.points.columns import (
    GAPS,
    Column,
    ColumnTable,
    Kind,
    classify_text,
    encode_words,
    has_counter_name,
    pieces,
    sample_rows,
    tokens,
)
from fastrecover.points.groups import rows_by_chunk
from fastrecover.points.labels import as_list
from fastrecover.validation import EXACT_UP_TO, check_dtype, check_exact, is_a
from fastrecover_kernels.jit import Floats, Ints

_VECTORS = (list, tuple, np.ndarray)
_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def as_frame(value: Any, name: str, like: Sequence[Column] | None = None) -> ColumnTable | None:
    """A data frame or a column of vectors, read `like` an earlier one. None for anything else."""
    if isinstance(value, ColumnTable):
        return value
    names = column_names(value)
    index = value.index if hasattr(type(value), "iloc") else None
    if names is None:
        value = value[:, 0] if _holds_objects(value) and value.shape[1:] == (1,) else value
        if not _is_vector_column(value):
            return None
        names, series = (None,), [value if index is None else value.array]
    elif index is None:
        series = value.columns if hasattr(value, "column_names") else value.get_columns()
    elif _is_one_array(value) and all(c.kind is Kind.NUMBER for c in like or ()):
        columns = [Column(own, Kind.NUMBER, 1) for own in names]
        return ColumnTable(len(value), columns, [value.to_numpy()], index)
    else:
        series = [
            c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in value.items()
        ]
    rows = sample_rows(len(value), len(names))
    columns = list(
        like or (_classify(*pair, rows, name) for pair in zip(names, series, strict=True))
    )
    parts = [
        _part(s, column, name) for s, column in zip(series, columns, strict=True) if column.width
    ]
    return ColumnTable(len(value), columns, parts, index)


def column_names(value: Any) -> tuple[Any, ...] | None:
    if is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame"):
        return tuple(value.columns)
    is_table = is_a(value, "pyarrow", "Table") or is_a(value, "pyarrow", "RecordBatch")
    return tuple(value.column_names) if is_table else None


def _holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _is_vector_column(value: Any) -> bool:
    series = hasattr(value, "to_list") or hasattr(value, "to_pylist")
    if not (series or (_holds_objects(value) and value.ndim == 1)):
        return False
    values = value.array if hasattr(type(value), "iloc") else value
    cells = as_list(_take(values, sample_rows(len(value), sys.maxsize)), "X")
    return any(isinstance(cell, _VECTORS) for cell in cells)


def _is_one_array(frame: Any) -> bool:
    """Whether a pandas frame is a view of one array of floats, however wide."""
    kinds = set(frame.dtypes)
    if len(kinds) != 1 or not kinds <= {np.dtype(np.float32), np.dtype(np.float64)}:
        return False
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())


def _take(values: Any, rows: slice | Ints) -> Any:
    if isinstance(rows, slice) or not hasattr(values, "to_pylist"):
        return values[rows]
    if getattr(values, "num_chunks", 1) <= 1 or not len(rows):
        return values.take(rows)
    # Arrow would join all the chunks first.
    starts = np.cumsum([0, *map(len, values.chunks)])
    places = rows_by_chunk(rows, starts)
    taken = [values.chunk(c).take(rows[at] - starts[c]) for c, at in places.items()]
    order = np.concatenate([*places.values()])
    return sys.modules["pyarrow"].chunked_array(taken).take(order.argsort())


def _is_gap(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in GAPS
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return isinstance(cell, (Number, *_DATES)) and cell != cell


def _classify(own: Any, values: Any, rows: Ints, name: str) -> Column:
    top = np.asarray(values[:1])
    if top.dtype.kind not in "OUSmMV" and top.ndim == 1:
        check_dtype(top.dtype, name)
        return Column(own, Kind.NUMBER, 1)
    cells = [cell for cell in as_list(_take(values, rows), name) if not _is_gap(cell)]
    if not cells:
        return Column(own, Kind.EMPTY)
    if isinstance(cells[0], _DATES):
        return Column(own, Kind.DATE)
    if isinstance(cells[0], _VECTORS) and np.asarray(cells[0][:1]).dtype.kind in "biuf":
        vector = np.ndim(cells[0][:1]) == 1 and len(cells[0])
        return Column(own, Kind.NUMBER, len(cells[0])) if vector else Column(own, Kind.OTHER)
    if 2 * sum(isinstance(cell, Number | np.bool_) for cell in cells) >= len(cells):
        return Column(own, Kind.NUMBER, 1)
    if isinstance(cells[0], (*_VECTORS, dict, bytes)):
        return Column(own, Kind.OTHER)
    texts = [*map(str, cells)]
    column = classify_text(own, texts)
    if column.kind is Kind.NUMBER and not texts[0].lstrip().startswith("["):
        column = classify_text(own, texts, numbers=False)
        if column.kind is Kind.TEXT and not has_counter_name(own):
            raise ValueError(
                f"{name} has numbers as text in column {own!r}, such as {texts[0]!r}: convert "
                "the column, or leave it out"
            )
    return column


def _part(values: Any, column: Column, name: str) -> Any:
    if column.kind is Kind.NUMBER:
        if is_a(values, "polars", "Series") and values.dtype.is_float():
            with suppress(RuntimeError):  # A view is far quicker to take a few rows from.
                values = values.to_numpy(allow_copy=False)
        exact = isinstance(values, np.ndarray) and (values.dtype.kind == "f" or values.itemsize < 8)
        part = values if exact else _Numbers(values, column, name)
        if not exact and any(isinstance(cell, str) for cell in as_list(values[:1], name)):
            # Text is parsed once, into less room than it takes itself.
            return np.concatenate([part[rows] for rows in pieces(len(values), 8 * column.width)])
        return part
    # Words are looked up once, and take a byte or two a row.
    words = (as_list(values[rows], name) for rows in pieces(len(values)))
    return np.concatenate([encode_words(column, piece) for piece in words])


class _Numbers:
    """A column of numbers or of vectors, in whatever container, read as floats."""

    ndim = 2

    def __init__(self, values: Any, column: Column, name: str) -> None:
        self._values, self._column, self._name = values, column, name
        top = np.asarray(values[:1])
        top = top[0] if len(top) and isinstance(top[0], np.ndarray) else top
        small = top.dtype in (np.float32, np.bool_) and not _holds_objects(values)
        self.dtype = top.dtype if small else np.dtype(np.float64)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        piece, width = _take(self._values, rows), self._column.width
        numbers = range(len(self._values))[rows] if isinstance(rows, slice) else rows
        cells = np.asarray(piece)
        if cells.dtype == object:
            with suppress(ValueError):  # Vectors of several lengths, or a missing one.
                cells = np.array(cells.tolist())
        if cells.dtype.kind in "biuf" and cells.size == len(cells) * width:
            floats: Floats = cells.reshape(len(cells), width).astype(np.float64, copy=False)
        else:
            items = zip(as_list(piece, self._name), numbers, strict=True)
            floats = np.array([self._row(*item) for item in items]).reshape(len(cells), width)
        large = np.flatnonzero((np.abs(floats) >= EXACT_UP_TO).any(axis=1))
        for at in large:
            for item in _unpack(as_list(piece[at : at + 1], self._name)[0]):
                check_exact(item, self._name, numbers[at], self._column.name)
        return floats

    def _row(self, cell: Any, row: int) -> Floats:
        """One cell, so that a fault is named."""
        own, width = self._column.name, self._column.width
        if _is_gap(cell):
            return np.full(width, np.nan)
        with suppress(TypeError, ValueError):
            return np.array(_unpack(cell), np.float64).reshape(width)
        wanted = "numbers" if width == 1 else f"vectors of {width} numbers"
        raise ValueError(
            f"{self._name} must hold {wanted}, but row {row}, column {own!r} is {cell!r:.60}"
        )


def _unpack(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        return [None if _is_gap(token) else token for token in tokens(cell)]
    return cell if isinstance(cell, _VECTORS) else [cell]
