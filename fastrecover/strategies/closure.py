"""Recovery by closure: flood a small pool, enlarge it when stuck, and sweep all of X about once.

Questions are chosen in a pool of random rows, where the assumption's closure labels what follows
from the answers. The pool grows when more rows would save questions. Once it has no open row, a
sweep applies the closure to all of X, and rows left open come into the pool. That repeats until
none is left.

Every row is in the pool, labelled by a sweep, or counted as outside. Sampling decides only what is
asked: a row gets a label from the oracle or from the closure, and in no other way.
"""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fastrecover.assumptions.closure import Assumption, Cover
from fastrecover.assumptions.pool import Pool
from fastrecover.errors import CostWarning
from fastrecover.points import UNLABELLED, Codes, TopK
from fastrecover.points.source import Visitor
from fastrecover.strategies.proof import Proof
from fastrecover.strategies.screening import Screening
from fastrecover.strategies.strategy import Outcome, RunContext, Source, Strategy, check_agreement
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.rows import hashed_uniform

FIRST_POOL = 2048  # It floods in about a millisecond, and holds most clusters above 0.1% of X.
_WHOLE = 12_000  # Data of at most this many rows is all in the pool from the start.
_GROWTH = 4  # Geometric, so that all the smaller pools cost a third of the last.
_ROWS_A_QUESTION = 8192  # The pool grows once a question has been wasted for so many of its rows.
_WORTH_A_SAMPLE = 0.02  # With a smaller share of the pool open, a sweep will leave few rows.
_ROWS_AN_ANSWER = 32  # With fewer, the pool has too little choice of rows to ask about.
_POOL_ROWS, _POOL_BYTES = 2**18, 2**26  # Past either, only a sweep's leftovers come in.
_LEAST_POOL = 16  # However wide the rows are.
_COLUMNS_A_ROW = 128  # So many columns cost as much to flood as one more narrow row.
_LEAST_GROWTH = 1.25  # A smaller step is not worth a sample.
_SWEPT_A_ROW = 200  # A margin's sweep over so many rows repays one more in the pool.
_SWEEPS_TO_FILL = 4  # A sweep brings in at most this part of the pool's limit.


@dataclass(frozen=True)
class _Sweep:
    """Apply a cover, and keep the rows left open outside the pool: by priority, or at random.

    After that list come those of `screen`, which sees the rows that this sweep has labelled.
    """

    cover: Cover
    pooled: Ints
    keep: int
    salt: int
    priority: Callable[[Floats], Floats] | None = None
    screen: Visitor | None = None

    def __call__(self, block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
        done = np.flatnonzero(codes != UNLABELLED) if self.screen else None
        self.cover(block, start, codes)
        left = codes == UNLABELLED
        low, high = np.searchsorted(self.pooled, [start, start + len(block)])
        left[self.pooled[low:high] - start] = False
        rows = start + np.flatnonzero(left)
        scores = self.priority(block[left]) if self.priority else hashed_uniform(rows, self.salt)
        lists = [TopK.of(rows, scores, self.keep)]
        if self.screen:
            fresh = codes.copy()
            fresh[done] = UNLABELLED
            lists += self.screen(block, start, fresh)
        return lists


class ClosureStrategy(Strategy):
    """Asks until the closures of the answers hold every row. It trusts its assumption."""

    def __init__(self, context: RunContext, assume: Assumption) -> None:
        super().__init__(context)
        points = context.points
        self.assume = assume
        self.rng = context.rng(0)
        self.pool = Pool(points.m, points.dtype)
        self.closure = assume.closure(self.pool, context.answers.classes, self.rng)
        fitting = _POOL_BYTES // (points.m * points.dtype.itemsize)
        self._limit = max(_LEAST_POOL, min(_POOL_ROWS, fitting))
        self._codes: Codes | None = None  # Of all X, from the first sweep on.
        self._outside = points.n  # Open rows that are not in the pool.
        self._wasted = 0  # Answers, since it last grew, that a denser pool might have saved.
        self._in_vain = False  # More rows came in since the last answer, and left the fringe open.
        self._warned = False
        self.screens = False
        """Set it before the first question, for the sweeps to gather `outliers`."""
        self._screening: Screening | None = None
        self._sample(points.n if points.n <= min(_WHOLE, self._limit) else FIRST_POOL)

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        self._catch_up()
        waiting = self.pool.find(np.fromiter(pending, np.int64))
        while True:
            crowded = len(self.pool) < _ROWS_AN_ANSWER * self._read
            thin = self._wasted * _ROWS_A_QUESTION >= len(self.pool) * (
                1 + self.pool.X.shape[1] // _COLUMNS_A_ROW
            )
            if (thin or crowded) and self._can_sample():
                self._sample(_GROWTH * len(self.pool))
            positions, fringe, costly = self.closure.suggest(count, waiting[waiting >= 0])
            finished = not (len(positions) or pending or self._outside)
            if (costly or finished) and not self._warned and (remark := self.closure.remark()):
                self._warned = True
                warnings.warn(remark, CostWarning, stacklevel=2)
            if not len(positions) and (pending or not self._outside):
                return []
            if len(positions) and not (fringe and self._outside and not self._in_vain):
                return self.pool.rows[positions].tolist()
            # A pass over the data is cheaper than a question that it may save.
            share, worth = self.pool.askable().mean(), self._outside // _SWEPT_A_ROW
            if self._can_sample() and share > _WORTH_A_SAMPLE:
                self._sample(_GROWTH * len(self.pool))
                self._in_vain = bool(self.pool.askable().mean() > share / 2)
            elif self._can_sample() and self.assume.family and worth > _GROWTH * len(self.pool):
                self._sample(worth)
            elif len(positions) and self._too_open(share):
                self._in_vain = True
                return self.pool.rows[positions].tolist()
            else:
                self._sweep()
                self._in_vain = True

    def outcome(self) -> Outcome:
        self._catch_up()
        codes = None if self._codes is None else self._codes.copy()
        pooled = self.pool.codes.copy()
        if self.closure.lazy and (left := int(np.count_nonzero(pooled == UNLABELLED))):
            self.closure.cover(left, False)(self.pool.X, 0, pooled)
        codes = self.context.points.put(codes, self.pool.rows, pooled)
        if self._outside:
            sweep = _Sweep(self.closure.cover(self._outside, False), np.sort(self.pool.rows), 0, 0)
            codes = self.context.points.scan(sweep, codes)[0]
        promise = f"The labels are exact if {self.assume!r} holds."
        remark = self.closure.remark()
        return Outcome(
            codes,
            Source.PROVED,
            f"{promise} {remark}" if remark else promise,
            prove=Proof(self.closure, self.context.points),
            closure=self.closure,
        )

    def outliers(self) -> list[int] | None:
        """Once it has finished, the rows most worth a check, if its sweeps could gather them."""
        screening = self._screening
        return screening.outliers(self.pool) if screening and screening.complete else None

    def likeliest(self, row: int) -> Sequence[int]:
        rows = np.array([row])
        position = self.pool.find(rows)[0]
        point = self.pool.X[position] if position >= 0 else self.context.points.take(rows)[0]
        return self.closure.likeliest(point)

    def resolved(self) -> int:
        n, left = self.context.points.n, self.closure.unresolved()
        if self._codes is None:
            return int(n - n * left // len(self.pool))
        return int(n - left - self._outside)

    def _catch_up(self) -> None:
        rows, codes = self._news()
        if not len(rows):
            return
        self._in_vain = False
        positions = self.pool.find(rows)
        absent = positions < 0
        if absent.any():
            positions[absent] = len(self.pool) + np.arange(np.count_nonzero(absent))
            self._admit(rows[absent], codes[absent])
        for position, code in zip(positions.tolist(), codes.tolist(), strict=True):
            was_open = self.pool.codes[position] == UNLABELLED
            self.pool.answer(position, code)
            if code != UNLABELLED:
                self._wasted += bool(was_open) and self.closure.seeded(code)
                self.closure.add(position, code)
        self.closure.flood()

    def _admit(self, rows: Ints, answers: Ints) -> None:
        """Bring answered rows into the pool, unless a sweep has proved one to be elsewhere."""
        points, unswept = self.context.points, np.full(len(rows), UNLABELLED)
        swept = unswept if self._codes is None else points.get(self._codes, rows)
        check_agreement(rows, answers, swept)
        self._outside -= int(np.count_nonzero(swept == UNLABELLED))
        self.pool.extend(rows, points.take(rows))

    def _can_sample(self) -> bool:
        room = _LEAST_GROWTH * len(self.pool) <= self._limit
        return self._codes is None and self._outside > 0 and room

    def _too_open(self, share: float) -> bool:
        """Whether a sweep would leave far more rows than it can bring in. It then saves little."""
        return share > _WORTH_A_SAMPLE and share * self._outside > self._limit // _SWEEPS_TO_FILL

    def _sample(self, size: int) -> None:
        """Enlarge the pool to about `size` with uniformly random rows."""
        n, size = self.context.points.n, min(size, self._limit)
        if n <= min(size + size // 2, self._limit):
            rows = np.arange(n)
        else:
            rows = np.sort(self.rng.choice(n, size - len(self.pool), replace=False, shuffle=False))
        rows = rows[~np.isin(rows, self.pool.rows)]
        self._outside, self._wasted = self._outside - len(rows), 0
        self._bring(rows)

    def _sweep(self) -> None:
        keep, salt = self._limit // _SWEEPS_TO_FILL, int(self.rng.integers(2**62))
        cover = self.closure.cover(self._outside, True)
        if self.screens and self._codes is None:
            self._screening = Screening.fit(self.context, self.assume, cover)
        screening = self._screening if self._screening and self._screening.complete else None
        screen = screening.search if screening else None
        sweep = _Sweep(cover, np.sort(self.pool.rows), keep, salt, self.closure.priority(), screen)
        codes = self.context.points.put(self._codes, self.pool.rows, self.pool.codes)
        self._codes, (left, *lists) = self.context.points.scan(sweep, codes)
        if screening:
            screening.add(lists)
        self._outside = left.total - len(left.rows)
        self._bring(left.rows)

    def _bring(self, rows: Ints) -> None:
        if len(rows):
            self.pool.extend(rows, self.context.points.take(rows))
            self.closure.flood()
