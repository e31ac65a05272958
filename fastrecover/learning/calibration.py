"""A guess's risk: the chance that it is wrong, given its margin and its class.

The log-odds of an error fall along a piecewise linear curve in the margin, with a random effect for
each guessed class. Under that lies a floor, for errors that no margin shows, such as label noise.
The curve and the floor are the most probable ones, given only guesses that were made before their
answers came. With no such evidence, a margin is taken at its word, as log-odds.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fastrecover.learning.model import Guess, History
from fastrecover_kernels.jit import Floats

_KNOTS = np.array([-8, -3, -1.5, 0, 1, 2, 3, 4.5, 6, 8, 12])  # The curve's slope may change here.
_GRID = np.linspace(_KNOTS[0], _KNOTS[-1], 161)  # The fit rounds margins to these.
_SPANS = _GRID[:, None].clip(_KNOTS[:-1], _KNOTS[1:]) - np.clip(0, _KNOTS[:-1], _KNOTS[1:])
# Prior standard deviations: of the curve at margin 0, of each log-slope, and of a class's effect.
_LEVEL_SPREAD, _SLOPE_SPREAD, _CLASS_SPREAD = 1.2, 0.6, 0.6
_PIECES = np.arange(len(_KNOTS) - 1)
_SLOPES = np.linalg.cholesky(0.6 ** np.abs(_PIECES[:, None] - _PIECES))  # Neighbours are alike.
_HIDDEN = 0.07  # For each error that the margins have found, about so many lie under the floor.
_FLOOR_EVIDENCE = 400  # That belief weighs as much as so many answers, at most.


class Calibration:
    """Fitted to a history of guesses among n rows. Calling it gives the risk of each guess."""

    def __init__(self, history: History, n: int, k: int) -> None:
        (codes, margins), wrong, weights = history
        cells = np.rint(np.interp(margins, _GRID, np.arange(len(_GRID)))).astype(np.int64)
        errors = np.bincount(cells, weights * wrong, len(_GRID))
        rights = np.bincount(cells, weights * ~wrong, len(_GRID))
        floor = _HIDDEN * (1 + int(wrong.sum())) / n
        evidence = min(_FLOOR_EVIDENCE, 1 / floor)
        # The floor is tried from high up, as from near 0 the curve would explain its errors first.
        start = np.append(np.zeros(1 + len(_PIECES)), np.log(max(floor, 1 / _FLOOR_EVIDENCE)))
        bounds = [(-5, 5)] * (len(start) - 1) + [(-16, -1e-3)]
        arguments = errors, rights, floor * evidence, evidence
        best = minimize(_loss, start, arguments, jac=True, bounds=bounds, tol=1e-6).x
        self._curve, self._floor = _curve(best)[0], np.exp(best[-1])
        self._effects = np.zeros(k)
        risks = self(Guess(codes, margins))
        excess = np.bincount(codes, weights * (wrong - risks), k)
        variance = np.bincount(codes, weights * risks * (1 - risks), k)
        self._effects = (excess / (variance + _CLASS_SPREAD**-2)).clip(-2, 2)

    def __call__(self, guess: Guess) -> Floats:
        logits = np.interp(guess.margins, _GRID, self._curve) + self._effects[guess.codes]
        return self._floor + (1 - self._floor) * expit(logits)


def _curve(terms: Floats) -> tuple[Floats, Floats]:
    """The log-odds on the grid, and the steepness of each piece."""
    slopes = np.exp(_SLOPE_SPREAD * (_SLOPES @ terms[1:-1]))
    return _LEVEL_SPREAD * terms[0] - _SPANS @ slopes, slopes


def _loss(
    terms: Floats, errors: Floats, rights: Floats, shape: float, rate: float
) -> tuple[float, Floats]:
    """The negative log-posterior and its gradient.

    The terms are standard normal, but for the last: the logarithm of a floor with a gamma prior.
    """
    (logits, slopes), floor = _curve(terms), np.exp(terms[-1])
    shown = expit(logits)
    risks = floor + (1 - floor) * shown
    loss = terms[:-1] @ terms[:-1] / 2 + rate * floor - shape * terms[-1]
    loss -= errors @ np.log(risks) + rights @ (np.log1p(-floor) - np.logaddexp(0, logits))
    by_logit = shown * (rights - errors * (1 - risks) / risks)
    by_floor = rights.sum() / (1 - floor) - errors @ ((1 - shown) / risks) + rate
    by_slope = -_SLOPE_SPREAD * ((by_logit @ _SPANS) * slopes) @ _SLOPES
    gradient = np.append(_LEVEL_SPREAD * by_logit.sum(), by_slope) + terms[:-1]
    return loss, np.append(gradient, floor * by_floor - shape)
