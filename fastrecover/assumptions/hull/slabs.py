"""Why each row near a cluster is not yet proved: a slab that holds the cluster and not the row.

A row that is t widths beyond its slab has level at least t. A new vertex can only widen a slab,
which takes one dot product, and a row needs another LP only once t has fallen to gamma. Slabs
choose which rows are tested, so their float32 rounding can cost a question but never a label.
"""

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.level import in_groups
from fastrecover_kernels.convex.extreme_points import widen_slabs
from fastrecover_kernels.convex.simplex import UNROLL
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.simd import LANES


class Slabs:
    """One for each of `rows`, at the coordinates `Y`. Each faces along its row at first."""

    def __init__(self, rows: Ints, Y: Floats, table: Floats) -> None:
        self.rows, self._Y = rows, np.array(Y, np.float32, order="C")
        self.normals, self._slabs = self._Y.copy(), np.empty((4, len(rows)), np.float32)
        self._slabs[0], self._slabs[1] = np.inf, -np.inf
        self._slabs[2] = np.einsum("ij,ij->i", self._Y, self._Y)
        self._fit(table)

    @property
    def levels(self) -> Floats:
        """A lower bound on each row's level."""
        return self._slabs[3]

    def turn(self, which: Ints, normals: Floats, levels: Floats) -> None:
        """Give these rows new slabs, each 1 wide along its normal, that show these levels."""
        self.normals[which] = normals
        heights = np.einsum("ij,ij->i", normals, self._Y.take(which, axis=0))
        self._slabs[:, which] = heights - levels - 1, heights - levels, heights, levels

    def widen(self, vertices: Floats) -> None:
        """Make every slab hold these too."""
        self._fit(in_groups(vertices, UNROLL, np.float32))

    def keep(self, kept: Bools) -> None:
        self.rows, self._slabs = self.rows[kept], self._slabs.compress(kept, axis=1)
        self._Y, self.normals = (a.compress(kept, axis=0) for a in (self._Y, self.normals))

    def _fit(self, table: Floats) -> None:
        """Widen the slabs to the vertices, as a `Program` has them."""
        count, cost = -(-len(self.rows) // LANES), 100 + table.size / 6
        parallel.run(widen_slabs, count, cost, table, self.normals, self._slabs)
