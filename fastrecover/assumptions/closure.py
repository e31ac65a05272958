"""The interface between an assumption about the clusters and the strategies that use it.

An `Assumption` is a frozen statement. Its `Closure` holds one run's answers, labels the rows of a
`Pool` that follow from them, and suggests what to ask next. A `Cover` is that closure frozen, to be
applied to all of X.

Any subset of a closure is safe. Leaving a row out can cost a question, never a label.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from fastrecover.assumptions.pool import Pool
from fastrecover.errors import CostWarning
from fastrecover.geometry.frame import Frame
from fastrecover.metrics.pseudometrics import EUCLIDEAN, Metric
from fastrecover.points import UNLABELLED, Points, as_points
from fastrecover_kernels.jit import Floats, Ints

_NEW_POINTS = 2**16  # How many points a predictor's covers prepare for.
_ROWS_A_COLUMN = 50  # A cluster or a border costs 1 to 20 questions a column, so a few take most.
_NEAREST_ROWS = 4096  # Enough labelled rows to rank clusters by, in well under a millisecond.

Cover: TypeAlias = Callable[[Floats, int, Ints], None]
"""`cover(block, start, codes)` fills in the unlabelled codes that it can prove, in a block that
begins at row `start`. It is a frozen, small description of the clusters: it pickles, runs on
several threads at once, and does not depend on where blocks are cut."""


class Suggestion(NamedTuple):
    positions: Ints
    fringe: bool = False
    """More rows in the pool may well make these questions needless, as when even the best of them
    lies close to a known cluster."""
    costly: bool = False
    """The run is bound to be dear, for the reason in `Closure.remark`."""


@dataclass(frozen=True)
class Step:
    """One use of a closure's rule: `row` is in the cluster because the rows `because` are."""

    row: int
    because: tuple[int, ...]
    text: str
    numbers: Mapping[str, Any] = field(default_factory=dict)


class Closure(ABC):
    """The clusters of one run, as they grow on a pool. It pickles.

    Attributes
    ----------
    lazy
        Whether `flood` puts proofs off until `suggest` runs short of questions. A result then
        applies `cover` to the pool's open rows too, with 0 for `start`.
    """

    lazy: ClassVar[bool] = False

    def __init__(self, pool: Pool, rng: np.random.Generator) -> None:
        self.pool, self.rng = pool, rng

    @abstractmethod
    def add(self, position: int, code: int) -> None:
        """Note an answer that the pool already holds. The row may have been proved before."""

    @abstractmethod
    def flood(self) -> None:
        """`pool.prove` what follows from the answers added and rows appended since last time."""

    @abstractmethod
    def cover(self, rows: int, hold_back: bool) -> Cover:
        """Freeze the clusters, for a sweep over about this many rows.

        With `hold_back` it may leave open the provable rows at a cluster's rim. They then come
        into the pool, where they extend the cluster's reach.
        """

    @abstractmethod
    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        """Why `row`, at `point`, follows from these pool positions; None if it does not."""

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        """Up to `count` askable positions, best first, to go with those `pending`.

        It is empty only when no other askable position is left, or to wait for those pending.
        """
        askable = self.pool.askable()
        askable[pending] = False
        positions = np.flatnonzero(askable)
        return Suggestion(self.rng.choice(positions, min(count, len(positions)), replace=False))

    def seeded(self, code: int) -> bool:
        """Whether this cluster has the answers that would flood it, were the pool dense enough."""
        return True

    def likeliest(self, point: Floats) -> Sequence[int]:
        """Known clusters, from the likeliest to hold `point` down."""
        return nearest_first(point, self.pool.X, self.pool.codes)

    def priority(self) -> Callable[[Floats], Floats] | None:
        """A frozen score for points: of the rows that a sweep leaves open, the highest come into
        the pool first. With None, a uniform sample comes in."""
        return None

    def unresolved(self) -> int:
        """Roughly how many of the pool's rows have no label yet, for progress bars."""
        return self.pool.unlabelled

    def remark(self) -> str | None:
        """Why the run asks more than it might, if it does. The result says so, and so does a
        `CostWarning` once the run ends or a suggestion is `costly`."""
        return None


def nearest_first(point: Floats, X: Floats, codes: Ints, most: int = _NEAREST_ROWS) -> list[int]:
    """The codes by their nearest row to `point`, judged on about `most` of the labelled rows."""
    labelled = np.flatnonzero(codes != UNLABELLED)
    if len(labelled) > most:
        firsts = np.unique(codes[labelled], return_index=True)[1]
        labelled = np.concatenate([labelled[firsts], labelled[:: len(labelled) // most]])
    order = EUCLIDEAN.from_rows(X, labelled, point[None])[:, 0].argsort()
    return list(dict.fromkeys(codes[labelled[order]].tolist()))


def warn_if_wide(points: Points, rank: int, remark: str) -> None:
    """Give a `CostWarning` if the points span at least `rank` dimensions, in few rows for that."""
    if points.m >= rank and 0 < points.n < _ROWS_A_COLUMN * points.m:
        sample = points.take(np.arange(min(points.n, 2 * rank)))
        if Frame(sample).rank >= min(rank, points.n - 1):
            warnings.warn(remark, CostWarning, stacklevel=3)


class Assumption(ABC):
    """A frozen statement about the clusters. Strategies know it through this interface alone.

    Attributes
    ----------
    gamma
        Its margin, if it has one and knows it.
    caveat
        Set when the closure also relies on something that the user did not state. Its rows are
        then guessed and audited, not proved, and the result adds this sentence.
    strict
        Whether answers that refute it end a run that has no checks. If not, the run goes on as if
        nothing were assumed.
    """

    gamma: float | None = None
    strict: ClassVar[bool] = True

    @property
    def caveat(self) -> str | None:
        return None

    @property
    def stated(self) -> bool:
        """Whether it has a closure to run: a margin whose size is left out has none."""
        return True

    @property
    def family(self) -> "MarginAssumption | None":
        """For a margin, the same kind with its size left out."""
        return None

    @property
    def names_labels(self) -> bool:
        """Whether it tells clusters apart by label, as a same-cluster oracle cannot."""
        return False

    def bind(self, X: Any) -> tuple[Self, Points]:
        """Check this assumption against the data, before the first question.

        Returns it ready for that data, with the points that its closure reads.
        """
        return self, as_points(X)

    def features(self, points: Points, rng: np.random.Generator) -> Points:
        """Coordinates that a model can learn from, for the points that `bind` returned."""
        return points

    def check_new_points(self, points: Points) -> None:
        """Raise `ValueError` if it can say nothing of these points, which were not in X."""
        return

    def metric_of(self, label: Hashable) -> Metric | None:
        """The distance in which this cluster is assumed to stand apart, if there is a set one."""
        return None

    @abstractmethod
    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        """A new closure. `classes` maps codes to labels, and grows as answers arrive."""

    def predictor(self, closure: Closure, classes: Sequence[Hashable]) -> Callable[[Floats], Ints]:
        """A function that gives the codes of a block of new points, and pickles.

        A code must be right if the assumption still holds once that point is added to X. By
        default, it is that of the one cluster whose closure holds the point.
        """
        # A joint cover stops at the first cluster that reaches a point, so each has its own.
        covers = [self._cover_alone(closure.pool, *cluster) for cluster in enumerate(classes)]
        return partial(_only_cover, covers)

    def _cover_alone(self, whole: Pool, code: int, label: Hashable) -> Cover:
        members = np.flatnonzero(whole.codes == code)
        pool = Pool(whole.X.shape[1], whole.X.dtype)
        closure = self.closure(pool, [label], np.random.default_rng(0))
        pool.extend(whole.rows[members], whole.X[members])
        # The answers flood most members again. The rest are proved, so they count as answers.
        for seeds in (whole.asked[members], True):
            for position in np.flatnonzero(seeds & (pool.codes == UNLABELLED)).tolist():
                pool.answer(position, 0)
                closure.add(position, 0)
            closure.flood()
        return closure.cover(_NEW_POINTS, False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _only_cover(covers: Sequence[Cover], block: Floats) -> Ints:
    codes, reached = np.full(len(block), UNLABELLED, np.int32), np.zeros(len(block), np.int32)
    for code, cover in enumerate(covers):
        found = np.full(len(block), UNLABELLED, np.int32)
        cover(block, 0, found)
        codes[found != UNLABELLED] = code
        reached += found != UNLABELLED
    codes[reached > 1] = UNLABELLED
    return codes


class MarginAssumption(Assumption):
    """A family of assumptions, one for each gamma."""

    strict = False

    @property
    def stated(self) -> bool:
        return self.gamma is not None

    @property
    def family(self) -> Self:
        return self.at(None)

    @abstractmethod
    def at(self, gamma: float | None) -> Self:
        """The same kind of margin at another size, still bound to the same data."""

    @abstractmethod
    def measure(self, X: Floats, codes: Ints, classes: Sequence[Hashable]) -> float:
        """The margin of some labelled rows, which the margin of all the rows cannot exceed."""
