"""The regions of all the clusters, frozen for a sweep."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.hull.duplicate_rows import DuplicateCover
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull
from fastrecover.geometry.box_tree import box_tree
from fastrecover.geometry.frame import stack
from fastrecover.points.groups import rows_by_code
from fastrecover_kernels.convex.region_assignment import assign_regions
from fastrecover_kernels.jit import Floats, Ints

_HELD_BACK = 0.7  # With `hold_back`, the share of gamma by which a cluster's bounds are widened.


class HullCover:
    """A `Cover` from each cluster's regions, the cheapest first."""

    def __init__(
        self,
        regions: Mapping[int, Sequence[ExpandedHull]],
        duplicates: DuplicateCover,
        hold_back: bool,
    ) -> None:
        self.labels = np.array(list(regions), np.int32)
        self.regions, self.duplicates = list(regions.values()), duplicates
        if not regions:
            return
        firsts = [tiers[0] for tiers in self.regions]
        gamma = firsts[0].gamma * (_HELD_BACK if hold_back else 1)
        low, high = np.array([region.box(gamma) for region in firsts]).transpose(1, 0, 2)
        self.tree = box_tree(low, high)
        self.charts = stack([region.frame for region in firsts])
        self.inner = np.array([region.inner / region.push**2 for region in firsts])
        self.inner[[region.frame.tests_integers for region in firsts]] = -1.0  # No shortcut.
        self.outer = (
            np.array([max(region.frame.radius, 1) for region in firsts]) * (1 + 2 * gamma)
        ) ** 2

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        if not self.regions:
            return
        likeliest = np.empty(len(block), np.int32)
        cost = 10 + self.charts.axes[0].size / 8
        limits = self.inner, self.outer, self.labels
        parallel.run(
            assign_regions,
            len(block),
            cost,
            block,
            self.tree,
            self.charts,
            *limits,
            codes,
            likeliest,
        )
        for c, rows in enumerate(rows_by_code(likeliest, len(self.regions))):
            for region in self.regions[c]:
                if len(rows):
                    inside = region.proves(block, rows)
                    codes[rows if inside.all() else rows[inside]] = self.labels[c]
                    rows = rows[~inside]
        self.duplicates(block, start, codes)
