"""Whether a hyperplane separates two sets, with a certificate either way.

By Gordan's theorem, either some w has w.g > 0 for every signed, lifted point g, or a convex
combination of them is 0. Non-negative least squares finds the combination nearest to 0, and its
residual is such a w. Each certificate is checked against a bound on rounding. If neither passes,
there is no verdict.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from fastrecover.assumptions.separable.cone import exact_span, frame_of, lift
from fastrecover.geometry.highs import SolverError
from fastrecover.geometry.hull_margin import bounding_boxes, read_clusters
from fastrecover.tolerances import FACE_WEIGHT
from fastrecover_kernels.jit import Floats, Ints

_RESCALINGS = 4  # Each resolves a gap up to `_STRETCH` times narrower, so these reach rounding.
_STRETCH = 1e4
_NNLS_STEPS = 100  # For each column. It takes a few, so this only stops a cycle.


def cone_weights(G: Floats, target: Floats) -> tuple[Floats, float]:
    """Non-negative weights on the rows of G that come nearest to `target`, and how near."""
    from scipy.optimize import nnls

    try:
        return nnls(G.T, target, maxiter=_NNLS_STEPS * G.shape[1])
    except RuntimeError as error:
        raise SolverError("non-negative least squares did not converge") from error


def overlap(X: Floats, G: Floats, error: float) -> tuple[Ints, Floats] | None:
    """Positions and positive weights under which the rows of G sum to 0; None if a hyperplane has
    them all on one side. G holds the points X, lifted and signed. In doubt it raises `SolverError`.
    """
    d = G.shape[1]
    turn = np.eye(d)
    for _ in range(_RESCALINGS):
        turned = G @ turn
        turned /= np.linalg.norm(turned, axis=1, keepdims=True)
        weights = cone_weights(np.insert(turned, d, 1.0, axis=1), np.eye(d + 1)[d])[0]
        support = np.flatnonzero(weights > FACE_WEIGHT)
        # The nearest point is at equal heights above its support, which gives it more accurately.
        normal = turn @ np.linalg.lstsq(turned[support], np.ones(len(support)))[0]
        if (G @ normal).min() > 2 * error * np.linalg.norm(normal):
            return None
        if (null := _positive_dependence(X[support], G[support], error)) is not None:
            return support, null
        _, sizes, axes = np.linalg.svd(turned[support])
        sizes = np.append(sizes, np.ones(d - len(sizes)))
        turn = turn @ (axes.T / np.maximum(sizes, 1 / _STRETCH))
    raise SolverError("two clusters are within rounding of touching, so there is no verdict")


def _positive_dependence(X: Floats, G: Floats, error: float) -> Floats | None:
    """The weights of the one linear dependence among the rows of G, if certainly all positive."""
    count, d = G.shape
    if not 2 <= count <= d + 1:
        return None
    left, sizes, _ = np.linalg.svd(G)
    null = left[:, -1] * np.sign(left[:, -1].sum())
    if null.min() * sizes[count - 2] <= 2 * error * count**0.5:  # Wedin's bound on its rotation.
        return None
    return null if count > d or exact_span(X, X[:0])[0] < count - 1 else None


@dataclass(frozen=True)
class Separability:
    """Whether a hyperplane separates every two clusters. It is true if so.

    Attributes
    ----------
    witness : dict
        Empty if so. Otherwise, for two labels, a weight for each of a few rows. Each label's
        weights sum to 1 and give the same point, which is therefore in both convex hulls.
    """

    witness: Mapping[Hashable, Mapping[int, float]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return not self.witness


def separability(X: Any, labels: Any) -> Separability:
    """Whether `Separable` holds for a labelling: no two clusters' convex hulls meet.

    Parameters
    ----------
    X : array, memory map or data frame of shape (n, m)
    labels : one hashable for each row

    Raises
    ------
    SolverError
        If no two hulls certainly meet, but some are within rounding of it.

    Examples
    --------
    >>> bool(separability([[0], [1], [2]], ["a", "a", "b"]))
    True
    >>> witness = separability([[0], [1], [4]], ["a", "b", "a"]).witness
    >>> {row: round(weight, 9) for row, weight in witness["a"].items()}, witness["b"]
    ({0: 0.75, 2: 0.25}, {1: 1.0})
    """
    points, classes, members = read_clusters(X, labels)
    (low, high), doubt = bounding_boxes(points, members), None
    for a, b in combinations(range(len(classes)), 2):
        if (high[a] < low[b]).any() or (high[b] < low[a]).any():
            continue
        rows = np.append(members[a], members[b])
        values = points.take(rows)
        signs = np.repeat([1.0, -1.0], [len(members[a]), len(members[b])])
        frame, error = frame_of(values)
        Y = lift(frame, values)[:, : frame.rank + 1]
        try:
            found = overlap(values, Y * signs[:, None], error)
        except SolverError as failure:
            doubt = failure
            continue
        if found:
            support, witness = found[0], {}
            weights = found[1] * Y[support, 0]
            for code, own in (a, signs[support] > 0), (b, signs[support] < 0):
                shares = (weights[own] / weights[own].sum()).tolist()
                witness[classes[code]] = dict(zip(rows[support[own]].tolist(), shares, strict=True))
            return Separability(witness)
    if doubt:
        raise doubt
    return Separability()
