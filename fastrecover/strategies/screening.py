"""Shortlisting outliers during the sweeps that label the rows, so that checks need no extra pass.

The outlier search is fitted on a uniform sample that the first sweep's cover labels. Each row is
then screened once it has a label: in a sweep, or at the end if it is in the pool. This only chooses
the checks, and never decides a label.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastrecover.assumptions.closure import Assumption, Cover
from fastrecover.assumptions.pool import Pool
from fastrecover.learning.outliers import OutlierSearch, draw_landmarks
from fastrecover.points import UNLABELLED, TopK
from fastrecover.points.source import merge
from fastrecover.strategies.strategy import RunContext

_LEAST_LABELLED = 0.9  # With less of the sample labelled, it does not show the clusters' shapes.


class Screening:
    """An outlier search, and the shortlists that it has gathered so far."""

    def __init__(self, context: RunContext, search: OutlierSearch) -> None:
        self.context, self.search = context, search
        self.lists: Sequence[TopK] = []
        self._classes = len(context.answers.classes)

    @classmethod
    def fit(cls, context: RunContext, assume: Assumption, cover: Cover) -> "Screening | None":
        """None if the cover does not yet describe every cluster well enough."""
        points, classes = context.points, context.answers.classes
        rows = draw_landmarks(points, len(classes), context.rng(1))
        X, codes = points.take(rows), np.full(len(rows), UNLABELLED, np.int32)
        cover(X, 0, codes)
        labelled = codes[codes != UNLABELLED]
        if len(labelled) < _LEAST_LABELLED * len(rows) or len(np.unique(labelled)) < len(classes):
            return None
        metrics = [*map(assume.metric_of, classes)]
        return cls(context, OutlierSearch(rows, X, codes, metrics, points.n))

    @property
    def complete(self) -> bool:
        """Whether no class has been found since it was fitted."""
        return self._classes == len(self.context.answers.classes)

    def add(self, lists: Sequence[TopK]) -> None:
        self.lists = merge(self.lists, lists)

    def outliers(self, pool: Pool) -> list[int]:
        """Rows with no answer, from the likeliest to belong to an unseen class down."""
        pooled = [replace(t, rows=pool.rows[t.rows]) for t in self.search(pool.X, 0, pool.codes)]
        answers = self.context.answers.since(0)
        return self.search.rank(self.context.points, merge(self.lists, pooled), *answers)
