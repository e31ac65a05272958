"""Guessing every row in one pass over the data, which also finds the rows worth a closer look."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.assumptions.metric.margin import MetricMargin
from fastrecover.learning.committee import TREES, Committee
from fastrecover.learning.voters import Borrowed, Forest, Voter
from fastrecover.points import UNLABELLED, ArrayPoints, Codes, Points, TopK
from fastrecover.strategies.strategy import RunContext
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.rows import hashed_uniform

_WHOLE, _SAMPLE = 12_000, 4096  # A pool has all the rows up to the first, else about the second.
_POOL_VALUES, _FOREST_VALUES, _FOREST_ROWS = 2**22, 2**24, 2**15
_MARKS = 64


def features(context: RunContext, assume: Assumption | None) -> Points:
    """What to guess from: the points, or for a matrix of distances, those to a few random rows."""
    if not (isinstance(assume, MetricMargin) and assume.metrics.precomputed):
        return context.points
    points, metric = context.points, assume.metrics.distinct[0]
    marks = np.random.default_rng(context.seed).choice(
        points.n, min(points.n, _MARKS), replace=False
    )
    return ArrayPoints(metric.between(points.take(marks), points.take(np.arange(points.n))).T)


def pool_limit(context: RunContext) -> int:
    """The most rows of one kind (random, answered or shortlisted) that a committee is given."""
    return max(128, min(_WHOLE, _POOL_VALUES // context.points.m))


def room_for_answers(context: RunContext, k: int) -> int:
    """The most answers that a committee is given beside a sample of the rows."""
    return min(pool_limit(context), _SAMPLE + 3 * k)


def choose_pool(
    context: RunContext, rows: Ints, codes: Ints, extra: Ints, rng: np.random.Generator
) -> Ints:
    """Ascending rows for a committee: a sample, the `extra` ones, and answers of every class."""
    n, limit = context.points.n, pool_limit(context)
    if n <= limit:
        return np.arange(n)
    firsts = rows[np.unique(codes, return_index=True)[1]]
    latest = rows[-room_for_answers(context, len(firsts)) :]
    sample = rng.choice(n, min(limit, max(_SAMPLE, 16 * len(rows))), replace=False)
    return np.unique(np.concatenate([firsts, latest, extra[:limit], sample]))


def borrow(
    context: RunContext, X: Floats, codes: Ints, own: Voter, rng: np.random.Generator, final: bool
) -> Voter:
    """The user's classifier, fit to these answers, or `own` if there is none or it cannot cope.

    Many classifiers refuse a handful of rows, or a class with one. That is worth a warning only
    when the guess is `final`.
    """
    if (
        context.classifier is None
        or not codes.any()
        or not (final or len(codes) > 2 * codes.max() + 2)
    ):
        return own
    try:
        voter = Borrowed(context.classifier, X, codes, own, rng)
        voter(X[:1])
    except ValueError as error:
        if final:
            message = f"classifier failed on {len(X)} answers, so the default guessed: {error}"
            warnings.warn(message, stacklevel=2)
        return own
    return voter


def forest_voter(context: RunContext, rows: Ints, codes: Ints, rng: np.random.Generator) -> Voter:
    """For more answers than a committee can take: a forest on a sample that has every class."""
    size = min(len(rows), _FOREST_ROWS, max(128, _FOREST_VALUES // context.points.m))
    firsts = np.unique(codes, return_index=True)[1]
    chosen = np.union1d(firsts, rng.choice(len(rows), size, replace=False))
    X, codes = context.points.take(rows[chosen]), codes[chosen]
    return borrow(context, X, codes, Forest(X, codes, TREES, 16, rng), rng, final=True)


@dataclass(frozen=True)
class Guess:
    """Fills in open codes. Of those rows, it shortlists the `keep` least sure."""

    voter: Voter
    keep: int = 0
    salt: int = 0
    doubted_only: bool = True

    def __call__(self, block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
        vote, left = self.voter(block), codes == UNLABELLED
        np.copyto(codes, vote.codes, where=left)
        at = np.flatnonzero(left & (vote.sure < 1) if self.doubted_only else left)
        # Ties are broken by lot, or else the first rows of X would fill the list.
        doubt = 1e-4 * hashed_uniform(start + at, self.salt) - vote.sure[at]
        return [TopK.of(start + at, doubt, self.keep)]


def guess_open(
    context: RunContext,
    answered_rows: Ints,
    answered_codes: Ints,
    codes: Codes,
    assume: Assumption | None = None,
) -> Codes:
    """`codes` with a guess in every open row, perhaps in place."""
    context = replace(context, points=features(context, assume))
    points, rng = context.points, np.random.default_rng([context.seed, len(answered_rows)])
    if len(answered_rows) > room_for_answers(context, 0):
        return points.scan(Guess(forest_voter(context, answered_rows, answered_codes, rng)), codes)[
            0
        ]
    rows = choose_pool(context, answered_rows, answered_codes, answered_rows[:0], rng)
    committee, known = Committee(points.take(rows), rng), np.searchsorted(rows, answered_rows)
    committee.replay(known, answered_codes)
    before = points.get(codes, rows)
    guessed = np.where(before == UNLABELLED, committee.vote().codes, before)
    voter = borrow(context, committee.X[known], answered_codes, committee.voter(guessed), rng, True)
    if not isinstance(voter, Borrowed):
        codes = points.put(codes, rows, guessed)
    return points.scan(Guess(voter), codes)[0]
