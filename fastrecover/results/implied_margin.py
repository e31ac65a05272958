"""The margin under which guessed labels are exact, worked out from the answers in hand.

It asks nothing. It measures the labels' own margin, and tries closures just below it: if one of
them gives every row the label that it has, the labels are exact wherever that margin holds.
"""

import numpy as np

from fastrecover.assumptions.closure import MarginAssumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.points import Codes
from fastrecover.strategies.closure import ClosureStrategy
from fastrecover.strategies.strategy import RunContext

_MEASURED = 2**20  # Values of X. With more, the margin is measured on a sample.
# The share of the measured margin that is tried first. More rows can only lower a sample's.
_SHARE_OF_EXACT, _SHARE_OF_SAMPLED = 0.9, 0.8
_HIGHEST, _LOWEST = 1.0, 0.004  # Of gamma. Under the lowest, a few hundred answers prove little.
_TRIES = 3  # Each halves gamma, which makes the claim stronger, and costs a pass over X.


def implied_margin(context: RunContext, family: MarginAssumption, codes: Codes) -> float | None:
    """The lowest gamma found, or None. `codes` labels every row, in the answers' own codes."""
    points, classes = context.points, context.answers.classes
    size = min(points.n, max(2 * len(classes), _MEASURED // points.m))
    rows = np.sort(context.rng(4).choice(points.n, size, replace=False))
    gamma, best = _HIGHEST, None
    if len(classes) > 1:
        margin = family.measure(points.take(rows), points.get(codes, rows), classes)
        gamma = min(gamma, margin * (_SHARE_OF_EXACT if size == points.n else _SHARE_OF_SAMPLED))
    for _ in range(_TRIES):
        gamma = float(f"{gamma:.2g}")
        if gamma < _LOWEST or not _covers(context, family.at(gamma), codes):
            break
        best, gamma = gamma, gamma / 2
    return best


def _covers(context: RunContext, assume: MarginAssumption, codes: Codes) -> bool:
    """Whether the answers in hand prove exactly these codes under this margin."""
    try:
        strategy = ClosureStrategy(context, assume)
        return not strategy.propose(1, ()) and bool((strategy.outcome().codes == codes).all())
    except Contradiction:
        return False
