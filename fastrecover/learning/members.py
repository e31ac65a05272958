"""What a member of the stacked ensemble is, and the three that take little code.

Kernel ridge regression draws smooth curved borders. Extra trees ignore units and idle columns. A
user's classifier replaces every default member.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fastrecover.learning.model import Rows, Scorer, squared_distances
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.learning.forest import Trees, grow, vote

LEAST_SHARE = 0.02  # Added to a share of votes before its logarithm, so that no member has a veto.

_BANDWIDTH, _RIDGE = 0.7, 0.007  # For rows at a typical distance of 1 from the centre.
_MOST_LANDMARKS, _KERNEL_CELLS = 1024, 2**26  # The pool's kernel values take at most 268 MB.
_JITTER = 1e-4  # Keeps the normal equations positive definite against float32 kernel values.
_TREES = 32  # Enough for the stack to tell a clear vote from a split one.


class Fit(NamedTuple):
    """A member's scorer for any rows, and a quicker or better one for positions in the pool."""

    scorer: Scorer
    on_pool: Callable[[Any], Floats] | None = None


class Member(ABC):
    weight: float
    """Its weight in the stack before any evidence: about what real data sets have given it."""

    most_classes: float = math.inf

    @abstractmethod
    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        """As `Model.fit`. There are at least two different codes."""


class KernelRidge(Member):
    """Ridge regression of each class's indicator, under a Gaussian kernel.

    The first answers are its landmarks (the Nyström method). They lie along the borders, where
    detail is needed. Their kernel values on the pool and the normal equations grow with each fit.
    """

    weight = 4.0
    most_classes = 256  # There must be several landmarks to a class.

    def __init__(self, pool: Rows) -> None:
        self._most = min(_MOST_LANDMARKS, _KERNEL_CELLS // len(pool.Z))
        self._pool, self._blocks = pool, [np.empty((len(pool.Z), 0), np.float32)]
        self._gram: Any = 0.0
        self._moments = np.zeros((self._most, 0))
        self._read = 0  # The answers that the normal equations hold.

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        landmarks = training.Z[: self._most]
        if pool is not self._pool:
            self._pool, self._blocks = pool, [np.empty((len(pool.Z), 0), np.float32)]
        have = sum(block.shape[1] for block in self._blocks)
        self._blocks.append(_gaussian(pool.Z, landmarks[have:]))
        matrix: Floats
        targets: Floats
        if len(codes) <= self._most:
            exact = landmarks.astype(np.float64)
            matrix, targets = (
                _gaussian(exact, exact) + _RIDGE * np.eye(len(codes)),
                np.eye(k)[codes],
            )
        else:
            matrix, targets = self._normal_equations(landmarks, training.Z, codes, k)
        weights = cho_solve(cho_factor(matrix, check_finite=False), targets).astype(np.float32)
        return Fit(partial(_kernel_sums, landmarks, weights), partial(self._on_pool, weights))

    def _normal_equations(
        self, landmarks: Floats, Z: Floats, codes: Ints, k: int
    ) -> tuple[Floats, Floats]:
        if not self._read:
            exact = landmarks.astype(np.float64)
            self._gram = _RIDGE * _gaussian(exact, exact) + _JITTER * np.eye(len(exact))
        values = _gaussian(Z[self._read :], landmarks).astype(np.float64)
        self._gram += values.T @ values
        self._moments = np.pad(self._moments, [(0, 0), (0, k - self._moments.shape[1])])
        self._moments += values.T @ np.eye(k)[codes[self._read :]]
        self._read = len(codes)
        return self._gram, self._moments

    def _on_pool(self, weights: Floats, part: Any) -> Floats:
        ends = np.cumsum([block.shape[1] for block in self._blocks])
        terms = zip(self._blocks, np.split(weights, ends[:-1]), strict=True)
        return np.sum([block[part] @ some for block, some in terms if len(some)], axis=0)


def _gaussian(A: Floats, B: Floats) -> Floats:
    squares = squared_distances(A, B)
    # Past this the value is nil, and would be a subnormal number, on which products are slow.
    np.minimum(squares, 30 * _BANDWIDTH, out=squares)
    squares *= -1 / _BANDWIDTH
    return np.exp(squares, out=squares)


def _kernel_sums(landmarks: Floats, weights: Floats, rows: Rows) -> Floats:
    return _gaussian(rows.Z, landmarks) @ weights


class ExtraTrees(Member):
    """Extremely randomised trees. They cut along columns, which helps only where those are few."""

    weight = 0.5
    most_columns = 32

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        return Fit(partial(_log_votes, Forest(training.Z, codes, k, _TREES, self._rng)))


class Forest:
    """Trees grown until their leaves are pure. Calling it counts each row's votes for each code."""

    def __init__(self, Z: Floats, codes: Ints, k: int, size: int, rng: np.random.Generator) -> None:
        self.k, self.size, (n, m) = k, size, Z.shape
        kinds: list[Any] = [np.uint32, np.float32, np.uint32, np.uint32]
        trees = Trees(*(np.zeros((size, 2 * n), kind) for kind in kinds))
        tries = 2 + 2 * math.isqrt(m - 1)  # Twice the usual, as idle columns are common.
        columns, seed = np.array(Z.T, order="C"), int(rng.integers(2**62))
        grow(columns, codes.astype(np.int32), k, tries, seed, trees)
        used = int(trees.left.max()) + 2
        self._trees = Trees._make(np.array(table[:, :used], order="C") for table in trees)

    def __call__(self, Z: Floats) -> Floats:
        votes = np.zeros((len(Z), self.k), np.float32)
        vote(frozen(Z), Trees._make(map(frozen, self._trees)), votes)
        return votes


def _log_votes(forest: Forest, rows: Rows) -> Floats:
    return np.log(forest(rows.Z) / forest.size + LEAST_SHARE)


class UserClassifier(Member):
    """Copies of any object with `fit` and `predict`, fitted on X itself and on integer codes.

    One that clones as itself, as a `FrozenEstimator` does, is already fitted, to labels. `classes`
    has the label of each code.
    """

    weight = 1.0

    def __init__(
        self, classifier: Any, classes: Sequence[Hashable], rng: np.random.Generator
    ) -> None:
        self._classifier, self._classes, self._rng = classifier, classes, rng

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        clone = getattr(self._classifier, "__sklearn_clone__", None)
        model = clone() if clone else copy.deepcopy(self._classifier)
        if clone and model is self._classifier:
            code_of = {label: code for code, label in enumerate(self._classes[:k])}
            outputs = {label: code_of.get(label, k) for label in model.classes_.tolist()}
            return Fit(partial(_user_scores, model, outputs, k))
        if clone:
            unset = [name for name, value in model.get_params().items() if value is None]
            seeds = [name for name in unset if name.split("__")[-1] == "random_state"]
            model.set_params(**dict.fromkeys(seeds, int(self._rng.integers(2**31))))
        model.fit(training.X.copy(), codes.copy())
        return Fit(partial(_user_scores, model, {c: c for c in np.unique(codes).tolist()}, k))


def _user_scores(model: Any, outputs: dict[Any, int], k: int, rows: Rows) -> Floats:
    """`outputs` gives the code of each of the model's classes, in order: k for one not met."""
    shares = np.zeros((len(rows.X), k + 1), np.float32)
    if not len(shares):
        return shares[:, :k]
    if hasattr(model, "predict_proba"):
        shares[:, [*outputs.values()]] = np.nan_to_num(model.predict_proba(rows.X.copy()))
        return np.log(shares[:, :k].clip(0, 1) + np.finfo(np.float32).eps)
    values = np.asarray(model.predict(rows.X.copy()))
    if values.shape != (len(shares),) or not set(values.tolist()) <= outputs.keys():
        raise TypeError("classifier.predict must give each row one of the values it was fit to")
    shares[np.arange(len(shares)), [*map(outputs.__getitem__, values.tolist())]] = 1
    return np.log(shares[:, :k] + LEAST_SHARE)
