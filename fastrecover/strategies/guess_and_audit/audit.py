"""A sequential test that at most `allowed` rows of a frozen guess are wrong.

Rows are drawn without replacement from the N that had no answer when the guess was frozen. While
more than `allowed` wrong ones are left, draw t (from 0) finds one with probability at least
p_t = (allowed + 1) / (N - t). So a false pass is no likelier than a pass of independent coins with
those probabilities, and that is computed exactly. docs/guarantees.md has the whole argument.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from fastrecover.points import UNLABELLED, Codes, Points
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.guess_and_audit.stage import Stage
from fastrecover_kernels.jit import Ints


def allowed_errors(n: int, max_error: float) -> int:
    """The most wrong labels that are at most `max_error` of n, reading 0.29 as 29/100."""
    return math.floor(n * Fraction(repr(max_error)))


def passing_draws(population: int, allowed: int, risks: Sequence[float]) -> list[int]:
    """For each e, after how many draws e errors pass, at a chance of risks[e] of a false pass."""
    certain = max(0, population - allowed)  # No more than `allowed` rows are left after this many.

    def log_clean(t: int) -> float:
        left = population - t
        missed = math.lgamma(left + 1) - math.lgamma(left - allowed)
        return missed - math.lgamma(population + 1) + math.lgamma(certain)

    # The coins show e errors after t draws, without having passed, with probability
    # exp(log_clean(t)) * paths[t]. Past its last entry, `paths` stays level.
    paths, ends = np.ones(1), [0]
    for risk in risks:
        most = math.log(risk / paths[-1])
        end = bisect_left(range(certain), True, ends[-1], key=lambda t: log_clean(t) <= most)
        ends.append(end)
        if end == certain:
            break
        odds = (allowed + 1) / (certain - 1 - np.arange(end))
        paths = np.append(0, np.cumsum(np.pad(paths, (0, end), "edge")[:end] * odds))
    return ends[1:]


def spread(risk: float, errors: float) -> list[float]:
    """Share out a risk over passes with 0, 1, 2, ... errors, when about this many are expected."""
    scale = min(errors, 16)
    weights = np.exp(-np.arange(math.ceil(5 * scale)) / scale)
    return (risk * weights / weights.sum()).tolist()


def stakes(risk: float, first: bool, clean: bool, effort: float) -> list[float]:
    """The part of the `risk` left that an audit spends: all on no error, if it should be `clean`.

    `effort` is what the run has cost so far, in units of 1 / max_error answers. The more it is,
    the longer an audit is worth going on with.
    """
    stake = risk * (0.8 if first else 0.6)
    return [stake] if clean else spread(stake, 0.3 + effort / 5)


def draw_unanswered(n: int, answered: Ints, count: int, rng: np.random.Generator) -> Ints:
    """`count` distinct rows outside `answered`, uniformly and in random order."""
    ranks = rng.choice(n - len(answered), count, replace=False)
    return ranks + np.searchsorted(np.sort(answered) - np.arange(len(answered)), ranks, "right")


class Audit(Stage):
    """One test of one guess. It counts answers in the order of the draws, not of their arrival.

    `risks[e]` is spent on passing with e errors. "Don't know" is an error, since the rows that
    the oracle cannot label may be the very ones that the guess gets wrong.
    """

    def __init__(
        self,
        answers: Answers,
        points: Points,
        codes: Codes,
        allowed: int,
        risks: Sequence[float],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(answers)
        population = points.n - len(answers)
        self._certain = max(0, population - allowed)
        self._worst_rate = (allowed + 1) / max(1, population)
        self._ends = passing_draws(population, allowed, risks)
        rows = draw_unanswered(points.n, answers.since(0)[0], self._ends[-1], rng)
        self._rows: list[int] = rows.tolist()
        self._guesses: list[int] = points.get(codes, rows).tolist()
        self.drawn = self.errors = 0
        self.done = self.passed = not self._certain

    def hear(self, row: int, code: int) -> None:
        while not self.done and self._rows[self.drawn] in self.answers:
            answer = self.answers.code_of[self._rows[self.drawn]]
            self.errors += answer == UNLABELLED or answer != self._guesses[self.drawn]
            self.drawn += 1
            self.passed = self.drawn == self._certain or (
                self.errors < len(self._ends) and self.drawn >= self._ends[self.errors]
            )
            self.done = self.passed or self._hopeless()

    def rows(self) -> Iterable[int]:
        """The draws that a pass needs if no further error turns up."""
        end = self._ends[min(self.errors, len(self._ends) - 1)]
        return (self._rows[draw] for draw in range(self.drawn, end))

    def _hopeless(self) -> bool:
        """Giving up is always safe. It pays once errors come about as fast as the bound allows."""
        spent = self.errors >= len(self._ends) and self._ends[-1] < self._certain
        return spent or self.errors > 2 + 0.7 * self._worst_rate * self.drawn
