"""Checks of arguments at the public edge. Each error names the argument and the first bad row."""

import math
import sys
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover import parallel
from fastrecover_kernels.jit import Floats
from fastrecover_kernels.rows import RUN, flag_nonfinite

MAX_COLUMNS = 1_000_000
EXACT_UP_TO = 2**53  # Beyond it, float64 skips whole numbers.
_SHORT = "{!r:.60}".format


def is_a(value: Any, module: str, kind: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def listed(values: Sequence[Any], most: int = 12, show: Callable[[Any], str] = _SHORT) -> str:
    """For a message: the first few values, and how many more there are."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + more


def as_table(value: Any, name: str) -> NDArray[Any]:
    """A 2-D array of real numbers, in the layout and dtype it came in. Values are not read."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(value):
        raise TypeError(
            f"{name} is a sparse matrix: pass {name}.toarray(), or reduce it to a few dense "
            "columns first (TruncatedSVD, for instance)"
        )
    if np.ma.is_masked(value):
        value = value.astype(np.float64).filled(np.nan)  # It is refused when it is read.
    try:
        table = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have the same number of values in every row") from error
    check_shape(table.shape, name)
    if objects := table.dtype.kind in "OUS":
        value = np.asarray(value, dtype=object)
        table = _numbers_from_objects(value, name)
    check_dtype(table.dtype, name)
    if table.dtype.kind == "f" and (isinstance(value, list | tuple) or objects):
        for row, column in np.argwhere(np.abs(table) >= np.float64(EXACT_UP_TO)):
            check_exact(value[row][column], name, row, int(column))
    return table


def check_exact(cell: Any, name: str, row: int, column: Any) -> None:
    """Refuse a whole number that float64 rounds. That would merge distinct points."""
    if isinstance(cell, float | np.floating) or not str(cell).lstrip("+-").isdecimal():
        return
    if int(cell) != float(cell):
        raise ValueError(
            f"{name} has {cell} in row {row}, column {column!r}, which float64 cannot hold "
            "exactly: subtract an offset, or convert it yourself"
        )


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        hint = (
            "; use reshape(-1, 1) for one column, or reshape(1, -1) for one point"
            if len(shape) == 1
            else ""
        )
        raise ValueError(f"{name} must be 2-D, one row a point, but has shape {shape}{hint}")
    if not 0 < shape[1] <= MAX_COLUMNS:
        raise ValueError(f"{name} must have 1 to {MAX_COLUMNS:,} columns, but has {shape[1]:,}")


def check_rows(n: int, name: str) -> None:
    if not n:
        raise ValueError(f"{name} has no rows")


def check_columns(names: Sequence[Any] | None, before: Sequence[Any] | None, name: str) -> None:
    """Refuse a frame whose columns are not those of the frame that came before it."""
    if names is not None and before is not None and list(names) != list(before):
        raise ValueError(
            f"{name} must have the columns of the run's frame in the same order, "
            f"{list(before)!r:.200}, but has {list(names)!r:.200}"
        )


def check_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")


def _numbers_from_objects(table: NDArray[Any], name: str) -> Floats:
    kinds = set(map(type, table.flat))
    wrong = {k for k in kinds if issubclass(k, str | bytes) or not hasattr(k, "__float__")}
    if wrong:
        row, column = next(i for i, cell in np.ndenumerate(table) if type(cell) in wrong)
        raise ValueError(
            f"{name} must hold numbers, but row {row}, column {column} is {table[row, column]!r}"
        )
    return table.astype(np.float64)


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The precision that kernels read a table of this dtype in."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def frozen(X: NDArray[Any]) -> NDArray[Any]:
    """A read-only, C-contiguous view or copy, as kernels are compiled for."""
    view = np.ascontiguousarray(X).view()
    view.flags.writeable = False
    return view


def as_floats(table: NDArray[Any], name: str, first_row: int = 0) -> Floats:
    """Read-only, C-contiguous float32 or float64: the one array type that kernels compile for."""
    floats = np.require(table, float_type(table.dtype), ["C", "A", "E"])
    if table.dtype.kind in "iu" and table.dtype.itemsize == 8:
        with np.errstate(invalid="ignore"):
            rounded = floats.astype(table.dtype) != table
        for row, column in np.argwhere(rounded) if rounded.any() else ():
            check_exact(table[row, column], name, first_row + row, int(column))
    return frozen(floats)


def check_finite(floats: Floats, name: str, first_row: int = 0) -> None:
    """Refuse NaN and infinity in an array from `as_floats`."""
    values = floats.reshape(-1)
    bad = np.empty(-(-values.size // RUN), np.bool_)
    parallel.run(flag_nonfinite, bad.size, RUN / 5, values, bad)
    if bad.any():
        low = int(bad.argmax()) * RUN
        at = low + int(np.isfinite(values[low : low + RUN]).argmin())
        row, column = divmod(at, floats.shape[1])
        value = "NaN" if np.isnan(values[at]) else "infinity"
        raise ValueError(
            f"{name} must be finite, but has {value} in row {first_row + row}, column {column}"
        )


def as_number(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    """A real number from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {limits}, not {value!r}")
    return float(value)


def as_count(value: Any, name: str, low: int = 0) -> int:
    """A whole number of at least `low`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, not {value!r}")
    return int(value)


def as_row(value: Any, n: int) -> int:
    """A position among the n rows of X."""
    if (row := as_count(value, "a row")) >= n:
        raise ValueError(f"row {row} is not in X, which has {n} rows")
    return row


def as_n_jobs(value: Any) -> int | None:
    if value is not None and as_count(value, "n_jobs", -sys.maxsize) == 0:
        raise ValueError("n_jobs must be a number of threads, or -1 for all, not 0")
    return None if value is None else int(value)


def as_rng(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        message = f"seed must be None, a whole number from 0 or a Generator, not {seed!r}"
        raise type(error)(message) from error
