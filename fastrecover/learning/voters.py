"""Models that name a code for any row, and say how sure they are."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fastrecover import parallel
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.learning.forest import Trees, grow, vote
from fastrecover_kernels.learning.landmarks import LARGEST, kernel_sums
from fastrecover_kernels.simd import padded

_CELLS = 2**22  # Values in one temporary table.


class Vote(NamedTuple):
    codes: Ints
    sure: Floats
    """The lead of each row's code over the next: 0 for a tie, and about 1 for no doubt."""

    @classmethod
    def blank(cls, size: int) -> Self:
        return cls(np.zeros(size, np.int32), np.zeros(size, np.float32))

    @classmethod
    def of_scores(cls, scores: Floats) -> Self:
        """From one row of scores for each code."""
        vote = cls.blank(scores.shape[1])
        best, second = scores[0].copy(), np.full_like(scores[0], -np.inf)
        for code in range(1, len(scores)):
            np.maximum(second, np.minimum(best, scores[code]), out=second)
            vote.codes[scores[code] > best] = code
            np.maximum(best, scores[code], out=best)
        np.minimum(best - second, 1, out=vote.sure)
        return vote

    @classmethod
    def of_votes(cls, votes: Sequence[Self], weights: Sequence[float]) -> Self:
        """The code with the most weight behind it. Its lead is over all the others together."""
        whole = sum(weights)
        stakes = [vote.sure * (weight / whole) for vote, weight in zip(votes, weights, strict=True)]
        winner = cls(votes[0].codes.copy(), np.zeros_like(stakes[0]))
        for candidate in votes:
            backing = sum(
                s * (v.codes == candidate.codes) for v, s in zip(votes, stakes, strict=True)
            )
            np.copyto(winner.codes, candidate.codes, where=backing > winner.sure)
            np.maximum(winner.sure, backing, out=winner.sure)
        return cls(winner.codes, (2 * winner.sure - sum(stakes)).round(5))


Voter: TypeAlias = Callable[[Floats], Vote]


def in_pieces(voter: Voter, X: Floats, width: int) -> Vote:
    result, size = Vote.blank(len(X)), max(1, _CELLS // width)
    for start in range(0, len(X), size):
        piece = slice(start, start + size)
        result.codes[piece], result.sure[piece] = voter(X[piece])
    return result


class Forest:
    """Extra trees. A row on which the first `jury` agree is not shown to the rest."""

    def __init__(
        self, X: Floats, codes: Ints, size: int, jury: int, rng: np.random.Generator
    ) -> None:
        (n, m), self._k, self._jury = X.shape, int(codes.max()) + 1, jury
        kinds: list[Any] = [np.uint32, np.float64, np.uint32, np.uint32]
        trees = Trees(*(np.zeros((size, 2 * n), kind) for kind in kinds))
        tries, seed = 2 + 2 * math.isqrt(m - 1), int(rng.integers(2**62))
        columns = np.ascontiguousarray(X.T, np.float64)
        parallel.run(grow, size, 50.0 * n * tries, columns, codes, self._k, tries, seed, trees)
        used = int(trees.left.max()) + 2
        self._trees = Trees._make(np.ascontiguousarray(table[:, :used]) for table in trees)

    def __call__(self, X: Floats) -> Vote:
        X, result = X.view(), Vote.blank(len(X))
        X.flags.writeable = False
        parallel.run(vote, len(X), 300.0, X, self._trees, self._k, self._jury, *result)
        return result


@dataclass(frozen=True)
class Scale:
    """Puts the median at 0 and a typical row at distance 1/√2 from it, whatever the units."""

    centre: Floats
    factor: float

    @classmethod
    def of(cls, X: Floats) -> Self:
        sample = X[:: 1 + len(X) // 512].astype(np.float64)
        centre = np.quantile(sample, 0.5, axis=0, method="lower")
        radii = np.hypot.reduce(sample / 2 - centre / 2, axis=1, initial=0)
        typical = float(np.median(radii[radii > 0])) if radii.any() else 1.0
        return cls(centre, 8**-0.5 / min(max(typical, 1e-300), 1e300))

    def __call__(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((X - self.centre) * self.factor).clip(-LARGEST, LARGEST).astype(np.float32)


def pad(table: Floats, mode: Any) -> Floats:
    """The table in float32, with rows lengthened to whole vectors."""
    extra = padded(table.shape[1], np.float32) - table.shape[1]
    return np.ascontiguousarray(np.pad(table, [(0, 0), (0, extra)], mode), np.float32)


@dataclass(frozen=True)
class KernelSum:
    """The code whose weighted sum of 1 / (1 + distance²) to some marks is highest."""

    scale: Scale
    marks: Floats
    weights: Floats

    def __call__(self, X: Floats) -> Vote:
        return in_pieces(self._vote, X, len(self.marks) + len(self.weights))

    def _vote(self, X: Floats) -> Vote:
        scores = np.empty((len(self.weights), len(X)), np.float32)
        cost = (self.marks.size + self.weights.size) / 8
        parallel.run(kernel_sums, len(X), cost, self.scale(X), self.marks, self.weights, scores)
        return Vote.of_scores(scores)


@dataclass(frozen=True)
class Panel:
    """A weighted vote. If the first voter is `trusted`, the rest see only the rows it doubts."""

    voters: Sequence[Voter]
    weights: Sequence[float]
    trusted: bool

    def __call__(self, X: Floats) -> Vote:
        result = self.voters[0](X)
        doubted = np.flatnonzero(result.sure < 1) if self.trusted else slice(None)
        rows, first = X[doubted], Vote(result.codes[doubted], result.sure[doubted])
        votes = [first, *(voter(rows) for voter in self.voters[1:])]
        result.codes[doubted], result.sure[doubted] = Vote.of_votes(votes, self.weights)
        return result


class Borrowed:
    """A fitted copy of the user's classifier.

    If it gives no probabilities, it is as sure as `own` where the two agree, and unsure elsewhere.
    """

    def __init__(
        self, classifier: Any, X: Floats, codes: Ints, own: Voter, rng: np.random.Generator
    ) -> None:
        clone = getattr(classifier, "__sklearn_clone__", None)
        self._model = model = clone() if clone else copy.deepcopy(classifier)
        if clone and model is not classifier:
            unset = [name for name, value in model.get_params().items() if value is None]
            seeds = [name for name in unset if name.split("__")[-1] == "random_state"]
            model.set_params(**dict.fromkeys(seeds, int(rng.integers(2**31))))
        model.fit(X.copy(), codes.copy())
        self._own, self._k = own, int(codes.max()) + 1

    def __call__(self, X: Floats) -> Vote:
        return in_pieces(self._vote, X, X.shape[1] + self._k)

    def _vote(self, X: Floats) -> Vote:
        codes = np.asarray(self._model.predict(X.copy()))
        if codes.shape != (len(X),) or not np.isin(codes, np.arange(self._k)).all():
            raise TypeError("classifier.predict must give each row one of the values it was fit to")
        if hasattr(self._model, "predict_proba"):
            scores = np.nan_to_num(np.asarray(self._model.predict_proba(X.copy()), np.float32))
            return Vote(codes.astype(np.int32), Vote.of_scores(scores.T).sure)
        own = self._own(X)
        return Vote(codes.astype(np.int32), own.sure * (own.codes == codes))
