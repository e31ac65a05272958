"""Recovery when the margin is unknown: learn, guess every row, try to prove it, and audit it."""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from fastrecover.assumptions.closure import MarginAssumption, nearest_first
from fastrecover.assumptions.metric.margin import MetricMargin
from fastrecover.learning.outliers import find_outliers
from fastrecover.points import UNLABELLED, Codes
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.guess_and_audit.audit import (
    Audit,
    allowed_errors,
    draw_unanswered,
    stakes,
)
from fastrecover.strategies.guess_and_audit.guesser import (
    choose_pool,
    features,
    pool_limit,
    room_for_answers,
)
from fastrecover.strategies.guess_and_audit.ladder import Ladder
from fastrecover.strategies.guess_and_audit.learner import Learner
from fastrecover.strategies.guess_and_audit.stage import Listed, Stage
from fastrecover.strategies.guess_and_audit.sweeps import Sift, Sweep
from fastrecover.strategies.strategy import Outcome, RunContext, Source, Strategy
from fastrecover_kernels.jit import Ints

_SWEEPS = 3  # For one guess, unless new classes keep turning up.
_PROOFS = 3  # After this many failed audits, no proof is tried and no clean audit is expected.
_EARLY = 128  # With a stated kind of margin, a proof is tried after at most this much learning.
_PROBES = 8  # Questions about the rows that a proof is likeliest to have wrong.
_EXTRA = 6000  # Shortlisted rows that stay in the pool.
_BLANKS = 100  # So many answers of "don't know" are worth a warning.
_HASH_BASE, _HASH_PRIME = 0x9E3779B97F4A7C15, 2**127 - 1


class Unknown(Strategy):
    """Ends when an audit has passed a guess, or every row has an answer.

    It hears the answers one at a time, and seeds each draw from all that it has heard. So a run
    rebuilt from the same answers retraces its steps, at no new risk and no new question, and any
    other history gets fresh draws.
    """

    def __init__(self, context: RunContext, family: MarginAssumption | None) -> None:
        super().__init__(context)
        self.family = family
        self._heard, self._history = Answers(), 0
        self._own = replace(context, points=features(context, family), answers=self._heard)
        self._allowed = allowed_errors(context.points.n, context.max_error)
        self._risk = 1 - context.confidence  # What the audits to come may spend in all.
        self._audits = self._n_checks = self._sweeps = self._quota = self._inherited = 0
        self._audited_classes = self._blanks = 0
        self._early, self._passed = family is not None, False
        self._learner: Learner | None = None
        self._sweep: Sweep | None = None
        self._extra: Ints = np.empty(0, np.int64)  # Shortlisted rows, latest first.
        self._codes: Codes | None = None
        self._proof: Outcome | None = None
        self._probed: list[int] = []
        self._stage: Stage
        self._then: Callable[[], None] | None  # What follows the stage; None at the end.
        self._open()

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        self._catch_up()
        return self._stage.wanted(count, pending) if self._then else []

    def outcome(self) -> Outcome:
        self._catch_up()
        context, proof, (rows, answers) = self.context, self._proof, self._heard.since(0)
        if (
            proof
            and ((context.points.get(proof.codes, rows) != answers) & (answers != UNLABELLED)).any()
        ):
            proof = None
        codes = self._codes.copy() if self._codes is not None and (proof or self._passed) else None
        claims, bound = [proof.promise] if proof else [], None
        if self._passed:
            bound = min(self._allowed, context.points.n - len(rows)) / context.points.n
            claims.append(
                f"On any data, at most {100 * bound:.3g}% of the labels are wrong, with "
                f"{100 * context.confidence:.6g}% confidence, by a random audit."
            )
        return Outcome(
            context.points.put(codes, rows, answers),
            Source.PROVED if proof else Source.GUESSED,
            " ".join(claims),
            gamma=proof.gamma if proof else None,
            error_bound=bound,
            prove=proof.prove if proof else None,
            n_checks=self._n_checks + (self._stage.drawn if isinstance(self._stage, Audit) else 0),
        )

    def likeliest(self, row: int) -> Sequence[int]:
        self._catch_up()
        learner, rows, points = self._learner, np.array([row]), self._own.points
        if learner is None:
            return []
        committee, position = learner.committee, learner.find(rows)[0]
        if position >= 0:
            first, point = learner.guess[position], committee.X[position]
        else:
            first = UNLABELLED if self._codes is None else points.get(self._codes, rows)[0]
            point = points.take(rows)[0]
        order = [int(first), *nearest_first(point, committee.X, committee.answers)]
        return [code for code in dict.fromkeys(order) if code != UNLABELLED]

    def resolved(self) -> int:
        return self.context.points.n if self._proof or not self._then else len(self._heard)

    def _catch_up(self) -> None:
        given = self.context.answers
        rows, codes = given.since(len(self._heard))
        for row, code in zip(rows.tolist(), codes.tolist(), strict=True):
            self._heard.add(row, None if code == UNLABELLED else given.classes[code])
            self._history = (self._history * _HASH_BASE + (row << 32) + code + 2) % _HASH_PRIME
            if code == UNLABELLED:
                self._count_blank()
            if self._then:
                self._stage.hear(row, code)
            while self._then and self._stage.done:
                self._then()

    def _count_blank(self) -> None:
        self._blanks += 1
        asked = len(self._heard)
        if self._blanks == _BLANKS and self._allowed and asked * self.context.max_error < _BLANKS:
            warnings.warn(
                f'{_BLANKS} of {asked:,} answers were "don\'t know", and in an audit each counts '
                "as a possible error. If such rows are scattered and more than max_error of all, "
                "expect most rows to be asked.",
                stacklevel=2,
            )

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.context.seed, purpose, self._audits, self._history])

    def _open(self) -> None:
        """Ask at random until there is a label to guess from."""
        heard, n = self._heard, self.context.points.n
        if len(heard) == n:
            self._then = None
        elif not self._allowed:  # An audit for no error at all would ask about nearly every row.
            self._stage, self._then = Listed(heard, range(n)), self._open
        elif heard.classes:
            self._inherited = len(heard)
            self._learn()
        else:
            count = min(max(1024, len(heard)), n - len(heard))
            rows = draw_unanswered(n, heard.since(0)[0], count, self._rng(1)).tolist()
            self._stage, self._then = Listed(heard, rows, 3 + len(heard) // 4), self._open

    def _learn(self) -> None:
        context, n = self._own, self.context.points.n
        limit = n - self._allowed
        if n > pool_limit(context):
            limit = min(
                limit, self._inherited + room_for_answers(context, len(self._heard.classes))
            )
            if len(self._heard) >= limit:
                return self._sift()
            self._learner = None
        if self._learner is None:
            pool = choose_pool(context, *self._heard.labelled(), self._extra, self._rng(2))
            self._learner = Learner(context, pool, self._rng(3))
        if self._early:
            limit = min(limit, self._inherited + _EARLY)
        # Until a sweep has brought in the doubtful rows, each pool row stands for many.
        share = 1 if len(self._extra) else len(self._learner.pool) / n
        self._learner.start(self._allowed * share, self._quota, limit)
        self._stage, self._then = self._learner, self._extend

    def _extend(self) -> None:
        """Carry the pool's guess over to all the rows, and learn from those that it doubts."""
        learner, sweep, points = self._learner, self._sweep, self.context.points
        assert learner is not None
        if len(learner.pool) < points.n and (
            sweep is None
            or sweep.k < len(self._heard.classes)
            or (self._sweeps < _SWEEPS and sweep.outdated(learner))
        ):
            self._codes = self._sweep = sweep = None  # The old codes go before the new come.
            self._sweep, self._sweeps = Sweep(learner, self._rng(4)), self._sweeps + 1
            self._codes = self._sweep.codes
            self._extra = np.concatenate([self._sweep.rows, self._extra])[:_EXTRA]
            return self._learn()
        self._codes = points.put(self._codes, learner.pool, learner.guess)
        self._sweep, self._sweeps = None, 0
        if self._audits >= _PROOFS or not (learner.settled or self._early):
            return self._audit(clean=False)
        k = len(self._heard.classes)
        context, family = replace(self.context, answers=self._heard), self.family or MetricMargin()
        # Other margins are hulls, which prove nothing before a cluster has m + 1 answers.
        seeds = 0 if isinstance(family, MetricMargin) else min(2 * k * points.m, 400)
        purse = 48 + 4 * k + seeds
        self._stage = Ladder(context, family, learner.pool, self._codes, purse)
        self._then = self._take_proof

    def _take_proof(self) -> None:
        ladder, learner, early = self._stage, self._learner, self._early
        assert isinstance(ladder, Ladder)
        assert learner is not None
        self._early = False
        if ladder.proof:
            self._proof, self._codes = ladder.proof, ladder.proof.codes
            context, family = (
                replace(self.context, answers=self._heard),
                self.family or MetricMargin(),
            )
            self._probed = find_outliers(
                context.points,
                self._codes,
                self._heard.since(0)[0],
                [*map(family.metric_of, self._heard.classes)],
                self._rng(7),
            )[:_PROBES]
            self._stage, self._then = Listed(self._heard, self._probed), self._take_probes
        elif (early and not learner.settled) or (learner.clean and ladder.surprised()):
            self._learn()
        else:
            self._audit(clean=learner.clean)

    def _take_probes(self) -> None:
        """A tiny cluster nearer than the proof's gamma is one that the audit would not draw."""
        given = np.array([self._heard.code_of[row] for row in self._probed], np.int32)
        proved = self.context.points.get(self._codes, np.array(self._probed, np.int64))
        if ((given != proved) & (given != UNLABELLED)).any():
            self._proof = None
            self._learn()
        else:
            self._audit(clean=True)

    def _sift(self) -> None:
        self._codes = self._sweep = None
        self._stage = search_by_brute_force = Sift(self._own, self._allowed, self._rng(5))
        self._codes, self._then = search_by_brute_force.codes, self._sifted

    def _sifted(self) -> None:
        assert isinstance(self._stage, Sift)
        if self._stage.errors_left() <= 0.7 * self._allowed:
            self._audit(clean=False)
        else:
            self._sift()

    def _audit(self, clean: bool) -> None:
        points, heard = self.context.points, self._heard
        # After a failure, errors are taken to be scattered, unless a new class explains it.
        clean &= len(heard.classes) > self._audited_classes
        self._audited_classes = len(heard.classes)
        effort = len(heard) * self._allowed / points.n + 8 * self._audits
        risks = stakes(self._risk, not self._audits, clean, effort)
        self._risk -= sum(risks)
        self._stage = Audit(heard, points, self._codes, self._allowed, risks, self._rng(6))
        self._audits, self._then = self._audits + 1, self._conclude

    def _conclude(self) -> None:
        audit, asked = self._stage, len(self._heard)
        assert isinstance(audit, Audit)
        if audit.passed:
            self._passed, self._then = True, None
            return
        self._proof, self._n_checks = None, self._n_checks + audit.drawn
        self._quota = asked + asked * min(self._audits, 4) // 10
        self._learn()
