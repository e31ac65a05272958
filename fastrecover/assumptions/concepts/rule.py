"""A user's own closure rule, as an assumption.

Each cluster is grown to the least fixed point of the rule. The rule's word is taken as proof.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from fastrecover.assumptions.closure import Assumption, Closure, Cover, Step
from fastrecover.assumptions.pool import Pool
from fastrecover.parallel import slices
from fastrecover.points import UNLABELLED, Points, as_points
from fastrecover_kernels.jit import Bools, Floats, Ints

Rule: TypeAlias = Callable[[Floats, Floats], Any]

_PAIRS = 2**23  # Of a member and a candidate in one call, so that a rule may compare all pairs.
_CANDIDATES = 512  # The least in one call, so that a rule may build a structure on its members.
_DENSE_POOL = 30_000  # Past this many rows, a denser pool slows a rule more than it helps.


def as_assumption(value: Any, name: str = "assume") -> Assumption:
    """Pass an assumption through, or make one of a function ``rule(members, candidates)``.

    Both arguments of a rule are read-only arrays of rows, and the members are known to share a
    cluster. It returns one bool a candidate: whether that row must be in their cluster too. Each
    verdict may depend on the members and on that candidate alone, and more members must never turn
    it to False. Rows that join become members, until no more join.
    """
    if isinstance(value, Assumption):
        return value
    if isinstance(value, type) and issubclass(value, Assumption):
        raise TypeError(f"{name} must be an instance: write {value.__name__}(...), with brackets")
    if isinstance(value, type) or not callable(value):
        raise TypeError(
            f"{name} must be HullMargin(gamma), MetricMargin(gamma), Separable(k), Boxes(), "
            f"FiniteClass(concepts) or a function rule(members, candidates), not {value!r:.80}"
        )
    return CustomRule(value)


@dataclass(frozen=True)
class CustomRule(Assumption):
    """Every cluster is closed under `rule`."""

    rule: Rule

    def __repr__(self) -> str:
        return f"the rule {getattr(self.rule, '__name__', type(self.rule).__name__)}"

    def bind(self, X: Any) -> tuple[Self, Points]:
        points = as_points(X)
        if points.n:  # A rule that cannot run should fail before it has cost a question.
            rows = points.take(np.arange(min(points.n, 3)))
            self.joins(rows[:1], rows)
        return self, points

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        return _RuleClosure(pool, rng, self)

    def joins(self, members: Floats, candidates: Floats) -> Bools:
        """The rule's verdicts, asked for in pieces."""
        members.flags.writeable = candidates.flags.writeable = False
        verdicts = np.empty(len(candidates), np.bool_)
        size = max(_CANDIDATES, _PAIRS // len(members))
        for part in slices(len(candidates), size) if len(candidates) else ():
            piece = candidates[part]
            found = np.asarray(self.rule(members, piece))
            if found.dtype != np.bool_ or found.shape != (len(piece),):
                raise ValueError(
                    f"{self!r} must return one bool for each of {len(piece)} candidates, "
                    f"but returned {found.dtype} of shape {found.shape}"
                )
            verdicts[part] = found
        return verdicts


def _cover(
    assume: CustomRule, clusters: dict[int, Floats], block: Floats, start: int, codes: Ints
) -> None:
    for code, members in clusters.items():
        rows = np.flatnonzero(codes == UNLABELLED)
        codes[rows[assume.joins(members, block[rows])]] = code


class _RuleClosure(Closure):
    def __init__(self, pool: Pool, rng: np.random.Generator, assume: CustomRule) -> None:
        super().__init__(pool, rng)
        self.assume = assume
        self._tried: dict[int, int] = {}  # How many positions each cluster has tried as it stands.

    def add(self, position: int, code: int) -> None:
        self._tried[code] = 0

    def flood(self) -> None:
        pool = self.pool
        for code, start in self._tried.items():
            while len(targets := pool.targets(code, start)):
                joined = targets[self.assume.joins(pool.X[pool.codes == code], pool.X[targets])]
                if not len(joined):
                    break
                pool.prove(joined, code)
                start = 0
            self._tried[code] = len(pool)

    def cover(self, rows: int, hold_back: bool) -> Cover:
        clusters = {code: self.pool.X[self.pool.codes == code] for code in self._tried}
        return partial(_cover, self.assume, clusters)

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        if not self.assume.joins(self.pool.X[earlier], point[None])[0]:
            return None
        because = tuple(self.pool.rows[earlier].tolist())
        return Step(
            row, because, f"Row {row} joins {len(because)} rows of its cluster by {self.assume!r}."
        )

    def seeded(self, code: int) -> bool:
        return len(self.pool) < _DENSE_POOL
