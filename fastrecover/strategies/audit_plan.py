"""The cheapest way to pass the audit, were the rows' risks right.

A row can be asked outright, which removes its error, or be left to the audit at some stake. A low
stake draws it sooner, and loses less wealth if it is wrong. For each length of audit, a Lagrange
multiplier (the price of a question in log-wealth) gives every level of risk its best choice. The
plan only sets the cost: the audit's bound holds under any plan.
"""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Floats, Ints

HIGHEST_STAKE = 0.96  # A stake of 1 would save 4% of a clean audit, and be ruined by one error.
_STAKES = 1 / (1 + np.geomspace(1 / HIGHEST_STAKE - 1, 500, 22))
# Of the rest of the audit, over its length if nothing were wrong: close together just past 1.
_LENGTHS = np.r_[0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1 + np.geomspace(0.004, 300, 26)]
_LEVELS_A_FOLD, _LEVELS = 5, 64  # Risks are grouped by their logarithm, down to 3e-6.
_MOST_DRAWN = 0.7  # A row that is likelier than this to be drawn may as well be asked outright.
_PRICES, _BISECTIONS = (1e-7, 10.0), 10  # The range of log-wealth that a question may be worth.


class Plan(NamedTuple):
    """Ask about the `outright` riskiest rows, and expect so many `draws` among the rest."""

    outright: float
    draws: float
    stakes: Floats  # For each level of risk.

    @property
    def questions(self) -> float:
        return self.outright + self.draws


class Risks(NamedTuple):
    """How many unanswered rows each level of risk has, and their mean risk."""

    counts: Floats
    means: Floats

    @classmethod
    def of(cls, risks: Floats, weights: Floats) -> "Risks":
        levels = level_of(risks)
        counts = np.bincount(levels, weights, _LEVELS).astype(np.float64)
        sums = np.bincount(levels, weights * risks, _LEVELS)
        middles = np.exp(-(np.arange(_LEVELS) + 0.5) / _LEVELS_A_FOLD)
        return cls(counts, np.divide(sums, counts, out=middles, where=counts > 0))

    def least_of(self, count: float) -> float:
        """A risk just under that of the `count` riskiest rows."""
        level = np.searchsorted(self.counts.cumsum(), count)
        return float(np.exp(-(level + 1) / _LEVELS_A_FOLD)) if level < _LEVELS - 1 else 0.0

    @property
    def errors(self) -> float:
        return float(self.counts @ self.means)


def level_of(risks: Floats) -> Ints:
    return np.minimum(-_LEVELS_A_FOLD * np.log(risks), _LEVELS - 1).astype(np.int64)


def plan_audit(risks: Risks, spare: int, needed: float, exposure: float, taught: float = 0) -> Plan:
    """For a bound of `spare` wrong rows, from an audit that has got this far (see `Tally`).

    Each error that is asked about outright teaches the learner to mend `taught` others.
    """
    levels = np.flatnonzero(risks.counts)
    counts, means = risks.counts[levels], risks.means[levels]
    shortfall = needed - (spare + 1) * exposure
    lengths = (_LENGTHS * max(shortfall, 0.01) / (spare + 1))[:, None]
    # By length and stake: the chance that a row is drawn, and its log-wealth if it is wrong.
    rings = lengths / _STAKES
    chances = -np.expm1(-rings)
    gains = chances * (exposure + np.log1p(-_STAKES)) + _STAKES * (chances - rings * (1 - chances))
    # The last choice is to ask outright.
    costs = np.pad(chances, [(0, 0), (0, 1)], constant_values=1)
    gains = np.hstack([gains, exposure + taught * (exposure + lengths)])
    worth = means[:, None] * gains[:, None, :]
    wanted = shortfall - (spare + 1) * lengths[:, 0]

    def at_price(prices: Floats) -> Floats:
        """For each length: the wealth gained, the rows asked outright, and all the questions."""
        choices = (worth - prices[:, None, None] * costs[:, None, :]).argmax(axis=2)
        gained = np.take_along_axis(gains, choices, 1) @ (counts * means)
        outright = (choices == len(_STAKES)) @ counts
        return np.array([gained, outright, np.take_along_axis(costs, choices, 1) @ counts])

    low, high = np.full((2, len(lengths)), np.array(_PRICES)[:, None])
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        enough = at_price(middle)[0] >= wanted
        low, high = np.where(enough, middle, low), np.where(enough, high, middle)
    # A level of risk may be needed only in part, so the two sides of the price are mixed.
    ample, scant = at_price(low), at_price(high)
    share = ((wanted - scant[0]) / np.maximum(ample[0] - scant[0], 1e-300)).clip(0, 1)
    _, outright, questions = scant + share * (ample - scant)
    best = np.where(ample[0] >= wanted, questions, np.inf).argmin()
    # A row that is to be asked outright may meet a few draws first, which should not all go to it.
    usable = chances[best] <= max(_MOST_DRAWN, chances[best, 0])
    stakes = np.full(_LEVELS, HIGHEST_STAKE)
    stakes[levels] = _STAKES[
        (worth[best] - low[best] * costs[best])[:, :-1][:, usable].argmax(axis=1)
    ]
    certain = max(0, counts.sum() - spare)  # After so many answers, too few rows are left to fail.
    if ample[0, best] < wanted[best] or questions[best] >= certain:
        return Plan(certain, 0.0, stakes)
    return Plan(outright[best], questions[best] - outright[best], stakes)


def tightest_plan(
    risks: Risks, spare: int, needed: float, exposure: float, room: float
) -> tuple[int, Plan]:
    """The least bound from `spare` up that `room` questions should reach, and its plan."""
    plan = plan_audit(risks, spare, needed, exposure)
    if plan.questions <= room:
        return spare, plan
    low, high = spare, max(spare, int(risks.counts.sum() - room))
    while high > 1.03 * low + 1:  # A bound is planned to within a few percent.
        middle = int(np.ceil(np.sqrt((low + 1) * high)))
        fits = plan_audit(risks, middle, needed, exposure).questions <= room
        low, high = (low, min(middle, high - 1)) if fits else (middle, high)
    return high, plan_audit(risks, high, needed, exposure)
