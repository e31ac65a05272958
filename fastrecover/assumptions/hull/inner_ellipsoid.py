"""An ellipsoid inside K + gamma (K - K), proved from the moments of some points of K.

Whiten the points under any weights. Along a unit vector their heights t, from -low to high, have
mean 0 and variance 1, and q = (high - t)(t + low) is never negative. So by Cauchy-Schwarz,
E[q] E[q t^2] >= E[q t]^2. With P = high low and D = high - low, that is

    (P - 1) (P + D E[t^3] - E[t^4]) >= (D - E[t^3])^2.

Eigenvalues bound those two moments for all directions at once. That bounds the region's support,
high + gamma (high + low), from below, and the ball of that radius lies inside the region.
"""

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.tolerances import MOMENT_CONDITION, MOMENT_SLACK
from fastrecover_kernels.jit import Floats

_STEPS = 256  # The range of D is cut into so many intervals, each taken at its worst.
_TRACE_SHARE = 0.9  # Of the multiplier that is best for a sphere. Any multiplier gives a bound.


def _products(Y: Floats) -> tuple[Floats, Floats]:
    """Each row's y y^T as a vector of the same norm, and the identity as one."""
    i, j = np.triu_indices(Y.shape[1])
    return Y[:, i] * Y[:, j] * np.where(i == j, 1, 2**0.5), 1.0 * (i == j)


def inner_ellipsoid(Y: Floats, gamma: float, rounds: int) -> tuple[Floats, Floats, float] | None:
    """The centre, axes and radius in |(y - centre) @ axes| <= radius; None unless Y is near white.

    The weights take `rounds` steps towards the D-optimal design for quadratics, which spreads them
    evenly over the boundary. They decide how large the ellipsoid is, but not that it is inside.
    """
    rank = Y.shape[1]
    quadratics = np.ascontiguousarray(np.hstack([Y, _products(Y)[0]]))
    weights = Frame(quadratics, rounds=rounds).weights
    weights = weights / weights.sum()
    centre = np.einsum("i,ij", weights, Y)
    Y = Y - centre
    variances, turn = np.linalg.eigh(np.einsum("ij,ik", Y * weights[:, None], Y))
    if not 1 / MOMENT_CONDITION < variances[0] <= variances[-1] < MOMENT_CONDITION:
        return None
    axes = turn / np.sqrt(variances)
    Y = np.einsum("ij,jk", Y, axes)
    Z, identity = _products(Y)
    weighted = Z * weights[:, None]
    skew = np.linalg.norm(np.einsum("ij,ik", Y, weighted), 2) + MOMENT_SLACK
    # For a unit vector w, the products z of w have |z| = 1 and identity @ z = 1.
    trace = _TRACE_SHARE * rank / (rank + 2)
    fourth = np.einsum("ij,ik", Z, weighted) - trace * np.outer(identity, identity)
    kurtosis = np.linalg.eigvalsh(fourth)[0] + trace - MOMENT_SLACK
    # The support is least where D is negative, and |D| is at most the largest norm.
    steps = np.linspace(0, np.linalg.norm(Y, axis=1).max(), _STEPS + 1)
    least, most = steps[:-1], steps[1:]
    root = kurtosis - most * skew
    P = (1 + root) / 2 + np.hypot((1 - root) / 2, np.maximum(least - skew, 0))
    support = (0.5 + gamma) * np.sqrt(least**2 + 4 * P) - most / 2
    return centre, axes, float(support.min()) - MOMENT_SLACK * (1 + gamma)
