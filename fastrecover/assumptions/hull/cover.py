"""Labelling the rows outside the pool: by a box, then an inner ellipsoid, and last by LPs.

Each ellipsoid lies inside its cluster's expanded hull with room for rounding, so a row in it is
proved at the cost of one change of coordinates. The more rows there are, the more is spent on it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import Cover
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull
from fastrecover.assumptions.hull.inner_ellipsoid import inner_ellipsoid
from fastrecover.geometry.frame import stack
from fastrecover.points.groups import rows_by_code
from fastrecover_kernels.convex.boxes import box_table
from fastrecover_kernels.convex.frame import Charts
from fastrecover_kernels.convex.region_assignment import assign_regions
from fastrecover_kernels.jit import Floats, Ints

_HELD_BACK = 0.7  # With `hold_back`, the share of gamma by which a cluster's bounds are widened.
_ROWS_A_POINT = 256  # Rows whose LPs repay one more point in an ellipsoid's moments.
_LEAST_POINTS, _MOST_POINTS = 256, 2**14  # Fewer show too little, and more gain nothing.
_OUTER_PART = 3  # The points are the outer third of a sample. A thinner shell has gaps.
_MOST_RANK = 16  # The moments take rank^4 steps a point.
_ENOUGH = 0.95  # With this share of the members in the frame's own ball, no better is sought.


class Ball(NamedTuple):
    """In this chart, a squared norm up to `inner` proves a row. The hull is within `radius`."""

    charts: Charts
    inner: float
    radius: float


class Description(NamedTuple):
    """One cluster as a sweep sees it: a ball, and then regions from the cheapest."""

    ball: Ball
    regions: Sequence[ExpandedHull]


def best_ball(region: ExpandedHull, X: Floats, members: Ints, rows: int) -> Ball:
    """For a sweep over so many rows: the region's own ball, or a better one from the members."""
    frame, rank = region.frame, region.frame.rank
    inner = -1.0 if frame.tests_integers else region.inner / region.push**2
    plain, count = Ball(frame.charts, inner, frame.radius), min(rows // _ROWS_A_POINT, _MOST_POINTS)
    if inner < 0 or not 1 < rank <= _MOST_RANK or min(count, len(members)) < _LEAST_POINTS:
        return plain
    Y, norms = frame.locate(X, members[:: max(1, len(members) // (_OUTER_PART * count))])
    Y, norms = Y[norms < np.inf, :rank], norms[norms < np.inf]
    held = np.count_nonzero(norms <= inner)
    if held >= _ENOUGH * len(Y):
        return plain
    outer = Y[np.argsort(-norms)[: max(len(Y) // _OUTER_PART, 2 * _LEAST_POINTS)]]
    found = inner_ellipsoid(outer, region.limit, rounds=int(len(outer) ** 0.5 / 4) + 1)
    if found is None:
        return plain
    centre, axes, radius = found
    # The region's push covers the rounding of a row's coordinates, and of the members'.
    radius -= 2 * (region.push - 1) * (1 + 2 * region.limit) * float(np.linalg.norm(axes, 2))
    lengths = np.linalg.norm(np.einsum("ij,jk", Y - centre, axes), axis=1)
    if np.count_nonzero(lengths < radius) <= held:
        return plain
    shift, composed = frame.charts.shift.copy(), frame.charts.axes.copy()
    shift[0, :rank] = (shift[0, :rank] - centre) @ axes
    composed[0, :, :rank] = composed[0, :, :rank] @ axes
    vertices = np.einsum("ij,jk", frame.coordinates[:, :rank] - centre, axes)
    reach = max(lengths.max(), np.linalg.norm(vertices, axis=1).max())
    return Ball(frame.charts._replace(shift=shift, axes=composed), radius**2, float(reach))


class HullCover:
    """A `Cover` from each cluster's description, and then `duplicates`."""

    def __init__(
        self, clusters: Mapping[int, Description], duplicates: Cover, hold_back: bool
    ) -> None:
        self.labels, self.duplicates = np.array(list(clusters), np.int32), duplicates
        self.regions = [cluster.regions for cluster in clusters.values()]
        if not clusters:
            return
        balls = [cluster.ball for cluster in clusters.values()]
        gamma = self.regions[0][0].gamma * (_HELD_BACK if hold_back else 1)
        low, high = np.array([first.box(gamma) for first, *_ in self.regions]).transpose(1, 0, 2)
        self.boxes, self.charts = box_table(low, high), stack([ball.charts for ball in balls])
        self.inner = np.array([ball.inner for ball in balls])
        self.outer = (np.array([max(ball.radius, 1) for ball in balls]) * (1 + 2 * gamma)) ** 2

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        if not self.regions:
            return
        likeliest = np.empty(len(block), np.int32)
        cost = 10 + (self.boxes.size + self.charts.axes[0].size) / 8
        arguments = block, self.boxes, self.charts, self.inner, self.outer, self.labels, codes
        parallel.run(assign_regions, len(block), cost, *arguments, likeliest)
        for c, rows in enumerate(rows_by_code(likeliest, len(self.regions))):
            for region in self.regions[c]:
                if len(rows):
                    inside = region.proves(block, rows)
                    codes[rows if inside.all() else rows[inside]] = self.labels[c]
                    rows = rows[~inside]
        self.duplicates(block, start, codes)
