"""The dual of the minimum-volume enclosing ellipsoid, by Frank-Wolfe steps and away steps.

    maximise log det M(p),    M(p) = sum p_j z_j z_j',    over weights p >= 0 that sum to 1

for lifted points z = (y, 1) in d dimensions. With q_j = z_j' inverse(M) z_j, the weighted mean of q
is always d, and p is optimal when no q_j is larger.
"""

import numpy as np

from fastrecover_kernels.jit import Floats, inline_kernel, kernel
from fastrecover_kernels.simd import (
    WIDTH,
    iota,
    larger,
    largest,
    load,
    smaller,
    smallest,
    splat,
    store,
    where_greater,
)

_TINY = 1e-300  # Keeps a step finite for a point at the centre, where q = 1.


@inline_kernel
def _update_forms(
    table: Floats, w: Floats, pull: float, keep: float, p: Floats, q: Floats
) -> tuple[int, int]:
    """q = (q - pull (w.z)^2) / keep. Returns the largest's place, and the least's where p > 0."""
    zero, never, index = splat(q, 0), splat(q, np.inf), iota(q)
    highs, lows, highest, lowest = zero, never, zero, zero
    for g in range(len(table)):
        product = zero
        for i in range(w.size):
            product = product + splat(q, w[i]) * load(table, (g * w.size + i) * WIDTH)
        forms = (load(q, g * WIDTH) - splat(q, pull) * product * product) * splat(q, 1 / keep)
        store(q, g * WIDTH, forms)
        held = where_greater(load(p, g * WIDTH), zero, forms, never)
        highest, highs = where_greater(forms, highs, index, highest), larger(forms, highs)
        lowest, lows = where_greater(lows, held, index, lowest), smaller(held, lows)
        index = index + splat(q, WIDTH)
    highest = where_greater(splat(q, largest(highs)), highs, never, highest)
    lowest = where_greater(lows, splat(q, smallest(lows)), never, lowest)
    return int(smallest(highest)), int(smallest(lowest))


@kernel
def reweigh(table: Floats, p: Floats, q: Floats, slack: float, steps: int) -> None:
    """Improve p in place until every q is below d + slack, and above d - slack where p > 0.

    `table` is (groups, d, WIDTH), in coordinates in which M(p) = I at the start.
    """
    d = table.shape[1]
    inverse, w = np.zeros((d, d)), np.zeros(d)
    for i in range(d):
        inverse[i, i] = 1
    keep, pull = 1.0, 0.0
    for _ in range(steps):
        high, low = _update_forms(table, w, pull, keep, p, q)
        j = high if q[high] - d >= d - q[low] else low
        if not abs(q[j] - d) > slack:
            return
        # The exact line search, unless an away step would take the weight below zero.
        floor = -p[j] / (1 - p[j])
        step = max(floor, (q[j] - d) / (d * max(q[j] - 1, _TINY)))
        keep = 1 - step
        pull = step / (keep + step * q[j])  # Sherman and Morrison's update of the inverse.
        for a in range(d):
            w[a] = 0
        for b in range(d):
            entry = table[j // WIDTH, b, j % WIDTH]
            for a in range(d):
                w[a] += inverse[b, a] * entry
        for b in range(d):
            entry, grow = pull * w[b], 1 / keep
            for a in range(d):
                inverse[b, a] = (inverse[b, a] - entry * w[a]) * grow
        for i in range(p.size):
            p[i] *= keep
        p[j] = p[j] + step if step > floor else 0.0
