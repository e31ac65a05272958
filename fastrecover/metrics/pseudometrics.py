"""The interface of a distance, and the pseudometrics that the compiled kernels can search.

Each of those is a kernel's distance between images of the rows: unit vectors for cosine, a linear
map for Mahalanobis. A proof uses `at_least` for a diameter and `at_most` for a step, so rounding
never adds a row to a cluster. `forms.as_metric` turns what a user writes into one of these.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastrecover import parallel
from fastrecover.geometry.frame import unit_scale
from fastrecover.metrics.brute_force import RANGE
from fastrecover.metrics.neighbours import Index, ScanIndex, chunks
from fastrecover.metrics.tree_index import TreeIndex
from fastrecover.points import Points, TopK, as_matrix
from fastrecover.tolerances import CHORD_ERROR, EPSILON, MATRIX_ERROR
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.metric import distance

_ORIGIN_ROWS = 33  # The median of so many rows is near enough to the data to keep its digits.


class Metric(ABC):
    """A distance between rows. Its methods take finite 2-D float arrays, and return float64."""

    def bind(self, points: Points) -> Self:
        """Check that it suits these points, and return it ready for them."""
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # It never changes, and may hold a user's function or a whole matrix.

    def embed(self, X: Floats) -> Floats:
        """The images of rows: `plain` ranks pairs of images as this metric ranks pairs of rows."""
        return frozen(X)

    @property
    def plain(self) -> "Metric":
        """The distance between images."""
        return self

    @abstractmethod
    def between(self, A: Floats, B: Floats) -> Floats:
        """The len(A) x len(B) matrix of distances."""

    @abstractmethod
    def paired(self, A: Floats, B: Floats) -> Floats:
        """From each row of A to the same row of B, as accurately as can be."""

    def from_rows(self, X: Floats, rows: Ints, B: Floats) -> Floats:
        """`between(X[rows], B)`, without a copy of all those rows."""
        parts = chunks(len(rows), X.shape[1])
        return np.concatenate([self.between(X.take(rows[part], axis=0), B) for part in parts])

    def at_least(self, A: Floats, B: Floats) -> Floats:
        """`paired`, less any rounding error that is not small beside the result."""
        return self.paired(A, B)

    def at_most(self, A: Floats, B: Floats) -> Floats:
        """`paired`, plus any such error."""
        return self.paired(A, B)

    def index(self, X: Floats) -> Index:
        """Prepare rows for exact searches."""
        return ScanIndex(self, X)

    def quick_index(self, X: Floats, rows: Ints) -> Index:
        """An index of X[rows] that may miss a neighbour, where that spares costly distances."""
        return self.index(X.take(rows, axis=0))


class TreeMetric(Metric):
    """A kernel's distance between the images of rows. Here each row is its own image."""

    rough_images = False
    """Whether images are too rough to prove a pair close without `at_most`."""

    def __init__(self, kind: int) -> None:
        self.kind = kind

    @property
    def plain(self) -> "TreeMetric":
        return TreeMetric(self.kind)

    def to_image(self, length: Any) -> Any:
        """A distance as one between images. It is increasing."""
        return length

    def from_image(self, length: Any) -> Any:
        """The inverse of `to_image`."""
        return length

    def sure_radius(self, reach: Any) -> Any:
        """How near images must be for their rows to be within `reach`."""
        return reach

    def between(self, A: Floats, B: Floats) -> Floats:
        return self.from_image(_lengths(self.kind, self.embed(A), self.embed(B), False))

    def paired(self, A: Floats, B: Floats) -> Floats:
        return self.from_image(_lengths(self.kind, self.embed(A), self.embed(B), True)[:, 0])

    def index(self, X: Floats) -> Index:
        return TreeIndex(self, X)

    def quick_index(self, X: Floats, rows: Ints) -> Index:
        return TreeIndex(self, X, rows)


def _lengths(kind: int, A: Floats, B: Floats, paired: bool) -> Floats:
    if A.dtype != B.dtype:
        A, B = frozen(A.astype(np.float64)), frozen(B.astype(np.float64))
    out = np.empty((len(A), 1 if paired else len(B)))
    cost = out.shape[1] * (2 + A.shape[1] / 16)
    parallel.run(distance.fill_distances, len(A), cost, kind, A, B, paired, out)
    return out


EUCLIDEAN = TreeMetric(distance.EUCLIDEAN)


def _norms(X: Floats) -> Floats:
    return EUCLIDEAN.between(X, np.zeros((1, X.shape[1]), X.dtype))[:, 0]


class Cosine(TreeMetric):
    """Half the squared chord between rows scaled to length 1. The chord is a metric; it is not."""

    def __init__(self) -> None:
        super().__init__(distance.EUCLIDEAN)

    def bind(self, points: Points) -> Self:
        refuse_rows(points, _is_zero, "is all zeros, so it has no cosine distance")
        return self

    def embed(self, X: Floats) -> Floats:
        lengths = _norms(X)
        if (extreme := (lengths < 1 / RANGE) | (lengths > RANGE)).any():
            X = np.where(extreme[:, None], unit_rows(X), X)
            lengths = _norms(X)
        return frozen(X / lengths[:, None])

    def to_image(self, length: Any) -> Any:
        return np.sign(length) * np.sqrt(np.abs(length)) * np.sqrt(2)

    def from_image(self, length: Any) -> Any:
        return np.where(length <= CHORD_ERROR, 0.0, length * length / 2)

    def sure_radius(self, reach: Any) -> Any:
        return np.maximum(self.to_image(reach) - CHORD_ERROR, CHORD_ERROR)

    def at_least(self, A: Floats, B: Floats) -> Floats:
        return self.from_image(self.to_image(self.paired(A, B)) - CHORD_ERROR)


class Correlation(Cosine):
    """The cosine distance between rows, each less its own mean."""

    def bind(self, points: Points) -> Self:
        refuse_rows(points, _is_constant, "is constant, so it has no correlation distance")
        return self

    def embed(self, X: Floats) -> Floats:
        return super().embed(_centred(X))

    def at_least(self, A: Floats, B: Floats) -> Floats:
        # The rounding of a row's values is relative to their size, not to their spread.
        error = CHORD_ERROR * math.sqrt(A.shape[1]) * sum(1 / _norms(_centred(X)) for X in (A, B))
        return self.from_image(self.to_image(self.paired(A, B)) - error)


def unit_rows(X: Floats) -> Floats:
    """Each row in float64, scaled exactly to a largest magnitude of about 1."""
    return X * unit_scale(X.min(axis=1), X.max(axis=1))[:, None]


def _centred(X: Floats) -> Floats:
    rows = unit_rows(X)
    for _ in range(2):  # The second pass takes out the rounding of the first mean.
        rows -= rows.mean(axis=1, keepdims=True)
    return rows


def _is_zero(X: Floats) -> Bools:
    return _norms(X) == 0


def _is_constant(X: Floats) -> Bools:
    return X.min(axis=1) == X.max(axis=1)


def refuse_rows(points: Points, test: Callable[[Floats], Bools], reason: str) -> None:
    """Raise for the first row that `test` flags, so that it fails before any question is asked."""
    for found in points.scan(partial(_first_flagged, test))[1]:
        if found.total:
            raise ValueError(f"row {found.rows[0]} of {getattr(points, 'name', 'X')} {reason}")


def _first_flagged(test: Callable[..., Bools], block: Floats, start: int, _: Ints) -> list[TopK]:
    rows = start + np.flatnonzero(test(block))
    return [TopK.of(rows, np.zeros(len(rows)), 1)]


class _Linear(TreeMetric):
    """The length of (x - y) @ factor.

    Images are rounded in proportion to their distance from the origin, so they only find pairs.
    The distance of a pair that was found is worked out again, from its difference.
    """

    rough_images = True

    def __init__(self, factor: Floats) -> None:
        super().__init__(distance.EUCLIDEAN)
        self._factor = np.array(factor, np.float64, order="C")
        self._origin = np.zeros(len(factor))

    def bind(self, points: Points) -> Self:
        if points.m != len(self._factor):
            raise ValueError(
                f"metric {self!r} is for {len(self._factor)} columns, but the rows have {points.m}"
            )
        bound = copy.copy(self)
        if points.n:
            rows = np.unique(np.linspace(0, points.n - 1, _ORIGIN_ROWS).astype(np.int64))
            bound._origin = np.sort(points.take(rows), axis=0)[len(rows) // 2].astype(np.float64)
        return bound

    def _map(self, X: Floats, origin: Floats) -> Floats:
        factor = self._factor
        out = np.empty((len(X), factor.shape[1]))
        arguments = frozen(X), frozen(origin), frozen(factor), out
        parallel.run(distance.transform, len(X), 2 * len(factor) + factor.size / 8, *arguments)
        if not np.isfinite(out).all():
            raise ValueError(f"distances under metric {self!r} overflow: scale it or the rows down")
        return frozen(out)

    def embed(self, X: Floats) -> Floats:
        return self._map(X, self._origin)

    def _with_error(self, A: Floats, B: Floats) -> tuple[Floats, Floats]:
        """Each pair's distance, and a bound on its rounding."""
        gaps, zero = np.subtract(A, B, dtype=np.float64), np.zeros_like(self._origin)
        lengths = _norms(self._map(gaps, zero))
        error = (len(zero) + 2) * EPSILON * (np.abs(gaps) @ _norms(self._factor))
        return lengths, np.where(lengths > 0, error, 0.0)

    def paired(self, A: Floats, B: Floats) -> Floats:
        return self._with_error(A, B)[0]

    def at_least(self, A: Floats, B: Floats) -> Floats:
        return np.maximum(np.subtract(*self._with_error(A, B)), 0.0)

    def at_most(self, A: Floats, B: Floats) -> Floats:
        return np.add(*self._with_error(A, B))


class Mahalanobis(_Linear):
    """The pseudometric sqrt((x - y) @ W @ (x - y)).

    Parameters
    ----------
    W : (m, m) array_like
        Symmetric and positive semidefinite, such as an inverse covariance. It may be singular.

    Examples
    --------
    >>> import fastrecover as fr
    >>> fr.diameter([[0, 0], [3, 100]], fr.Mahalanobis([[4, 0], [0, 0]]))
    6.0
    """

    def __init__(self, W: ArrayLike) -> None:
        given = as_matrix(W, "W")
        if given.shape[0] != given.shape[1]:
            raise ValueError(f"W must be square, but has shape {given.shape}")
        self.W = frozen(given.astype(np.float64))
        # With a unit diagonal, a column in small units is not mistaken for a null direction.
        scale = np.sqrt(np.abs(self.W.diagonal()))
        unit = self.W / np.where(scale > 0, scale, 1.0) / np.where(scale > 0, scale, 1.0)[:, None]
        noise = max(MATRIX_ERROR, len(unit) * float(np.finfo(given.dtype).eps))
        if np.abs(unit - unit.T).max() > np.sqrt(noise):
            row, column = np.unravel_index(np.abs(unit - unit.T).argmax(), unit.shape)
            raise ValueError(f"W must be symmetric, but differs at row {row}, column {column}")
        values, vectors = np.linalg.eigh((unit + unit.T) / 2)
        if values[0] < -noise * values[-1]:
            raise ValueError("W must be positive semidefinite, but has a negative eigenvalue")
        kept = values > len(unit) * EPSILON * values[-1]
        kept[-1] = True
        super().__init__(scale[:, None] * vectors[:, kept] * np.sqrt(values[kept]))

    def __repr__(self) -> str:
        return f"Mahalanobis({_brief(self.W)})"


class Projection(_Linear):
    """The pseudometric abs(u @ (x - y)), which sees one direction only.

    Parameters
    ----------
    u : (m,) array_like
        Used as it is, without being scaled to length 1.

    Examples
    --------
    >>> import fastrecover as fr
    >>> fr.diameter([[0, 0], [3, 100]], fr.Projection([2, 0]))
    6.0
    """

    def __init__(self, u: ArrayLike) -> None:
        if np.ndim(u) != 1 or not np.size(u):
            raise ValueError(f"u must be 1-D, one weight a column, but has shape {np.shape(u)}")
        self.u = frozen(as_matrix(np.reshape(u, (-1, 1)), "u")[:, 0].astype(np.float64))
        super().__init__(self.u[:, None])

    def __repr__(self) -> str:
        return f"Projection({_brief(self.u)})"


def _brief(array: Floats) -> str:
    return str(array.tolist()) if array.size <= 9 else f"<{' x '.join(map(str, array.shape))}>"
