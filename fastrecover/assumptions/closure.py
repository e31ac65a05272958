"""All that recovery knows about an assumption: the closure that it allows.

Any subset of a closure is safe. Leaving a row out can cost a question, never a label.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fastrecover.assumptions.pool import Pool
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import UNLABELLED, Points, as_points
from fastrecover_kernels.jit import Floats, Ints

Cover: TypeAlias = Callable[[Floats, int, Ints], None]
"""`cover(block, start, codes)` fills in the unlabelled codes that it can prove, in a block that
begins at row `start`. It is a frozen, small description of the clusters: it pickles, runs on
several threads at once, and does not depend on where blocks are cut."""


class Suggestion(NamedTuple):
    positions: Ints
    fringe: bool = False
    """Even the best of them lies close to a known cluster, so more rows may well prove it."""


@dataclass(frozen=True)
class Step:
    """One use of a closure's rule: `row` is in the cluster because the rows `because` are."""

    row: int
    because: tuple[int, ...]
    text: str
    numbers: Mapping[str, Any] = field(default_factory=dict)


class Closure(ABC):
    """The clusters of one run, as they grow on a pool. It pickles."""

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

        It is empty only when no other askable position is left.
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


def nearest_first(point: Floats, X: Floats, codes: Ints, most: int = 4096) -> list[int]:
    """The codes by their nearest row to `point`, judged on about `most` of the labelled rows."""
    labelled = np.flatnonzero(codes != UNLABELLED)
    if len(labelled) > most:
        firsts = np.unique(codes[labelled], return_index=True)[1]
        labelled = np.concatenate([labelled[firsts], labelled[:: len(labelled) // most]])
    offsets = X[labelled].astype(np.float64) - point
    offsets /= np.abs(offsets).max(initial=0) or 1.0
    order = np.einsum("ij,ij->i", offsets, offsets).argsort()
    return list(dict.fromkeys(codes[labelled[order]].tolist()))


class Assumption(ABC):
    """A frozen statement about the clusters. `gamma` is its margin, if it has one and knows it."""

    gamma: float | None = None

    @property
    def stated(self) -> bool:
        """False when a margin is assumed but its size is left out."""
        return True

    def bind(self, X: Any) -> tuple[Self, Points]:
        """Check this assumption against the data, before the first question.

        Returns it ready for that data, with the points that its closure reads.
        """
        return self, as_points(X)

    def metric_of(self, label: Hashable) -> Metric | None:
        """The distance in which this cluster is assumed to stand apart, if there is a set one."""
        return None

    @abstractmethod
    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        """A new closure. `classes` maps codes to labels, and grows as answers arrive."""


class MarginAssumption(Assumption):
    """A family of assumptions, one for each gamma."""

    @property
    def stated(self) -> bool:
        return self.gamma is not None

    @abstractmethod
    def at(self, gamma: float | None) -> Self:
        """The same kind of margin at another size, still bound to the same data."""

    @abstractmethod
    def measure(self, X: Floats, codes: Ints, classes: Sequence[Hashable]) -> float:
        """The margin of some labelled rows, which the margin of all the rows cannot exceed."""
