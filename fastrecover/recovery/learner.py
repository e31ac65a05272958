"""Asking about the rows of a pool that teach the guesser most, until answers stop surprising."""

from collections.abc import Iterable
from itertools import chain, zip_longest

import numpy as np

from fastrecover.points import OPEN
from fastrecover.recovery.guesser import borrow
from fastrecover.recovery.guessing.committee import Committee
from fastrecover.recovery.guessing.voters import Voter
from fastrecover.recovery.stage import Stage
from fastrecover.recovery.strategy import Job
from fastrecover_kernels.jit import Floats, Ints

UNSURE, CUT_OFF, UNCOVERED = range(3)
"""The kinds of question: where the guess is least sure, behind the widest gap, and far from every
answer. The last two find the clusters that have no answer yet."""

_SPARE = 1024  # Rows ranked in each round, to fill large batches.
_PATIENT = 200  # Answers up to which it tries for no error at all, and not just few enough.


class Learner(Stage):
    """Active learning on a pool.

    Attributes
    ----------
    guess
        The code of each pool row.
    quiet
        Whether it stopped because errors ran out, and not because few enough were left.
    """

    def __init__(self, job: Job, pool: Ints, rng: np.random.Generator) -> None:
        super().__init__(job.answers)
        self.job, self.pool, self._rng = job, pool, rng
        self.committee = Committee(job.points.take(pool), rng)
        self._asked = np.zeros(len(pool), np.bool_)
        self._read = 0

    def start(self, allowed: float, quota: int, limit: int) -> None:
        """Learn until well under `allowed` errors seem left, and there are from `quota` to `limit`
        answers in all."""
        self._allowed, self._quota, self._limit = allowed, quota, limit
        rows, codes = self.answers.since(self._read)
        self._read += len(rows)
        positions = np.searchsorted(self.pool, rows).clip(max=len(self.pool) - 1)
        inside = self.pool[positions] == rows
        self._asked[positions[inside]] = True
        self.committee.replay(positions[inside & (codes != OPEN)], codes[inside & (codes != OPEN)])
        self._k = len(self.answers.classes)
        self._streaks = [0, 0, 0]
        self._kinds: dict[int, int] = {}  # Of the best rows of each round since the last surprise.
        self._misses: list[bool] = []
        self._plan()

    def hear(self, row: int, code: int) -> None:
        position = min(int(np.searchsorted(self.pool, row)), len(self.pool) - 1)
        self._read += 1
        if self.pool[position] != row:
            return
        self._asked[position] = True
        kind = self._kinds.get(position)
        missed = code != OPEN and code != self.guess[position]
        self._misses.append(bool(missed))
        if code != OPEN:
            self.committee.hear(position, code)
        if code >= self._k:
            self._k, self._streaks, self._kinds = code + 1, [0, 0, 0], {}
        elif missed:
            self._streaks[UNSURE] = self._streaks[kind or UNSURE] = 0
            self._kinds = {at: other for at, other in self._kinds.items() if other != UNSURE}
        elif kind is not None:
            self._streaks[kind] += 1
        self._due -= 1
        if not self._due:
            self._plan()

    def rows(self) -> Iterable[int]:
        return self._ranked

    def voter(self, warn: bool = True) -> Voter:
        """The guess for any row."""
        own, answers = self.committee.voter(self._vote.codes), self.committee.answers
        known = answers != OPEN
        return borrow(self.job, self.committee.X[known], answers[known], own, self._rng, warn)

    def _plan(self) -> None:
        self.guess, sure = self._vote = self.committee.vote()
        if self.job.classifier is not None:
            self.guess, sure = self.voter(warn=False)(self.committee.X)
            self.guess = np.where(self.committee.answers == OPEN, self.guess, self._vote.codes)
        left, kinds = np.flatnonzero(~self._asked), self._open_kinds()
        self.done = not (kinds and len(left)) or len(self.answers) >= self._limit
        if self.done:
            return
        size = 2 + len(self.answers) // 24
        lists = {kind: self._rank(kind, left, sure, size) for kind in kinds}
        for kind, positions in lists.items():
            self._kinds.update(dict.fromkeys(positions[: max(32, size)], kind))
        ranked = dict.fromkeys(chain.from_iterable(zip_longest(*lists.values())))
        self._ranked = self.pool[[at for at in ranked if at is not None]].tolist()
        self._due = min(max(size, len(kinds)), len(self._ranked))

    def _open_kinds(self) -> list[int]:
        """The kinds of question that may still surprise."""
        asked = len(self.answers)
        # An error that is left costs the audit about 750 / allowed questions.
        patience = max(min(64, 24 + 750 / max(1, self._allowed)), len(self._misses) / 8)
        self.quiet = self._streaks[UNSURE] >= patience
        window = max(48, asked // 4)
        # Errors thin out as the least sure rows go: about twice the latest are still to come.
        left = 2 * (1 + sum(self._misses[-window:])) * window / max(1, len(self._misses[-window:]))
        few = asked >= _PATIENT and len(self._misses) >= 48 and left <= 0.2 * self._allowed
        wanted = {
            UNSURE: asked < self._quota or not (self.quiet or few),
            CUT_OFF: self._streaks[CUT_OFF] < 8,
            UNCOVERED: self._streaks[UNCOVERED] < 6 + self._k // 2,
        }
        return [kind for kind, more in wanted.items() if more]

    def _rank(self, kind: int, left: Ints, sure: Floats, size: int) -> list[int]:
        committee = self.committee
        if kind == CUT_OFF:  # Rows behind the same gap share its width, and one stands for all.
            return left[np.unique(-committee.gap[left], return_index=True)[1][:64]].tolist()
        distance, noise = committee.distance[left], self._rng.exponential(size=len(left))
        if kind == UNCOVERED:  # A draw without replacement, with chances as the squared distance.
            return left[_least(-distance / noise, 64 + size)].tolist()
        # A little noise spreads a round out along the borders, and breaks ties.
        return left[_least(sure[left] + 0.02 * noise, max(_SPARE, size))].tolist()


def _least(values: Floats, count: int) -> Ints:
    chosen = np.argpartition(values, min(count, len(values)) - 1)[:count]
    return chosen[values[chosen].argsort()]
