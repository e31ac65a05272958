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
from fastrecover_kernels.simd import padded

_LANES = padded(1, np.float32)


class Slabs:
    """One for each of `rows`, at the coordinates `Y`. Each faces along its row at first."""

    def __init__(self, rows: Ints, Y: Floats, table: Floats) -> None:
        self.rows, self._Y = rows, np.array(Y, np.float32, order="C")
        self._normals, self._slabs = np.empty_like(self._Y), np.empty((4, len(rows)), np.float32)
        self.turn(np.arange(len(rows)), self._Y, table)

    @property
    def levels(self) -> Floats:
        """A lower bound on each row's level."""
        return self._slabs[3]

    def turn(self, which: Ints, normals: Floats, table: Floats) -> None:
        """Give these slabs new normals, and fit them to the vertices, as a `Program` has them."""
        self._normals[which] = normals
        self._slabs[0, which], self._slabs[1, which] = np.inf, -np.inf
        self._slabs[2, which] = np.einsum("ij,ij->i", normals, self._Y.take(which, axis=0))
        self._fit(which, table)

    def widen(self, vertices: Floats) -> None:
        """Make every slab hold these too."""
        self._fit(np.arange(len(self.rows)), in_groups(vertices, UNROLL, np.float32))

    def keep(self, kept: Bools) -> None:
        self.rows, self._slabs = self.rows[kept], self._slabs.compress(kept, axis=1)
        self._Y, self._normals = (a.compress(kept, axis=0) for a in (self._Y, self._normals))

    def _fit(self, which: Ints, table: Floats) -> None:
        arguments = table, which, self._normals, self._slabs
        parallel.run(widen_slabs, -(-len(which) // _LANES), 100 + table.size / 6, *arguments)
