"""Scaling by powers of two, which rounds nothing and keeps differences and squares finite."""

from typing import Any

import numpy as np

from fastrecover_kernels.convex.frame import MOST_EXPONENT
from fastrecover_kernels.jit import Floats


def unit_scale(*values: Any) -> Floats:
    """Elementwise, the power of two that takes the largest magnitude of `values` to about 1.

    Scale first and subtract afterwards: `a * scale - b * scale` cannot overflow, as `a - b` can.
    """
    exponent = np.frexp(np.abs(np.array(values, np.float64)).max(axis=0))[1]
    return np.ldexp(1.0, -np.clip(exponent, -MOST_EXPONENT, MOST_EXPONENT))
