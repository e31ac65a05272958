"""Each theorem's sample size for one round, and its bound on the label queries of a whole run.

The paper states them up to a constant. Here that constant is 1, logarithms are natural, and
log k and log n count as at least 1. A value past the range of a float is infinite.
"""

import math

import numpy as np

from fastrecover.validation import as_count, as_number


def cheatrec_sample_size(m: int, k: int, gamma: float) -> float:
    """Algorithm 2's sample, k m^5 (1 + 1/gamma)^m log(1 + 1/gamma).

    Examples
    --------
    >>> round(cheatrec_sample_size(m=4, k=5, gamma=0.2))
    11889256
    """
    m, k, gamma = as_count(m, "m", 1), as_count(k, "k", 1), as_number(gamma, "gamma")
    with np.errstate(over="ignore", divide="ignore"):
        inverse = 1 / np.float64(gamma)
        return float(k * float(m) ** 5 * (1 + inverse) ** m * np.log1p(inverse))


def cheatrec_query_bound(n: int, m: int, k: int, gamma: float) -> float:
    """Theorem 1's bound, k^2 m^5 (1 + 1/gamma)^m log(1 + 1/gamma) log n.

    Examples
    --------
    >>> round(cheatrec_query_bound(n=10**6, m=2, k=2, gamma=1))
    4903
    """
    return cheatrec_sample_size(m, k, gamma) * k * _log(n, "n")


def mrec_sample_size(packing: float, k: int) -> float:
    """Algorithm 3's sample, max(2, M) k log k, where M is the packing number M(gamma).

    Examples
    --------
    >>> round(mrec_sample_size(packing=25, k=5))
    201
    """
    return max(2, as_number(packing, "packing")) * _log(k, "k") * k


def mrec_query_bound(n: int, packing: float, k: int) -> float:
    """Theorem 3's bound, max(2, M) k log k log n. With `packing_bound` for M it is Theorem 5's.

    Examples
    --------
    >>> round(mrec_query_bound(n=10**6, packing=25, k=5))
    2779
    """
    return mrec_sample_size(packing, k) * _log(n, "n")


def concept_rec_sample_size(dimension: float, k: int) -> float:
    """Theorem 4's sample, d k log k, for a class of coslicing dimension d (counted as at least 1).

    Examples
    --------
    >>> round(concept_rec_sample_size(dimension=4, k=5))
    32
    """
    return max(1, as_number(dimension, "dimension")) * _log(k, "k") * k


def concept_rec_query_bound(n: int, dimension: float, k: int) -> float:
    """Theorem 4's bound, d k log k log n.

    Examples
    --------
    >>> round(concept_rec_query_bound(n=10**6, dimension=4, k=5))
    445
    """
    return concept_rec_sample_size(dimension, k) * _log(n, "n")


def _log(count: int, name: str) -> float:
    return max(1, math.log(as_count(count, name, 1)))
