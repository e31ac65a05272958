"""The fast path of hull membership in two or three dimensions: Qhull's facets."""

from collections.abc import Callable

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame
from fastrecover_kernels.facets import INSIDE, NEAR, sides
from fastrecover_kernels.jit import Bools, Floats

_WORTH_QHULL = 20_000  # Points.


def suits(frame: Frame, n: int) -> bool:
    count, m = frame.points.shape
    return frame.rank == m and m in (2, 3) and n >= max(_WORTH_QHULL, 100 * count)


class Facets:
    """Settles the points that are not within `band` of a facet, and leaves the rest to `exact`."""

    def __init__(self, frame: Frame, band: float, exact: Callable[[Floats], Bools]) -> None:
        from scipy.spatial import ConvexHull

        self.frame, self.band, self.exact = frame, band, exact
        hull = ConvexHull(frame.coordinates[:, : frame.rank])
        normals = frame.normals(hull.equations[:, :-1])
        # Scaled so that a plane's value at a point is the lower bound that it gives on its level.
        corners = frame.offsets(frame.points[hull.vertices])
        low, high = np.array([(h.min(), h.max()) for h in map(corners.dot, normals)]).T
        self.planes = np.zeros((len(normals), 4))
        self.planes[:, : frame.rank], self.planes[:, 3] = normals, -high
        self.planes /= (high - low)[:, None]

    def __call__(self, block: Floats) -> Bools:
        charts, verdicts = self.frame.charts, np.empty(len(block), np.uint8)
        arguments = block, charts.origin[0], charts.scale[0], self.planes, self.band, verdicts
        parallel.run(sides, len(block), 2 + len(self.planes) / 8, *arguments)
        inside, near = verdicts == INSIDE, np.flatnonzero(verdicts == NEAR)
        if len(near):
            inside[near] = self.exact(block[near])
        return inside
