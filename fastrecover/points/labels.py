"""The one place where labels are read, from any container, as plain hashable values.

None, NaN, NaT, `pandas.NA`, a null and a masked value all become None, "don't know". No value is
rounded. A pandas Series is matched to rows by its index where that names them, and by position
where it does not. Where two readings are possible and differ, it is refused.
"""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.points.columns import pieces
from fastrecover.points.source import Points
from fastrecover.validation import is_a
from fastrecover_kernels.jit import Ints

_PLAIN = "biufUS"  # The kinds of NumPy value that Python holds exactly.
# A Series from a shuffled frame has row numbers of its own. With fewer ways than this to choose a
# batch, they may be the asked rows in another order by chance.
_FEW_BATCHES = 1000


def read_label(value: Any, name: str, row: Any) -> Hashable:
    """One label as a plain value, or None for "don't know"."""
    if type(value) in (int, str, bool):
        return value
    label = _unwrap(value)
    try:
        hash(label)
    except TypeError:
        raise TypeError(f"{name} for row {row} must be hashable, not {value!r}") from None
    if label is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    same = label == label
    if isinstance(same, bool | np.bool_) and same:
        return label
    if isinstance(label, Number | datetime | np.generic):
        return None
    raise ValueError(f"{name} for row {row} must be equal to itself, unlike {value!r}")


def read_replies(values: Any, rows: Sequence[int] | None, points: Points, name: str) -> list[Any]:
    """The items of a reply about `rows` (None for pairs), in the order asked, for `read_label`.

    The caller checks that there is one item for each question.
    """
    values = _one_column(values, name)
    items = as_list(values, name)
    if rows is None or not _is_series(values) or len(rows) != len(items):
        return items
    asked = np.asarray(rows, np.int64)
    names = None if points.index is None or _is_default(points.index) else points.index[asked]
    if values.index.equals(_index(asked) if names is None else names):
        return items
    orders = [_order(values.index, keys, name) for keys in (asked, names) if keys is not None]
    readings = [order for order in orders if order is not None]
    # C(n, k) passes the limit long before k = 12, and is slow to work out for a large k.
    batches = math.comb(points.n, max(0, min(len(asked), points.n - len(asked), 12)))
    if not readings or _is_default(values.index) or (names is None and batches < _FEW_BATCHES):
        readings.append(np.arange(len(items)))
    return [items[at] for at in _agreed(values, readings, name)]


def read_known(known: Any, points: Points) -> dict[Any, Any]:
    """Answers in hand, by question. A gap in a column is a row that has no answer yet.

    A mapping's keys are positions. A Series is keyed by X's index, which for an array is positions.
    """
    if not _is_series(known) and hasattr(known, "keys") and not hasattr(known, "columns"):
        return dict(known)
    known = _one_column(known, "known")
    if _is_series(known) and (len(known) != points.n or known.index.nlevels > 1):
        keys, items = _positions(known.index, points), known.tolist()
    elif hasattr(known, "__array__") and (type(known) is not np.ndarray or known.dtype == object):
        if _is_series(known) and points.index is None and not _is_default(known.index):
            raise _ambiguous("known", "known.to_dict() if the index holds positions in X")
        column = read_column(known, points, "known")
        keys, items = range(points.n), as_list(column, "known")
    else:
        raise TypeError(f"known must map questions to answers, unlike a {type(known).__name__}")
    labels = ((key, read_label(item, "known", key)) for key, item in zip(keys, items, strict=True))
    return {key: label for key, label in labels if label is not None}


def read_column(values: Any, points: Points | int, name: str) -> NDArray[Any]:
    """One label for each row of `points` (or of so many rows), with None where one is missing."""
    n, index = (points, None) if isinstance(points, int) else (points.n, points.index)
    values = _one_column(values, name)
    labels = _plain_array(values)
    if labels is None:
        items = (read_label(item, name, row) for row, item in enumerate(as_list(values, name)))
        labels = np.fromiter(items, object)
    if labels.shape != (n,):
        raise ValueError(f"{name} must have one label for each of {n} rows, not {labels.shape}")
    if index is None or not _is_series(values) or values.index.equals(index):
        return labels
    order = _order(values.index, index, name)
    if _is_default(index) or _is_default(values.index):
        return labels if order is None else labels[_agreed(values, [np.arange(n), order], name)]
    if order is None:
        raise ValueError(
            f"{name} is a Series whose index is not that of X: pass {name}.to_numpy() if it is in "
            "the order of X's rows"
        )
    return labels[order]


def encode_labels(
    labels: Any, points: Points | int, name: str = "labels"
) -> tuple[Ints, list[Hashable]]:
    """Codes from 0 for a full labelling of the rows, and the label that each code stands for."""
    values = read_column(labels, points, name)
    codes = np.empty(len(values), np.int32)
    if values.dtype != object:
        classes = np.unique(values)
        for rows in pieces(len(values)):
            codes[rows] = np.searchsorted(classes, values[rows])
        return codes, classes.tolist()
    index: dict[Hashable, int] = {}
    for row, label in enumerate(values):
        if label is None:
            raise ValueError(f"{name} has no label in row {row}")
        codes[row] = index.setdefault(label, len(index))
    return codes, list(index)


def _unwrap(value: Any) -> Any:
    """The value inside an Arrow scalar, or inside an array or tensor of one item."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value[(0,) * value.ndim]
    if value is np.ma.masked:
        return None
    if isinstance(value, np.generic):
        return value.item() if value.dtype.kind in _PLAIN else value
    if hasattr(value, "as_py"):
        return value.as_py()
    if hasattr(value, "tolist"):
        value = value.tolist()
        return value[0] if isinstance(value, list) and len(value) == 1 else value
    return value


def _one_column(values: Any, name: str) -> Any:
    """The column of a frame or an array that has only one. Anything else as it is."""
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if hasattr(type(values), "columns"):
        if len(shape) != 2 or shape[1] != 1:
            raise TypeError(f"{name} must come as one column, not as a data frame")
        if hasattr(type(values), "iloc"):
            return values.iloc[:, 0]
        return values.to_series() if hasattr(values, "to_series") else values.column(0)
    if isinstance(values, np.matrix):
        values = np.asarray(values)
    return values[:, 0] if len(shape) == 2 and shape[1] == 1 else values


def as_list(values: Any, name: str) -> list[Any]:
    """A container's items, by its own conversion: NumPy's rounds whole numbers beside a null."""
    if not isinstance(values, np.ndarray):
        for method in ("to_pylist", "to_list", "tolist"):
            if hasattr(values, method):
                values = getattr(values, method)()
                break
        else:
            values = np.asarray(values) if hasattr(values, "__array__") else values
    unordered = isinstance(values, str | bytes | set | frozenset | Mapping)
    if unordered or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"{name} must come as a sequence, one a row, not {values!r}")
    return list(values)


def _plain_array(values: Any) -> NDArray[Any] | None:
    """Labels with no gap, as an array of numbers or text, if they come as one."""
    if not hasattr(values, "__array__") or np.ma.is_masked(values):
        return None
    array = np.asarray(values)
    if array.dtype.kind not in _PLAIN or (array.dtype.kind == "f" and np.isnan(array).any()):
        return None
    return array


def _is_series(values: Any) -> bool:
    return is_a(values, "pandas", "Series")


def _index(keys: Any) -> Any:
    return sys.modules["pandas"].Index(keys) if isinstance(keys, np.ndarray) else keys


def _is_default(index: Any) -> bool:
    return bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _order(index: Any, keys: Any, name: str) -> Ints | None:
    """Where each key is in `index`, if that holds these keys and no others."""
    keys = _index(keys)
    if index.nlevels != keys.nlevels or not (index.isin(keys).all() and keys.isin(index).all()):
        return None
    if not index.is_unique:
        raise _ambiguous(name, "give each row an index value of its own")
    return index.get_indexer(keys)


def _agreed(series: Any, readings: Sequence[Ints], name: str) -> Ints:
    """The first of these orders, if they all give the same labels."""
    labels = [series.iloc[order].reset_index(drop=True) for order in readings]
    if not all(labels[0].equals(other) for other in labels[1:]):
        raise _ambiguous(name, "put it in that order first with .loc")
    return readings[0]


def _positions(index: Any, points: Points) -> Sequence[Any]:
    """The rows of X that the index of `known` names."""
    own = points.index
    if own is None or _is_default(own):
        rows = index.tolist()
    elif index.equals(own[: len(index)]):
        return range(len(index))
    elif _is_default(index) or not own.is_unique:
        raise _ambiguous("known", "a dict from positions in X to labels")
    else:
        rows = own.get_indexer(index).tolist()
        if -1 in rows:
            raise ValueError(
                f"known has the index value {index[rows.index(-1)]!r}, which is not in X's index: "
                "pass known.to_dict() if the index holds positions in X"
            )
    if not index.is_unique:
        raise ValueError(f"known has the index value {index[index.duplicated()][0]!r} twice")
    return rows


def _ambiguous(name: str, otherwise: str) -> ValueError:
    return ValueError(
        f"{name} came as a Series whose index and order do not settle which row each label is "
        f"for: pass .to_numpy(object) if it has one label for each row in turn, or else {otherwise}"
    )
