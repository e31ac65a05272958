"""A bounding-volume hierarchy, which finds the boxes that hold a point.

Each node's box holds those below it. A node has `WIDTH` children, tested in one vector operation.
"""

import numpy as np

from fastrecover_kernels.convex.region_assignment import BoxTree
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.simd import WIDTH, aligned_zeros


def box_tree(low: Floats, high: Floats) -> BoxTree:
    """Index the boxes with these corners, each of shape (k, m)."""
    m, slots = low.shape[1], WIDTH
    while slots < len(low):
        slots *= WIDTH
    # Centres at half scale, so that neither they nor their differences overflow.
    leaves = _arrange(low / 4 + high / 4, np.arange(len(low)), slots)
    sides = []
    for corners, merge, empty in ((low, np.min, np.inf), (high, np.max, -np.inf)):
        levels = [np.vstack([corners, np.full(m, empty)])[leaves].reshape(-1, WIDTH, m)]
        while len(levels[0]) > 1:
            levels.insert(0, merge(levels[0], axis=1).reshape(-1, WIDTH, m))
        side = aligned_zeros((sum(map(len, levels)), m, WIDTH), np.float64)
        side[:] = np.concatenate(levels).transpose(0, 2, 1)
        sides.append(side)
    return BoxTree(sides[0], sides[1], leaves)


def _arrange(centres: Floats, boxes: Ints, slots: int) -> Ints:
    """Deal boxes into slots, -1 for an empty one, by halving along the widest column."""
    if len(boxes) <= WIDTH:
        return np.concatenate([boxes, np.full(slots - len(boxes), -1)])
    boxes = boxes[centres[boxes, np.ptp(centres[boxes], axis=0).argmax()].argsort()]
    half = -(-len(boxes) // (2 * WIDTH)) * WIDTH
    return np.concatenate([_arrange(centres, part, slots // 2) for part in np.split(boxes, [half])])
