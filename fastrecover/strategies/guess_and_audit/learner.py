"""Asking about the rows of a pool that teach the guesser most, until answers stop surprising."""

from collections.abc import Iterable
from enum import Enum, auto
from itertools import chain, zip_longest

import numpy as np

from fastrecover.learning.committee import Committee
from fastrecover.learning.shapes import Shapes
from fastrecover.learning.voters import Voter
from fastrecover.points import UNLABELLED
from fastrecover.strategies.guess_and_audit.guesser import borrow
from fastrecover.strategies.guess_and_audit.stage import Stage, find
from fastrecover.strategies.strategy import RunContext
from fastrecover_kernels.jit import Floats, Ints

_SPARE = 1024  # Rows ranked in each round, to fill large batches.


class Kind(Enum):
    """Why a row is worth a question. All but the first look for clusters that have no answer."""

    UNSURE = auto()
    CUT_OFF = auto()  # It lies behind the widest gap.
    UNCOVERED = auto()  # It is far from every answer.
    DETACHED = auto()  # It sticks out of the ellipsoid of its guessed class.


class Learner(Stage):
    """Active learning on a pool of ascending rows. Each kind of question goes on until a streak
    of its answers has been as guessed.

    Attributes
    ----------
    guess
        The code of each pool row.
    settled
        Whether it was done before its limit.
    clean
        Whether errors ran out so soon that probably none is left.
    """

    def __init__(self, context: RunContext, pool: Ints, rng: np.random.Generator) -> None:
        super().__init__(context.answers)
        self.context, self.pool, self._rng = context, pool, rng
        self.committee = Committee(context.points.take(pool), rng)
        self._asked = np.zeros(len(pool), np.bool_)
        self._blind = np.full(len(pool), np.inf, np.float32)  # To the nearest "don't know".
        self._read, self.clean = 0, False

    def start(self, allowed: float, quota: int, limit: int) -> None:
        """Learn until well under `allowed` errors seem left, and there are from `quota` to `limit`
        answers in all."""
        self._allowed, self._quota, self._limit = allowed, quota, limit
        rows, codes = self.answers.since(self._read)
        self._read += len(rows)
        positions = self.find(rows)
        positions, codes = positions[positions >= 0], codes[positions >= 0]
        for position, code in zip(positions.tolist(), codes.tolist(), strict=True):
            self._mark(position, code)
        self.committee.replay(positions[codes != UNLABELLED], codes[codes != UNLABELLED])
        self._k = len(self.answers.classes)
        self._streaks = dict.fromkeys(Kind, 0)
        self._kinds: dict[int, Kind] = {}  # Of the best rows of each round since a surprise.
        self._misses: list[bool] = []
        self._plan()

    def find(self, rows: Ints) -> Ints:
        """Each row's position in the pool, or -1."""
        return find(self.pool, rows)

    def hear(self, row: int, code: int) -> None:
        self._read += 1
        position = int(self.find(np.array([row]))[0])
        if position < 0:
            return
        self._mark(position, code)
        if code != UNLABELLED:
            self.committee.hear(position, code)
        kind, missed = self._kinds.get(position), bool(code != self.guess[position])
        self._misses.append(missed)
        if code >= self._k:
            self._k, self._streaks, self._kinds = code + 1, dict.fromkeys(Kind, 0), {}
        elif missed:
            self._streaks[Kind.UNSURE] = self._streaks[kind or Kind.UNSURE] = 0
            self._kinds = {at: why for at, why in self._kinds.items() if why is not Kind.UNSURE}
        elif kind:
            self._streaks[kind] += 1
        self._due -= 1
        if not self._due:
            self._plan()

    def rows(self) -> Iterable[int]:
        return self._ranked

    def voter(self) -> Voter:
        """The guess for any row."""
        return self._borrowed or self.committee.voter(self.guess)

    def _mark(self, position: int, code: int) -> None:
        self._asked[position] = True
        if code == UNLABELLED:
            np.minimum(self._blind, self.committee.squares(position), out=self._blind)

    def _plan(self) -> None:
        left = np.flatnonzero(~self._asked)
        heard = max(len(self._misses), (len(self.pool) - len(left)) // 4)
        size = 2 + heard // (24 if heard < 800 else 10)  # Votes get dearer, and change less.
        kinds = self._open_kinds() if len(left) else []
        self.done = len(self.answers) >= self._limit
        sure = self._vote(final=self.done or not kinds)
        lists = {kind: self._rank(kind, left, sure, size) for kind in kinds}
        if len(left) and not kinds and self._streaks[Kind.DETACHED] < 6:
            detached = Shapes(self.committee.X, self.guess).detached(self.committee.X, self.guess)
            lists[Kind.DETACHED] = [at for at in detached if not self._asked[at]]
        for kind, positions in lists.items():
            self._kinds.update(dict.fromkeys(positions[: max(32, size)], kind))
        ranked = dict.fromkeys(chain.from_iterable(zip_longest(*lists.values())))
        self._ranked = self.pool[[at for at in ranked if at is not None]].tolist()
        self._due = min(max(size, len(lists)), len(self._ranked))
        self.settled = not self._ranked
        self.done |= self.settled

    def _vote(self, final: bool) -> Floats:
        """Renew the guess, and return how sure it is."""
        committee, self._borrowed = self.committee, None
        self.guess, sure = committee.vote()
        if self.context.classifier is not None:
            known, own = committee.answers != UNLABELLED, committee.voter(self.guess)
            codes = committee.answers[known]
            self._borrowed = borrow(self.context, committee.X[known], codes, own, self._rng, final)
            self.guess, sure = self._borrowed(committee.X)
            self.guess[known] = codes
        # The audit counts "don't know" as an error, so such a region has to be asked about.
        return np.where(self._blind < committee.distance, np.minimum(sure, 0), sure)

    def _open_kinds(self) -> list[Kind]:
        """The kinds of question that may still surprise."""
        asked, misses = len(self.answers), self._misses
        # The fewer errors are allowed, the more each one that is left costs the audit.
        patience = max(min(64, 24 + 600 / max(1, self._allowed)), len(misses) / 8)
        quiet = self._streaks[Kind.UNSURE] >= patience
        # While questions are cheap beside the audit, it tries for no error at all.
        cheap = asked < 200 + 8 * self._k
        self.clean = quiet and (cheap or sum(misses) <= 2 * self._k)
        few = not cheap and self._few_errors_left()
        wanted = {
            Kind.UNSURE: asked < self._quota or not (quiet or few),
            Kind.CUT_OFF: self._streaks[Kind.CUT_OFF] < 8,
            Kind.UNCOVERED: self._streaks[Kind.UNCOVERED] < 6 + min(self._k // 2, 64),
        }
        return [kind for kind, more in wanted.items() if more]

    def _few_errors_left(self) -> bool:
        """Errors thin out as the least sure rows go: it extrapolates from the last two windows."""
        misses = self._misses
        window = max(48, min(len(self.answers) // 6, len(misses)))
        latest, before = 1 + sum(misses[-window:]), 1 + sum(misses[-2 * window : -window])
        decay = min(max(latest / before, 0.35), 0.8)
        return (
            len(misses) >= window
            and latest * decay / (1 - decay) <= 0.2 * self._allowed
            and latest - 1 <= window * max(0.05, self._allowed / 1500)
        )

    def _rank(self, kind: Kind, left: Ints, sure: Floats, size: int) -> list[int]:
        if kind is Kind.CUT_OFF:  # Rows behind one gap share its width, and one stands for all.
            firsts = np.unique(-self.committee.gap[left], return_index=True)[1]
            return left[firsts[: 64 + size]].tolist()
        noise = self._rng.exponential(size=len(left))
        if kind is Kind.UNCOVERED:  # Draws without replacement, weighted by squared distance.
            return left[_least(-self.committee.distance[left] / noise, 64 + size)].tolist()
        # A little noise spreads a round out along the borders, and breaks ties.
        return left[_least(sure[left] + 0.02 * noise, max(_SPARE, size))].tolist()


def _least(values: Floats, count: int) -> Ints:
    chosen = np.argpartition(values, min(count, len(values)) - 1)[:count]
    return chosen[values[chosen].argsort()]
