"""The minimum-volume enclosing ellipsoid of some points, within their affine hull.

It runs Khachiyan's method with away steps (Todd and Yildirim) on an active set of the points. The
result is scaled to hold every point, so stopping early costs only volume.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastrecover.geometry.frame import Frame, check_width
from fastrecover.points import as_matrix, as_points
from fastrecover.tolerances import EPSILON, ROOM
from fastrecover.validation import as_number
from fastrecover_kernels.convex.mvee import reweigh
from fastrecover_kernels.jit import Bools, Floats

_ROUNDS = 200  # Of the active set. It caps the work when `tol` cannot be reached.
_STEPS = 20_000  # In one round, after which the forms are computed afresh.
_WORK = 2**30  # Multiplications in one round, so that Ctrl-C is heard.
_LEAST_GAP = 64 * EPSILON  # Rounding hides any smaller one.
_STOP, _AIM = 0.9, 0.8  # Shares of `tol`, which leave room for rounding and for inactive points.
_LEAST_NEWCOMERS, _SPARE_A_DIMENSION, _HIGH_RANK = 32, 4, 64  # Size a round's new active points.
_GAIN = 16  # A round cuts the gap by at most this factor, as its active set may still be wrong.


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The points x of an affine subspace with ``(x - center) @ matrix @ (x - center) <= 1``.

    Attributes
    ----------
    center : ndarray of shape (m,)
    matrix : ndarray of shape (m, m)
        Its rank is `rank`. It allows for the rounding in that form, which grows with the square of
        the ratio of the axes: past a ratio of 1e6, prefer `factor` or `contains`.
    factor : ndarray of shape (m, rank)
        The same ellipsoid as ``norm((x - center) @ factor) <= 1``.
    rank : int
        The dimension of the subspace.
    gap : float
        The volume is at most (1 + gap)^(rank / 2) times the least possible.
    weights : ndarray of shape (n,)
        The proof of `gap`: no enclosing ellipsoid is smaller than the one with the matrix
        inverse(rank * the points' covariance under these weights).
    """

    center: Floats
    matrix: Floats
    factor: Floats = field(repr=False)
    rank: int
    gap: float
    weights: Floats = field(repr=False)
    _frame: Frame = field(repr=False)

    def contains(self, points: Any) -> Bools:
        """Whether each row is in the subspace and has a form of at most 1 + 1e-9."""
        source, m = as_points(points, "points"), len(self.center)
        if source.m != m:
            raise ValueError(f"points must have {m} columns, as the ellipsoid does, not {source.m}")
        return source.map(self._contains, np.dtype(bool))

    def _contains(self, block: Floats) -> Bools:
        with np.errstate(over="ignore", invalid="ignore"):
            inside = _squares((block - self.center) @ self.factor) <= 1 + ROOM
        return inside & (self._frame.locate(block)[1] < np.inf)


def mvee(points: Any, tol: float = 1e-3) -> Ellipsoid:
    """The smallest ellipsoid about some points, of any rank. It encloses them at any `tol`.

    Parameters
    ----------
    points : array-like of shape (n, m)
    tol : float
        The `gap` to reach. The work is capped, and the result has the gap that was reached.

    Examples
    --------
    >>> ellipse = mvee([[2, 1], [2, -1], [-2, 1], [-2, -1], [1, 0.5]], tol=1e-9)
    >>> ellipse.matrix.diagonal().round(6)
    array([0.125, 0.5  ])
    >>> ellipse.contains([[2.8, 0], [2.9, 0]])
    array([ True, False])
    """
    X, tol = as_matrix(points, "points"), as_number(tol, "tol")
    check_width(X.shape[1], "points")
    frame = Frame(X)
    ball = enclose(frame, tol)
    center = frame.embed(ball.center[None])[0]
    with np.errstate(over="ignore"):
        factor = (frame.normals(ball.factor.T) * frame.charts.scale[0]).T
        offsets = frame.points - center
    if not (np.isfinite(factor).all() and np.isfinite(offsets).all()):
        raise ValueError("the ellipsoid about points overflows float64: scale them nearer to 1")
    # Rounding has moved the centre and the axes, so the size is measured again on the points.
    terms = np.abs(offsets).max(axis=0) @ np.abs(factor)
    size = float(_squares(offsets @ factor).max()) + 4 * EPSILON * terms.sum() if frame.rank else 1
    factor /= np.sqrt(size)
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = factor @ factor.T / (1 + 2 * EPSILON * (terms @ terms + len(center)))
    gap = max(0.0, float((1 + ball.gap) * size - 1))
    return Ellipsoid(center, matrix, factor, frame.rank, gap, ball.weights, frame)


class Rounding(NamedTuple):
    """In a frame's coordinates, (y - center) @ factor takes its points into the unit ball."""

    center: Floats
    factor: Floats
    gap: float
    weights: Floats


def enclose(frame: Frame, tol: float) -> Rounding:
    """Optimise the weights on a few points, then bring in those farthest outside, and repeat."""
    rank, Y = frame.rank, frame.coordinates[:, : frame.rank]
    weights = np.zeros(len(Y))
    weights[frame.corners] = 1 / (rank + 1)
    if not rank:
        return Rounding(np.empty(0), np.empty((0, 0)), 0.0, weights)
    tol = max(tol, _LEAST_GAP)
    # An optimum rests on up to rank (rank + 3) / 2 points, and on far fewer at a high rank.
    newcomers = _LEAST_NEWCOMERS + rank * min(rank, _HIGH_RANK) // 2 + _SPARE_A_DIMENSION * rank
    for round_ in range(_ROUNDS + 1):
        support = np.flatnonzero(weights)
        center = weights[support] @ Y[support]
        spread = np.sqrt(weights[support])[:, None] * (Y[support] - center)
        factor = np.linalg.inv(np.linalg.qr(spread, mode="r"))
        Z = Y @ factor
        Z -= center @ factor
        forms = _squares(Z)
        gap = float(forms.max()) / rank - 1
        if gap <= _STOP * tol or round_ == _ROUNDS:
            break
        farthest = np.argpartition(-forms, min(newcomers, len(Y) - 1))[:newcomers]
        active = np.union1d(support, farthest)
        lifted, p = np.vstack([Z[active].T, np.ones(len(active))]).copy("C"), weights[active]
        steps = min(_STEPS, 1 + _WORK // lifted.size)
        reweigh(lifted, p, 1 + forms[active], rank * max(_AIM * tol, gap / _GAIN), steps)
        weights[active] = p / p.sum()
    return Rounding(center, factor / np.sqrt(forms.max()), gap, weights)


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
