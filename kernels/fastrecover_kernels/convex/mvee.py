"""The dual of the minimum-volume enclosing ellipsoid, by Frank-Wolfe steps and away steps.

    maximise log det M(p),    M(p) = sum p_j z_j z_j',    over weights p >= 0 that sum to 1

for lifted points z = (y, 1) in d dimensions. With q_j = z_j' inverse(M) z_j, the weighted mean of q
is always d, and p is optimal when no q_j is larger.
"""

import numpy as np

from fastrecover_kernels.jit import Floats, kernel

_TINY = 1e-300  # Keeps a step finite for a point at the centre, where q = 1.


@kernel
def reweigh(Z: Floats, p: Floats, q: Floats, slack: float, steps: int) -> None:
    """Improve p in place until every q is below d + slack, and above d - slack where p > 0.

    Z holds a point in each column, in coordinates in which M(p) = I at the start.
    """
    d, count = Z.shape
    inverse, w, along = np.eye(d), np.empty(d), np.empty(count)
    for _ in range(steps):
        j, worst = -1, slack
        for i in range(count):
            excess = abs(q[i] - d) if p[i] > 0 else q[i] - d
            if excess > worst:
                j, worst = i, excess
        if j < 0:
            return
        # The exact line search, unless an away step would take the weight below zero.
        floor = -p[j] / (1 - p[j])
        step = max(floor, (q[j] - d) / (d * max(q[j] - 1, _TINY)))
        keep = 1 - step
        pull, grow = step / (keep + step * q[j]), 1 / keep  # Sherman and Morrison's update.
        w.fill(0)
        along.fill(0)
        for b in range(d):
            for a in range(d):
                w[a] += inverse[b, a] * Z[b, j]
        for b in range(d):
            for a in range(d):
                inverse[b, a] = (inverse[b, a] - pull * w[b] * w[a]) * grow
            for i in range(count):
                along[i] += w[b] * Z[b, i]
        for i in range(count):
            p[i], q[i] = p[i] * keep, (q[i] - pull * along[i] ** 2) * grow
        p[j] = p[j] + step if step > floor else 0.0
