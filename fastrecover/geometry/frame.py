"""The affine hull of some points, and whitened coordinates within it.

The rank comes from pivoted Gram-Schmidt, in units of each column's rounding noise. The coordinates
are an affine map, so they keep every level, and in them the LPs are well conditioned.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.integer_hull import IntegerHull
from fastrecover.tolerances import EPSILON, LEAST_NOISE, LENIENT, Flatness
from fastrecover.validation import frozen
from fastrecover_kernels.convex.frame import (
    Charts,
    find_span,
    locate,
    measure_columns,
    unit_scales,
    whiten,
)
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.simd import aligned_zeros

MAX_COLUMNS = 4096  # A chart holds m^2 values, and takes m^3 steps to make.
ROUNDS = 8  # Of reweighting, which brings the radius near its least and so saves pivots.


def check_width(m: int, name: str) -> None:
    if m > MAX_COLUMNS:
        raise ValueError(
            f"{name} has {m:,} columns, and hulls allow at most {MAX_COLUMNS:,}: project it to "
            "fewer, or use a metric"
        )


def unit_scale(*values: Any) -> Floats:
    """By element, the power of two that takes the largest magnitude of these vectors to about 1.

    Scale first and subtract afterwards: `a * scale - b * scale` cannot overflow, as `a - b` can.
    """
    return unit_scales(np.abs(np.array(values, np.float64)).max(axis=0))


class Frame:
    """Coordinates in which `points` have full rank, mean 0 and covariance I under `weights`.

    Parameters
    ----------
    points : (N, m) array
    dtype : the precision that the data came in; by default that of `points`
    flatness : what counts as flat
    rounds : how often the weights move towards the extreme points; at 1 they stay equal

    Attributes
    ----------
    rank : int
    coordinates : (N, rank padded with zeros) array
    radius : float
        The largest norm of those. Their hull holds the ball of radius 1 / radius.
    corners : rank + 1 of the points, which span a large simplex
    tilted : bool
        Whether the set is flat in some direction other than along a constant column.
    """

    def __init__(
        self,
        points: Floats,
        dtype: np.dtype[Any] | None = None,
        flatness: Flatness = LENIENT,
        rounds: int = ROUNDS,
    ) -> None:
        self.dtype = points.dtype if dtype is None else dtype
        precision = float(np.finfo(self.dtype).eps)
        self.points = V = np.array(points, np.float64, order="C")
        count, m = V.shape
        noise = flatness.input_ulps * precision + flatness.arithmetic_ulps * EPSILON
        most = flatness.most_noise[self.dtype.itemsize]
        exact_below = 2 / precision if flatness.exact_integers else 0.0
        scale, gain, self._spread, exact = measure_columns(V, noise, LEAST_NOISE, most, exact_below)
        self._flat = flat = max(1.0, float(np.count_nonzero(scale)))
        span, components, self.corners = find_span(V, scale, gain, flat)
        self.rank = rank = len(self.corners) - 1
        self.tilted = rank < int(np.count_nonzero(scale))
        self._integers = np.flatnonzero(exact & self.tilted)
        rounds = rounds if count > rank + 1 else 2  # A simplex's best weights are equal.
        shift, axes, self.weights = whiten(components, count, rank, span, gain, m, rounds)
        thickness, reach = np.array([flat * flatness.off_hull**2]), np.full(1, np.inf)
        self.charts = Charts(
            V[:1], scale, shift, axes, np.array([rank]), gain, span, thickness, reach
        )
        self.coordinates = self._locate(np.asarray(points), np.arange(count), 1.0)[0]
        self.radius = float(np.einsum("ij,ij->i", self.coordinates, self.coordinates).max()) ** 0.5
        if flatness.widens:
            reach[0] = self.radius**2

    def including(self, points: Floats, coordinates: Floats) -> "Frame":
        """The same chart over more points, which `locate` has placed on the affine hull.

        They have weight 0, so all that holds of the coordinates under `weights` still does.
        """
        frame = copy(self)
        frame.points = np.concatenate([self.points, points])
        frame.coordinates = np.concatenate([self.coordinates, coordinates])
        frame.weights = np.append(self.weights, np.zeros(len(points)))
        frame.radius = max(self.radius, float(np.linalg.norm(coordinates, axis=1).max()))
        frame._spread = np.maximum(self._spread, np.abs(self.offsets(points)).max(axis=0))
        vars(frame).pop("rounding", None)
        return frame

    def locate(
        self, X: Floats, rows: Ints | None = None, times: float = 1.0
    ) -> tuple[Floats, Floats]:
        """`times` the coordinates of X[rows], and their squared norms: infinite off the hull."""
        rows = np.arange(len(X)) if rows is None else np.ascontiguousarray(rows, np.int64)
        Y, norms = self._locate(X, rows, times)
        if len(self._integers) and (norms < np.inf).any() and self.tests_integers:
            near = np.flatnonzero(norms < np.inf)
            norms[near[~self._integer_hull.holds(X[np.ix_(rows[near], self._integers)])]] = np.inf
        return Y, norms

    def _locate(self, X: Floats, rows: Ints, times: float) -> tuple[Floats, Floats]:
        Y, norms = np.empty((len(rows), self.charts.shift.shape[1])), np.empty(len(rows))
        cost = 12 + self.charts.axes.size / 8
        parallel.run(locate, len(rows), cost, frozen(X), rows, self.charts, times, Y, norms)
        return Y, norms

    @cached_property
    def _integer_hull(self) -> IntegerHull:
        return IntegerHull(self.points[:, self._integers], self.corners)

    @property
    def tests_integers(self) -> bool:
        """Whether `locate` also tests whole numbers exactly, so the `charts` are not enough."""
        return len(self._integers) > 1 and (self.hides_a_dimension or not self._integer_hull.coarse)

    @cached_property
    def hides_a_dimension(self) -> bool:
        """Whether its whole numbers span a direction that is too thin for float64 to resolve."""
        if len(self._integers) < 2:
            return False
        scale, gain = np.zeros_like(self.charts.scale), self.charts.gain
        scale[0, self._integers] = self.charts.scale[0, self._integers]
        return self._integer_hull.rank >= len(find_span(self.points, scale, gain, self._flat)[2])

    def offsets(self, X: Floats) -> Floats:
        """X about the frame's origin, in the units of the chart's `scale`."""
        return X * self.charts.scale - self.charts.origin * self.charts.scale

    def normals(self, directions: Floats) -> Floats:
        """For each direction w, the vector n with n @ offsets = w @ coordinates + a constant."""
        return directions @ self.charts.axes[0, :, : self.rank].T

    def normal_toward(self, point: Floats) -> Floats:
        """A normal of the affine hull, in the data's own units, on the side of a point off it."""
        origin, scale, m = self.charts.origin[0], self.charts.scale[0], len(point)
        off_constant = (1.0 * (point > origin) - (point < origin)) * (scale == 0)
        if off_constant.any():
            return off_constant
        span, gain = self.charts.span[0, :, :m], self.charts.gain[0, :m]
        away = self.offsets(point)[0] * gain
        for _ in range(2):
            away -= span.T @ (span @ away)
        away *= gain
        return away / np.abs(away).max() * scale

    def embed(self, coordinates: Floats) -> Floats:
        """The points that have these coordinates, of which the first `rank` are read."""
        scale = np.where(self.charts.scale > 0, self.charts.scale, 1.0)
        offsets = self._inverse[0] + coordinates[:, : self.rank] @ self._inverse[1:]
        return (self.points[0] * scale + offsets) / scale

    @cached_property
    def _inverse(self) -> Floats:
        corners = np.insert(self.coordinates[self.corners, : self.rank], 0, 1.0, axis=1)
        return np.linalg.solve(corners, self.offsets(self.points[self.corners]))

    @cached_property
    def rounding(self) -> float:
        """How far arithmetic can move the coordinates of a point within the set's spread."""
        sizes = self._spread @ np.abs(self.charts.axes[0]) + np.abs(self.charts.shift[0])
        return (self.points.shape[1] + 3) * EPSILON * float(sizes @ sizes) ** 0.5

    @cached_property
    def noise(self) -> float:
        """How far the input's own rounding can have moved the coordinates of a point."""
        gain = self.charts.gain[0, : self.points.shape[1]]
        sizes = (1 / np.where(gain > 0, gain, np.inf)) @ np.abs(self.charts.axes[0])
        return float(sizes @ sizes) ** 0.5


def stack(charts: Sequence[Charts]) -> Charts:
    """Several charts as one, padded with zeros to a common rank."""
    fields: list[Any] = []
    for parts in zip(*charts, strict=True):
        shape = np.max([part.shape for part in parts], axis=0)[1:]
        field = aligned_zeros((len(parts), *shape.tolist()), parts[0].dtype)
        for c, part in enumerate(parts):
            field[c : c + 1][tuple(map(slice, part.shape))] = part
        fields.append(field)
    return Charts(*fields)
