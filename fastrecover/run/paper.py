"""The paper's three recovery algorithms, as written. `recover` needs far fewer questions.

Each is `SampleAndRemove` with an assumption, a way to infer from a sample, and a sample size.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastrecover import theory
from fastrecover.assumptions.closure import Assumption, Closure
from fastrecover.assumptions.concepts.boxes import Boxes
from fastrecover.assumptions.concepts.finite_class import FiniteClass
from fastrecover.assumptions.concepts.rule import as_assumption
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull
from fastrecover.assumptions.hull.margin import HullMargin
from fastrecover.assumptions.metric.exact import ExactMetricClosure
from fastrecover.assumptions.metric.margin import MetricMargin
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.hull_trick import hull_trick
from fastrecover.points.groups import groups
from fastrecover.results.result import Result
from fastrecover.run.pairs import SameClusterOracle
from fastrecover.run.recover import Oracle, recover
from fastrecover.strategies.sample_and_remove import (
    Inference,
    SampleAndRemove,
    Sizer,
    flooded,
    smallest_hypotheses,
)
from fastrecover.validation import as_count, as_number

_BATCH = 4096  # A round's questions do not depend on each other, so they may all go at once.


def cheatrec(
    X: Any, oracle: Oracle, gamma: float, *, sample_size: int | str | None = None, **options: Any
) -> Result:
    """Algorithm 2: recover clusters with a convex hull margin, by `hull_trick` on random samples.

    Parameters
    ----------
    X, oracle
        As for `recover`. Each round copies the rows that remain into memory.
    gamma : float
        A lower bound on the convex hull margin.
    sample_size : int or "theory", optional
        The rows to ask about in each round. The labels are exact at any size. By default it starts
        at 16, and doubles after a round that removes under 40% of the rows. "theory" is the
        formula in `fastrecover.theory`, with the clusters seen so far for k.
    **options
        As for `recover`, except that `batch_size` is 4,096 for an oracle that names labels.

    Returns
    -------
    Result
        Its `rounds` has the rows `remaining`, `sampled` and `proved` in each round.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_clusters(5000, 2, 3, gamma=1, seed=0)
    >>> result = fr.cheatrec(X, lambda rows: y[rows], 1, seed=0)
    >>> bool((result.labels == y).all()), result.rounds[0].sampled
    (True, 16)
    """
    gamma = as_number(gamma, "gamma")

    def formula(m: int, k: int) -> float:
        # It falls to 0 as gamma grows, but fewer than m + 1 rows span no volume.
        return max(theory.cheatrec_sample_size(m, k, gamma), k * (m + 1))

    return _run(X, oracle, HullMargin(gamma), _expanded_hulls, formula, sample_size, options)


def mrec(
    X: Any,
    oracle: Oracle,
    gamma: float,
    metric: Any = "euclidean",
    *,
    sample_size: int | str | None = None,
    **options: Any,
) -> Result:
    """Algorithm 3: recover clusters with a one-versus-all margin, from random samples.

    Each round gives each cluster the smallest set with that margin around its sampled rows.
    `metric` is as for `MetricMargin`, so each cluster may have its own, and the rest is as for
    `cheatrec`. With `sample_size="theory"`, M(gamma) is taken to be `theory.packing_bound`.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_rings(3000, 3, gamma=0.1, seed=0)
    >>> result = fr.mrec(X, lambda rows: y[rows], 0.1, checks=0, seed=0)
    >>> bool((result.labels == y).all()), result.n_queries < 50
    (True, True)
    """
    assume = MetricMargin(as_number(gamma, "gamma"), metric)

    def formula(m: int, k: int) -> float:
        return theory.mrec_sample_size(theory.packing_bound(gamma, m), k)

    return _run(X, oracle, assume, _smallest_with_margin, formula, sample_size, options)


def concept_rec(
    X: Any, oracle: Oracle, concepts: Any, *, sample_size: int | str | None = None, **options: Any
) -> Result:
    """Theorem 4: recover clusters that a concept class realises, from random samples.

    Each round gives each cluster the intersection of the concepts that hold its sampled rows.
    `concepts` is `Boxes()`, a `FiniteClass` or its table, or a closure rule, and the rest is as for
    `cheatrec`. `sample_size="theory"` needs a coslicing dimension: 2m is used for boxes, that of a
    finite class is computed, and a rule has none.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X = np.random.default_rng(0).random((5000, 2))
    >>> result = fr.concept_rec(X, lambda rows: X[rows, 0] > 0.3, fr.Boxes(), seed=0)
    >>> bool((result.labels == (X[:, 0] > 0.3)).all())
    True
    """
    table = isinstance(concepts, list | tuple) or hasattr(concepts, "__array__")
    assume = FiniteClass(concepts) if table else as_assumption(concepts, "concepts")
    if not assume.stated:
        raise ValueError(f"concepts must be a known class, but {assume!r} has no gamma")
    assume = assume.one_sided() if isinstance(assume, FiniteClass) else assume
    dimension = None
    if isinstance(sample_size, str) and sample_size == "theory" and not isinstance(assume, Boxes):
        if not isinstance(assume, FiniteClass):
            raise ValueError('sample_size="theory" needs Boxes or a FiniteClass')
        dimension = theory.coslicing_dimension(np.unpackbits(assume.bits, axis=1, count=assume.n))

    def formula(m: int, k: int) -> float:
        return theory.concept_rec_sample_size(2 * m if dimension is None else dimension, k)

    return _run(X, oracle, assume, smallest_hypotheses, formula, sample_size, options)


def _run(
    X: Any,
    oracle: Oracle,
    assume: Assumption,
    infer: Inference,
    formula: Sizer,
    sample_size: int | str | None,
    options: dict[str, Any],
) -> Result:
    if isinstance(sample_size, str) and sample_size != "theory":
        raise ValueError(f'sample_size must be a number or "theory", not {sample_size!r}')
    size: Sizer | int | None = formula
    if not isinstance(sample_size, str):
        size = None if sample_size is None else as_count(sample_size, "sample_size", 1)
    # Pairs go one at a time, so that each comparison can use the clusters found before it.
    options.setdefault("batch_size", 1 if isinstance(oracle, SameClusterOracle) else _BATCH)
    rounds = partial(SampleAndRemove, infer=infer, size=size)
    return recover(X, oracle, assume, trusting=rounds, **options)


def _expanded_hulls(
    assume: Assumption, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator
) -> Closure:
    """Each cluster gets the rows in Q = HullTrick(its sampled rows)."""
    for code, sampled in groups(pool.codes):
        sample, rows = pool.X[sampled], pool.targets(code)
        # Q lies within the region, which knows how much room rounding needs at the boundary.
        region = ExpandedHull(sample, assume.gamma or 0)
        rows = rows[region.proves(pool.X, rows)]
        if len(rows):
            inside = hull_trick(sample, region.gamma, rng).contains(pool.X[rows])
            pool.prove(rows[inside], code)
    return assume.closure(pool, classes, rng)


def _smallest_with_margin(
    assume: Assumption, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator
) -> Closure:
    """Each cluster gets the smallest set with the margin around its sampled rows."""
    assert isinstance(assume, MetricMargin)
    return flooded(ExactMetricClosure(pool, rng, assume.gamma or 0, assume.metrics, classes))
