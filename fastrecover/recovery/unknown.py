"""Recovery when the margin is unknown: learn, guess every row, try to prove it, and audit it."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from fastrecover.assumptions.closure import MarginAssumption, nearest_first
from fastrecover.points import OPEN, Codes
from fastrecover.recovery.answers import Answers
from fastrecover.recovery.audit import Audit, allowed_errors, draw_unanswered
from fastrecover.recovery.guesser import Guess, choose_pool, forest_voter, pool_limit
from fastrecover.recovery.guessing.strays import Strays
from fastrecover.recovery.ladder import Ladder
from fastrecover.recovery.learner import Learner
from fastrecover.recovery.stage import Listed, Stage
from fastrecover.recovery.strategy import Job, Outcome, Source, Strategy
from fastrecover_kernels.jit import Ints

_SHORTLIST = 1536
_SWEEPS = 3  # For one guess, unless new classes keep turning up.


class Unknown(Strategy):
    """Ends when an audit has passed a guess, or every row has an answer.

    It hears the answers one at a time and seeds each draw from all that it has heard. So a run
    rebuilt from the same answers retraces its steps, at no new risk and no new question, and any
    other history gets fresh draws.
    """

    def __init__(self, job: Job, family: MarginAssumption | None) -> None:
        super().__init__(job)
        self.family = family
        self._own = replace(job, answers=Answers())  # With the answers heard so far.
        self._history = 0
        self._allowed = allowed_errors(job.points.n, job.max_error)
        self._risk = 1 - job.confidence  # What the audits to come may spend in all.
        self._audits: list[Audit] = []
        self._learner: Learner | None = None
        self._extra: Ints = np.empty(0, np.int64)  # Shortlisted rows, latest first.
        self._codes: Codes | None = None
        self._proof: Outcome | None = None
        self._quota = self._sweeps = 0
        self._stage: Stage
        self._then: Callable[[], None] | None
        self._open()

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        self._catch_up()
        return self._stage.wanted(count, pending) if self._then else []

    def outcome(self) -> Outcome:
        self._catch_up()
        job, proof, (rows, answers) = self.job, self._proof, self.job.answers.since(0)
        passed = bool(self._audits) and self._audits[-1].passed
        codes = None if self._codes is None or not (passed or proof) else self._codes.copy()
        late, late_codes = rows[answers != OPEN], answers[answers != OPEN]
        if proof and (job.points.get(codes, late) != late_codes).any():
            proof, codes = None, codes if passed else None
        claims, bound = [], None
        if proof:
            claims.append(f"The labels are exact if {self._proved!r} holds.")
        if passed:
            bound = min(self._allowed, job.points.n - len(rows)) / job.points.n
            claims.append(
                f"On any data, at most {100 * bound:.3g}% of the labels are wrong, with "
                f"{100 * job.confidence:.6g}% confidence, by a random audit."
            )
        return Outcome(
            job.points.put(codes, rows, answers),
            Source.PROVED if proof else Source.GUESSED,
            " ".join(claims),
            gamma=proof.gamma if proof else None,
            error_bound=bound,
            prove=proof.prove if proof else None,
            n_checks=sum(audit.drawn for audit in self._audits),
        )

    def likeliest(self, row: int) -> Sequence[int]:
        self._catch_up()
        if self._learner is None:
            return []
        learner, rows = self._learner, np.array([row])
        X, position = learner.committee.X, np.searchsorted(learner.pool, row) % len(learner.pool)
        if learner.pool[position] == row:
            first, point = learner.guess[position], X[position]
        else:
            first = OPEN if self._codes is None else self.job.points.get(self._codes, rows)[0]
            point = self.job.points.take(rows)[0]
        order = [int(first), *nearest_first(point, X, learner.committee.answers)]
        return [code for code in dict.fromkeys(order) if code != OPEN]

    def resolved(self) -> int:
        return self.job.points.n if self._proof or not self._then else len(self._own.answers)

    def _catch_up(self) -> None:
        heard, given = self._own.answers, self.job.answers
        rows, codes = given.since(len(heard))
        for row, code in zip(rows.tolist(), codes.tolist(), strict=True):
            heard.add(row, None if code == OPEN else given.classes[code])
            self._history = (self._history * 0x9E3779B97F4A7C15 + (row << 24) + code + 2) % _PRIME
            if self._then:
                self._stage.hear(row, code)
            while self._then and self._stage.done:
                self._then()

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.job.seed, purpose, self._history, len(self._audits)])

    def _open(self) -> None:
        """Ask at random until there is a label to guess from."""
        answers, n = self._own.answers, self.job.points.n
        if len(answers) == n:
            self._then = None
        elif not self._allowed:  # An audit for no error at all would ask about nearly every row.
            self._stage, self._then = Listed(answers, range(n)), self._open
        elif answers.classes:
            self._learn()
        else:
            count = min(max(256, len(answers)), n - len(answers))
            rows = draw_unanswered(n, answers.since(0)[0], count, self._rng(1)).tolist()
            self._stage, self._then = Listed(answers, rows, 3 + len(answers) // 4), self._open

    def _learn(self) -> None:
        job, n = self._own, self.job.points.n
        limit = n - self._allowed
        if n > pool_limit(job):
            limit = min(limit, pool_limit(job), 4096 + 3 * len(job.answers.classes))
            if len(job.answers) >= limit:
                return self._sift()
            self._learner = None
        if self._learner is None:
            pool = choose_pool(job, job.answers.since(0)[0], self._extra, self._rng(2))
            self._learner = Learner(job, pool, self._rng(3))
        # Until a sweep has brought in the doubtful rows, each pool row stands for many.
        share = 1 if len(self._extra) else len(self._learner.pool) / n
        self._learner.start(self._allowed * share, self._quota, limit)
        self._stage, self._then = self._learner, self._sweep

    def _sweep(self) -> None:
        """Carry the pool's guess over to all the rows, and learn from those that it doubts."""
        job, learner = self._own, self._learner
        assert learner is not None
        points, pool, k = job.points, learner.pool, len(job.answers.classes)
        if len(pool) < points.n and self._outdated(learner):
            self._sweeps, self._swept_classes, self._codes = self._sweeps + 1, k, None
            guess = Guess(learner.voter(), _SHORTLIST, int(self._rng(4).integers(2**62)))
            visit = Strays.of(guess, learner.committee, k)
            self._codes, (doubted, strays) = points.scan(
                visit, points.put(None, pool, learner.guess)
            )
            self._borderline = doubted.rows[:0]
            if doubted.total > _SHORTLIST:
                self._borderline = doubted.rows[doubted.scores.argsort()[: _SHORTLIST // 2]]
            self._borderline_codes = points.get(self._codes, self._borderline)
            self._extra = np.concatenate([strays.rows, doubted.rows, self._extra])[: 4 * _SHORTLIST]
            return self._learn()
        self._codes = points.put(self._codes, pool, learner.guess)
        if learner.quiet and len(self._audits) < 3:
            self._prove(learner)
        else:
            self._audit(clean=False)

    def _outdated(self, learner: Learner) -> bool:
        """Whether rows outside the pool may have a wrong guess that another sweep would mend."""
        if not self._sweeps or self._swept_classes < len(self._own.answers.classes):
            return True
        listed = np.isin(self._borderline, learner.pool)
        now = learner.guess[np.searchsorted(learner.pool, self._borderline[listed])]
        return self._sweeps < _SWEEPS and bool((now != self._borderline_codes[listed]).any())

    def _sift(self) -> None:
        """With too many answers for a learner, ask in bulk about the least sure of all the rows."""
        job, answers = self._own, self._own.answers
        count = min(max(256, len(answers) // 4), job.points.n - self._allowed - len(answers))
        voter = forest_voter(job, *answers.labelled(), self._rng(5))
        guess = Guess(voter, max(0, count), int(self._rng(4).integers(2**62)), doubted_only=False)
        self._codes, (rows, codes) = None, answers.since(0)
        self._codes, (doubted,) = job.points.scan(guess, job.points.put(None, rows, codes.clip(0)))
        self._sifted = doubted.rows[np.argsort(-doubted.scores)]
        self._stage, self._then = Listed(answers, self._sifted.tolist()), self._sifted_enough

    def _sifted_enough(self) -> None:
        job, rows = self._own, self._sifted[len(self._sifted) // 2 :]
        given = np.array([job.answers.code_of[row] for row in rows.tolist()], np.int32)
        # As in the learner, a few times the latest errors are still to come.
        left = 4 * np.count_nonzero(given != job.points.get(self._codes, rows))
        if left <= 0.7 * self._allowed or job.points.n - len(job.answers) <= self._allowed:
            self._audit(clean=False)
        else:
            self._sift()

    def _prove(self, learner: Learner) -> None:
        job, k = self._own, len(self._own.answers.classes)
        if self.family is None:
            return self._audit(clean=True)
        purse = 48 + 4 * k + (2 * k * job.points.m if self.family else 0)
        ladder = Ladder(job, self.family, learner.pool, learner.committee.X, self._codes, purse)
        self._stage, self._then = ladder, self._proved_or_not

    def _proved_or_not(self) -> None:
        ladder = self._stage
        assert isinstance(ladder, Ladder)
        if ladder.proof:
            self._proof, self._codes, self._proved = ladder.proof, ladder.proof.codes, ladder.assume
        self._audit(clean=True)

    def _audit(self, clean: bool) -> None:
        """Stake part of the risk that is left: on no error, or spread over a few."""
        job = self._own
        if clean:
            shares = [0.8 if not self._audits else 0.6]
        else:  # The more the answers so far have cost, the longer an audit is worth going on with.
            scale = min(16, 1 + len(job.answers) * self._allowed / job.points.n / 6)
            weights = np.exp(-np.arange(math.ceil(5 * scale)) / scale)
            shares = (0.7 * weights / weights.sum()).tolist()
        risks = [share * self._risk for share in shares]
        self._risk -= sum(risks)
        audit = Audit(job.answers, job.points, self._codes, self._allowed, risks, self._rng(6))
        self._audits.append(audit)
        self._stage, self._then = audit, self._conclude

    def _conclude(self) -> None:
        audit = self._audits[-1]
        if audit.passed:
            self._then = None
        else:
            self._proof, self._sweeps = None, 0
            asked = len(self._own.answers)
            self._quota = asked + asked * min(len(self._audits), 4) // 10
            self._learn()


_PRIME = 2**127 - 1
