"""The fast path of hull membership in few dimensions: Qhull's facets."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame
from fastrecover_kernels.convex.facets import INSIDE, MOST_COLUMNS, NEAR, sides
from fastrecover_kernels.jit import Bools, Floats

Test = Callable[[Floats], Bools]

_WORTH_QHULL = 20_000  # Points.
_MOST_VERTICES = {2: 10**5, 3: 10**4, 4: 250, 5: 100}  # Past these, the facets are too many.
_MOST_FACETS = 1500


def with_facets(exact: Test, frame: Frame, band: float, n: int) -> Test:
    """A test of n points that leaves to `exact` those within `band` of a facet, if that pays."""
    count, m = frame.points.shape
    if frame.rank < m or count > _MOST_VERTICES.get(m, 0) or n < max(_WORTH_QHULL, 100 * count):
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


def _by_facets(exact: Test, frame: Frame, planes: Floats, band: float, block: Floats) -> Bools:
    charts, verdicts = frame.charts, np.empty(len(block), np.uint8)
    arguments = block, charts.origin[0], charts.scale[0], planes, band, verdicts
    parallel.run(sides, len(block), 2 + len(planes) / 8, *arguments)
    inside, near = verdicts == INSIDE, np.flatnonzero(verdicts == NEAR)
    if len(near):
        inside[near] = exact(block[near])
    return inside
