"""A guess's risk: the chance that it is wrong, given its margin and its class.

The log-odds of an error fall along a piecewise linear curve in the margin, plus a random effect for
each guessed class. Under that lies a floor, for errors that no margin shows, such as label noise.
They are the most probable ones, given only guesses that were made before their answers came. With
no such evidence, a margin is taken roughly at its word, as log-odds.
"""

import numpy as np
from scipy.special import expit

from fastrecover.learning.model import Guess, History
from fastrecover_kernels.jit import Floats

_KNOTS = np.array([-8, -3, -1.5, 0, 1, 2, 3, 4.5, 6, 8, 12])  # The curve's slope may change here.
# Prior standard deviations: of the curve at margin 0, of each log-slope, and of a class's effect.
_LEVEL_SPREAD, _SLOPE_SPREAD, _CLASS_SPREAD = 0.6, 0.4, 0.6
_STEEP = 1.4  # The usual slope. Margins understate: a model is better than the one that was scored.
_HIDDEN = 0.07  # For each error that the margins have found, about so many lie under the floor.
_FLOOR_EVIDENCE = 200  # That belief weighs as much as so many answers, at most.
_CELLS = 5  # To a unit of margin or effect. The fit groups guesses by cell.
_STEPS, _SETTLED = 40, 0.03  # Of Fisher scoring, in prior deviations.


class Calibration:
    """Fitted to a history of guesses among n rows. Calling it gives the risk of each guess.

    The classes' effects and the curve are fitted in turn, from where `last` left off.
    """

    def __init__(self, history: History, n: int, k: int, last: "Calibration | None") -> None:
        (codes, margins), wrong, weights, looseness = history
        self._effects = np.zeros(k)
        if last:
            self._effects[: len(last._effects)] = last._effects
        places = margins.clip(_KNOTS[0], _KNOTS[-1]) + 1j * self._effects[codes]
        cells, which = np.unique((_CELLS * places).round() / _CELLS, return_inverse=True)
        errors, trials = (
            np.bincount(which, w, len(cells)).astype(float) for w in (weights * wrong, weights)
        )
        expected = _HIDDEN * (1 + int(wrong.sum())) / n
        self._curve, self._floor = _most_probable(
            cells.real, cells.imag, errors, trials, expected, looseness
        )
        # The effects' prior is itself estimated from them, by empirical Bayes.
        squares = last._squares if last else np.empty(0)
        precision = (1 + len(squares)) / (_CLASS_SPREAD**2 + squares.sum())
        risks = self(history.guess)
        shown = 1 - self._floor / risks  # The floor does not move with the effect.
        score = np.bincount(codes, weights * shown * (wrong - risks), k) - precision * self._effects
        information = np.bincount(codes, weights * shown**2 * risks * (1 - risks), k) + precision
        self._effects += (score / information).clip(-1, 1)
        self._squares: Floats = self._effects**2 + 1 / information  # As expected, given the data.

    def __call__(self, guess: Guess) -> Floats:
        logits = np.interp(guess.margins, _KNOTS, self._curve) + self._effects[guess.codes]
        return self._floor + (1 - self._floor) * expit(logits)


def _spans(margins: Floats) -> Floats:
    """How far each margin is from 0 within each piece."""
    return margins[:, None].clip(_KNOTS[:-1], _KNOTS[1:]) - np.clip(0, _KNOTS[:-1], _KNOTS[1:])


def _most_probable(
    margins: Floats,
    effects: Floats,
    errors: Floats,
    trials: Floats,
    expected: float,
    looseness: float,
) -> tuple[Floats, float]:
    """The curve at its knots, and a floor that was `expected` to be so high.

    The terms are standard normal, but for the last: the logarithm of a floor with a gamma prior.
    """
    rate, spans = min(_FLOOR_EVIDENCE, 1 / expected), _spans(margins)
    level_spread, slope_spread = looseness * _LEVEL_SPREAD, looseness * _SLOPE_SPREAD
    # The floor is tried from high up, as from near 0 the curve would explain its errors first.
    start = max(expected, 1 / _FLOOR_EVIDENCE) if errors.any() else expected
    terms = np.append(np.zeros(len(_KNOTS)), np.log(start))
    for _ in range(_STEPS):
        level, floor = level_spread * terms[0], np.exp(terms[-1])
        slopes = _STEEP * np.exp(slope_spread * terms[1:-1])
        shown = expit(np.minimum(level + effects - spans @ slopes, 20))
        risks = floor + (1 - floor) * shown
        # How each cell's log-odds move with each term.
        by_slope = -slope_spread * spans * slopes
        moves = np.column_stack([level_spread * shown, by_slope * shown[:, None], 0 * shown])
        moves[:, -1] = floor / (1 - floor)
        moves /= risks[:, None]
        score = (errors - trials * risks) @ moves - np.append(terms[:-1], rate * (floor - expected))
        information = (moves.T * (trials * risks * (1 - risks))) @ moves
        information += np.diag(np.append(np.ones(len(terms) - 1), rate * max(floor, expected)))
        step = np.linalg.solve(information, score)
        if (length := np.linalg.norm(step)) < _SETTLED:
            break
        terms += step / (1 + length)
        terms[-1] = min(terms[-1], -1e-3)  # A floor is below 1.
    return level - _spans(_KNOTS) @ slopes, floor
