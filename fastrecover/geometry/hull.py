"""The convex hull of some vertices, in any dimension and of any rank.

Membership is decided by the level LP of `level.py`, whose every verdict has a certificate. In few
dimensions Qhull's facets settle most points first, and leave those near a facet to the LP.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame, check_width
from fastrecover.geometry.level import Levels, settled
from fastrecover.geometry.sampling import hit_and_run
from fastrecover.points import Points, as_matrix, as_points
from fastrecover.tolerances import LENIENT, LEVEL_GAP
from fastrecover.validation import as_n_jobs, as_number, frozen
from fastrecover_kernels.convex.facets import INSIDE, MOST_COLUMNS, NEAR, sides
from fastrecover_kernels.jit import Bools, Floats

_Test = Callable[[Floats], Bools]

_WORTH_QHULL = 20_000, 100  # Points in all, and for each vertex, that repay listing the facets.
_MOST_VERTICES = {2: 10**5, 3: 10**4, 4: 250, 5: 100}  # By dimension: more have too many facets.
_MOST_FACETS = 1500  # Testing a point against more costs as much as its LP.
_WORTH_PRUNING = 16  # Points for each vertex that repay one LP a vertex, to drop the inner ones.
_PRUNED_FROM_RANK = 4  # Below this, a pivot costs little whatever the number of vertices.
_INNER = 1.01  # A vertex is inner if it stays in the hull when moved out by this factor.
_ENDLESS_GAMMA = 1e100  # Stands for any larger gamma, and has a finite square.


@dataclass(frozen=True)
class Certificate:
    """Evidence for a point's level that needs no solver to check.

    Attributes
    ----------
    level : float
    weights : array or None
        One for each vertex. They sum to 1, `weights @ vertices` is the point, and the negative ones
        sum to -level. None if the point is off the affine hull.
    normal, offset : array and float, or None
        A separating plane: `vertices @ normal <= offset < point @ normal`. The point is `level`
        times the hull's width beyond it. None if the point is in the hull.
    """

    level: float
    weights: Floats | None
    normal: Floats | None
    offset: float | None


class Hull:
    """The convex hull K of some points.

    Parameters
    ----------
    vertices : array of shape (N, m)
        From one row up. They may repeat, lie inside, or span fewer than m dimensions.
    solver : "auto" or "highs"
        Our simplex kernel, with HiGHS for what it cannot settle; or HiGHS for everything.
    n_jobs : int, optional
        The most threads to use.

    Examples
    --------
    >>> triangle = Hull([[0, 0], [1, 0], [0, 1]])
    >>> triangle.contains([[0.5, 0.5], [1, 1]])
    array([ True, False])
    >>> triangle.level([[0.25, 0.25], [1, 1]]).round(9)
    array([0., 1.])
    """

    def __init__(self, vertices: Any, solver: str = "auto", *, n_jobs: int | None = None) -> None:
        if solver not in ("auto", "highs"):
            raise ValueError(f'solver must be "auto" or "highs", not {solver!r}')
        self.vertices = frozen(as_matrix(vertices, "vertices").copy())
        check_width(self.vertices.shape[1], "vertices")
        self.solver, self.n_jobs = solver, as_n_jobs(n_jobs)
        with parallel.limit(self.n_jobs):
            self.frame = Frame(self.vertices)

    def __repr__(self) -> str:
        count, m = self.vertices.shape
        return f"<Hull of {count} vertices, rank {self.rank} in {m} dimensions>"

    @property
    def rank(self) -> int:
        """The dimension of the affine hull."""
        return self.frame.rank

    def contains(self, points: Any, gamma: float = 0.0) -> Bools:
        """Whether each row lies in K + gamma (K - K), which for gamma = 0 is the hull itself.

        The set is closed: a level may exceed gamma by 1e-9 (1 + gamma), plus what the rounding of
        the input can explain, which is at most 1e-4 more. A Dask array gives a Dask array.
        """
        gamma = as_number(gamma, "gamma")
        source = self._points(points)
        levels = self._levels_for(source)
        test: _Test = partial(_contains, levels, gamma)
        if self.solver == "auto" and not gamma:
            test = _with_facets(test, levels.frame, 2 * _allowance(levels.frame, 0.0), source.n)
        with parallel.limit(self.n_jobs):
            return source.map(test, np.dtype(bool))

    def level(self, points: Any) -> Floats:
        """The least gamma at which each row is contained: infinite off the affine hull."""
        source = self._points(points)
        levels = self._levels_for(source)
        with parallel.limit(self.n_jobs):
            return source.map(partial(_level, levels), np.dtype(float))

    def certificate(self, point: Any) -> Certificate:
        """The weights that give one point's level, and a plane that shows it can be no lower."""
        source = self._points(np.reshape(point, (1, -1)), "point")
        frame, y = self._frame_for(source), source.take(np.arange(1))
        Y, norms = frame.locate(y)
        if np.isinf(norms[0]):
            level, weights, normal = np.inf, None, frame.normal_toward(y[0])
        else:
            bounds = Levels(frame, self.solver).bound(Y, certify=True)
            level = float(settled(bounds.lower, bounds.upper)[0])
            weights = np.zeros(len(self.vertices))
            np.add.at(weights, bounds.bases[0], bounds.weights[0])
            if level <= _allowance(frame, 0.0):
                return Certificate(level, weights, None, None)
            normal = frame.normals(bounds.directions)[0]
            normal = normal / np.abs(normal).max() * frame.charts.scale[0]
        return Certificate(level, weights, normal, float((self.vertices @ normal).max()))

    def sample(self, n: int, thin: int | None = None, seed: Any = None) -> Floats:
        """n uniform random points of the hull, by hit-and-run with `thin` steps between them.

        The default leaves them nearly independent. `hit_and_run(hull, n)` draws the same points,
        and also gives their effective sample size and R-hat.
        """
        return hit_and_run(self, n, thin, seed).points

    def _points(self, points: Any, name: str = "points") -> Points:
        source, m = as_points(points, name), self.vertices.shape[1]
        if source.m != m:
            raise ValueError(f"{name} must have {m} columns, as the vertices do, not {source.m}")
        return source

    def _levels_for(self, points: Points) -> Levels:
        """With many points to test, it pays to drop the vertices that lie well inside."""
        frame, many = self._frame_for(points), points.n > _WORTH_PRUNING * len(self.vertices)
        if self.solver == "auto" and frame.rank >= _PRUNED_FROM_RANK and many:
            with parallel.limit(self.n_jobs):
                pushed = Levels(frame).bound(frame.coordinates * _INNER, LEVEL_GAP, LEVEL_GAP)
            outer = Frame(self.vertices[pushed.upper > LEVEL_GAP], frame.dtype)
            frame = outer if outer.rank == frame.rank else frame
        return Levels(frame, self.solver)

    def _frame_for(self, points: Points) -> Frame:
        coarser = points.dtype.itemsize < self.vertices.itemsize
        return Frame(self.vertices, points.dtype) if coarser else self.frame


def _allowance(frame: Frame, gamma: float) -> float:
    return (1 + gamma) * LEVEL_GAP + min(frame.noise / 2, LENIENT.most_noise[frame.dtype.itemsize])


def _level(levels: Levels, block: Floats) -> Floats:
    Y, norms = levels.frame.locate(block)
    rows = np.flatnonzero(norms < np.inf)
    norms[rows] = settled(*levels.bound(Y[rows])[:2])
    return norms


def _contains(levels: Levels, gamma: float, block: Floats) -> Bools:
    frame = levels.frame
    Y, norms = frame.locate(block)
    limit = min(gamma + _allowance(frame, gamma), _ENDLESS_GAMMA)
    rows = np.flatnonzero(norms <= (frame.radius * (1 + 2 * limit)) ** 2)
    lower, upper = levels.bound(Y.take(rows, axis=0), limit, limit)[:2]
    doubt = (lower <= limit) & (upper > limit)
    settled(lower[doubt], upper[doubt])
    inside = np.zeros(len(block), np.bool_)
    inside[rows] = lower <= limit
    return inside


def _with_facets(exact: _Test, frame: Frame, band: float, n: int) -> _Test:
    """A test of n points that leaves to `exact` those within `band` of a facet, if that pays."""
    count, m = frame.points.shape
    worth = max(_WORTH_QHULL[0], _WORTH_QHULL[1] * count)
    if frame.rank < m or count > _MOST_VERTICES.get(m, 0) or n < worth:
        return exact
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(frame.coordinates[:, :m])
    except QhullError:  # Nearly coplanar vertices can defeat it.
        return exact
    if len(hull.equations) > _MOST_FACETS:
        return exact
    normals = frame.normals(hull.equations[:, :m])
    heights = np.einsum("fj,vj->fv", normals, frame.offsets(frame.points[hull.vertices]))
    planes = np.zeros((len(normals), MOST_COLUMNS + 1))
    planes[:, 0], planes[:, 1 : m + 1] = -heights.max(axis=1), normals
    # Scaled so that a plane's value at a point is the lower bound that it gives on its level.
    return partial(_by_facets, exact, frame, planes / np.ptp(heights, axis=1)[:, None], band)


def _by_facets(exact: _Test, frame: Frame, planes: Floats, band: float, block: Floats) -> Bools:
    charts, verdicts = frame.charts, np.empty(len(block), np.uint8)
    arguments = block, charts.origin[0], charts.scale[0], planes, band, verdicts
    parallel.run(sides, len(block), 2 + len(planes) / 8, *arguments)
    inside, near = verdicts == INSIDE, np.flatnonzero(verdicts == NEAR)
    if len(near):
        inside[near] = exact(block[near])
    return inside
