"""The ways to write a metric: a name, an object, a function, "precomputed", or one a label."""

import copy
from collections.abc import Callable, Hashable, Mapping
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from numba.extending import is_jitted

from fastrecover.metrics.neighbours import Index, chunks
from fastrecover.metrics.pivot_index import pivot_index
from fastrecover.metrics.pseudometrics import (
    EUCLIDEAN,
    Correlation,
    Cosine,
    Metric,
    TreeMetric,
    refuse_rows,
    unit_rows,
)
from fastrecover.points import ArrayPoints, Points, as_points
from fastrecover.tolerances import CHORD_ERROR, DISTANCE_NOISE, NEGATIVE_DISTANCE
from fastrecover.validation import listed
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.metric import distance
from fastrecover_kernels.metric.user_distance import call_on_pairs

MAX_PRECOMPUTED = 200_000  # Such a matrix is already 160 GB in float32.
_TILE = 256  # The side of a square of a matrix that stays in the cache, with its mirror image.

# SciPy fits these to whichever rows it is given, so each is refused with what to pass instead.
_FITTED = {
    "mahalanobis": "Mahalanobis(np.linalg.inv(np.cov(X.T)))",
    "seuclidean": "Mahalanobis(np.diag(1 / X.var(axis=0, ddof=1)))",
}


class _External(Metric):
    """Distances computed by someone else's code, which are checked as they come."""

    name: str

    def _checked(self, values: Floats, A: Floats, B: Floats) -> Floats:
        bad = ~((values >= -NEGATIVE_DISTANCE) & (values < np.inf))
        if bad.any():
            at = np.argwhere(bad)[0]
            a, b = (np.array2string(row, threshold=8) for row in (A[at[0]], B[at[-1]]))
            raise ValueError(
                f"metric {self.name} must give finite distances of at least 0, but gave "
                f"{values[tuple(at)]} between {a} and {b}"
            )
        return np.maximum(values, 0.0)


class SciPyMetric(_External):
    """A distance that `scipy.spatial.distance.cdist` knows by name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def between(self, A: Floats, B: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        return self._checked(cdist(A.astype(np.float64), B.astype(np.float64), self.name), A, B)

    def paired(self, A: Floats, B: Floats) -> Floats:
        return np.array([self.between(a[None], b[None])[0, 0] for a, b in zip(A, B, strict=True)])


class JensenShannon(Metric):
    """SciPy's distance, from each column's relative difference, so that it is accurate near 0."""

    def bind(self, points: Points) -> Self:
        reason = "has a negative value or is all zeros, so it has no Jensen-Shannon distance"
        refuse_rows(points, _is_no_distribution, reason)
        return self

    def between(self, A: Floats, B: Floats) -> Floats:
        if len(A) > len(B):
            return self.between(B, A).T
        Q = _shares(B)
        return np.reshape([_jensen_shannon(p, Q) for p in _shares(A)], (len(A), len(B)))

    def paired(self, A: Floats, B: Floats) -> Floats:
        return _jensen_shannon(_shares(A), _shares(B))

    def at_least(self, A: Floats, B: Floats) -> Floats:
        return np.maximum(self.paired(A, B) - CHORD_ERROR, 0.0)


def _is_no_distribution(X: Floats) -> Bools:
    return (X.min(axis=1) < 0) | (X.max(axis=1) == 0)


def _shares(X: Floats) -> Floats:
    rows = unit_rows(X)
    return rows / rows.sum(axis=1, keepdims=True)


def _jensen_shannon(P: Floats, Q: Floats) -> Floats:
    from scipy.special import xlog1py

    total = P + Q
    share = (P - Q) / np.where(total > 0, total, 1.0)
    terms = total * (xlog1py(1 + share, share) + xlog1py(1 - share, -share))
    squares = terms.sum(axis=1) / 4
    return np.sqrt(np.where(squares > CHORD_ERROR**2, squares, 0.0))


class Function(_External):
    """A Python or numba function of two rows. It gets float64 copies."""

    def __init__(self, function: Callable[[Floats, Floats], float]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", repr(function))

    def _call(self, A: Floats, B: Floats, a: Ints, b: Ints) -> Floats:
        A, B = np.array(A, np.float64, order="C"), np.array(B, np.float64, order="C")
        if is_jitted(self.function):
            return call_on_pairs(self.function, A, B, a, b)
        values = list(map(self.function, A[a], B[b]))
        for value in {type(value): value for value in values}.values():
            if np.ndim(value) or not hasattr(value, "__float__"):
                raise TypeError(f"metric {self.name} must return one number, not {value!r}")
        return np.array(values, np.float64)

    def between(self, A: Floats, B: Floats) -> Floats:
        out = np.empty((len(A), len(B)))
        for part in chunks(len(A), B.size):
            a, b = np.indices(out[part].shape).reshape(2, -1)
            out[part][a, b] = self._call(A[part], B, a, b)
        return self._checked(out, A, B)

    def paired(self, A: Floats, B: Floats) -> Floats:
        return self._checked(self._call(A, B, np.arange(len(A)), np.arange(len(A))), A, B)

    def quick_index(self, X: Floats, rows: Ints) -> Index:
        return pivot_index(self, X.take(rows, axis=0))


class Precomputed(Metric):
    """Distances read from a matrix. Each point is one number: its row of the matrix.

    Where rounding left the matrix not quite symmetric, the larger entry is the distance.
    """

    def __init__(self, X: Any) -> None:
        points = ArrayPoints(X)
        self.matrix, n = points.table, points.n
        if points.m != n:
            raise ValueError(
                f'X must be square for metric "precomputed", but has shape {self.matrix.shape}'
            )
        if n > MAX_PRECOMPUTED:
            raise ValueError(
                f'metric "precomputed" takes at most {MAX_PRECOMPUTED:,} rows, but X has {n:,}: '
                "pass the points and a function instead"
            )
        self.symmetric = self._check(DISTANCE_NOISE * _largest_entry(points))

    def _check(self, noise: float) -> bool:
        """Refuse what is not a distance matrix, and say whether it is exactly symmetric."""
        for row in np.flatnonzero(self.matrix.diagonal() > noise):
            raise ValueError(
                f"X must hold distances, but row {row} is {self.matrix[row, row]} from itself"
            )
        symmetric = True
        for top, left in combinations_with_replacement(range(0, len(self.matrix), _TILE), 2):
            tile = self.matrix[top : top + _TILE, left : left + _TILE]
            mirror = self.matrix[left : left + _TILE, top : top + _TILE].T
            if not np.array_equal(tile, mirror):
                symmetric = False
                for row, column in np.argwhere(abs(tile.astype(np.float64) - mirror) > noise):
                    raise ValueError(
                        f"X must be symmetric, but row {top + row}, column {left + column} is "
                        f"{tile[row, column]} and its mirror image is {mirror[row, column]}"
                    )
        return symmetric

    def _read(self, A: Floats, B: Floats, pick: np.ufunc) -> Floats:
        a, b = A.astype(np.int64), B.astype(np.int64)
        values = self.matrix[a, b] if self.symmetric else pick(self.matrix[a, b], self.matrix[b, a])
        return np.maximum(values, 0, dtype=np.float64)

    def between(self, A: Floats, B: Floats) -> Floats:
        return self._read(A, B.T, np.maximum)

    def paired(self, A: Floats, B: Floats) -> Floats:
        return self._read(A[:, 0], B[:, 0], np.maximum)

    def at_least(self, A: Floats, B: Floats) -> Floats:
        return self._read(A[:, 0], B[:, 0], np.minimum)


def _largest_entry(points: ArrayPoints) -> float:
    """Of a matrix of distances. An entry that is negative beyond rounding is refused."""
    most = max((float(block.max()) for _, block in points.blocks()), default=0.0)
    for start, block in points.blocks():
        if block.min() < -NEGATIVE_DISTANCE * most:
            row, column = np.argwhere(block < -NEGATIVE_DISTANCE * most)[0]
            raise ValueError(
                f"X must hold distances, but row {start + row}, column {column} is "
                f"{block[row, column]}"
            )
    return most


_NAMED: dict[str, Metric] = {
    "euclidean": EUCLIDEAN,
    "minkowski": EUCLIDEAN,  # At SciPy's default, p = 2.
    "cityblock": TreeMetric(distance.CITYBLOCK),
    "chebyshev": TreeMetric(distance.CHEBYSHEV),
    "hamming": TreeMetric(distance.HAMMING),
    "jaccard": TreeMetric(distance.JACCARD),
    "cosine": Cosine(),
    "correlation": Correlation(),
    "jensenshannon": JensenShannon(),
    **{name: SciPyMetric(name) for name in ("braycurtis", "canberra", "sqeuclidean", "dice")},
    **{name: SciPyMetric(name) for name in ("rogerstanimoto", "russellrao", "sokalsneath", "yule")},
}


def as_metric(form: Any, name: str = "metric") -> Metric:
    """One metric on coordinates, from its name, object or function."""
    if isinstance(form, Metric):
        return form
    if callable(form) and not isinstance(form, type):
        return Function(form)
    if not isinstance(form, str):
        raise TypeError(
            f"{name} must be a name, Mahalanobis(W), Projection(u) or a function of two rows, "
            f"not {form!r}"
        )
    word = form.lower()
    if word in _FITTED:
        raise ValueError(f"{name} {form!r} depends on the data: pass {_FITTED[word]}")
    if word not in _NAMED:
        known = ", ".join(sorted([*_NAMED, "precomputed"]))
        raise ValueError(f"{name} {form!r} is unknown. The names are {known}")
    return _NAMED[word]


class Metrics:
    """The metric of each label, from any form of the `metric` argument."""

    def __init__(self, form: Any) -> None:
        forms = dict(form) if isinstance(form, Mapping) else {None: form}
        if not forms:
            raise ValueError("metric is an empty mapping")
        self.by_label = isinstance(form, Mapping)
        matrices = [isinstance(each, str) and each == "precomputed" for each in forms.values()]
        self.precomputed = all(matrices)
        if any(matrices) and not self.precomputed:
            raise ValueError(
                'metric mixes "precomputed" with others, but X is either distances or points'
            )
        made: dict[int, Metric] = {}  # Labels that share a form share a metric, and so an index.
        self._table: dict[Hashable, Any] = dict.fromkeys(forms)
        for label, each in () if self.precomputed else forms.items():
            name = f"metric[{label!r}]" if self.by_label else "metric"
            self._table[label] = made.setdefault(id(each), as_metric(each, name))

    @property
    def distinct(self) -> list[Metric]:
        return list(dict.fromkeys(self._table.values()))

    def of(self, label: Hashable) -> Metric:
        if self.by_label and label not in self._table:
            known = listed(list(self._table))
            raise ValueError(f"metric has no entry for label {label!r}, only for {known}")
        return self._table[label if self.by_label else None]

    def bind(self, X: Any, name: str = "X") -> tuple[Self, Points]:
        """These metrics checked against the data, and the points that they read."""
        bound = copy.copy(self)
        if self.precomputed:
            matrix = Precomputed(X.table if isinstance(X, ArrayPoints) else X)
            bound._table = dict.fromkeys(self._table, matrix)
            return bound, ArrayPoints(np.arange(len(matrix.matrix), dtype=np.float64)[:, None])
        points = as_points(X, name)
        ready = {metric: metric.bind(points) for metric in self.distinct}
        bound._table = {label: ready[metric] for label, metric in self._table.items()}
        return bound, points
