"""The exact smallest set with a metric margin around some answers, as the paper's mRec needs."""

import numpy as np

from fastrecover.assumptions.metric.closure import MetricClosure
from fastrecover.metrics.closest_pair import RowGroups
from fastrecover.metrics.farthest_pair import farthest_pair
from fastrecover.points import ArrayPoints
from fastrecover_kernels.metric.ball_tree import GONE


class ExactMetricClosure(MetricClosure):
    """Follows the quick flood with true diameters and exhaustive searches, until no row joins."""

    def flood(self) -> None:
        super().flood()
        pool, points = self.pool, ArrayPoints(self.pool.X)
        for code, cluster in self.clusters.items():
            while len(rows := pool.targets(code)):
                members, metric = np.sort(cluster.members), cluster.metric
                pair = farthest_pair(RowGroups(points, metric, [(code, members)]))
                cluster.widen(pool.X, pair.first, pair.second)
                bound = np.nextafter(cluster.reach, np.inf)
                nearest = metric.index(pool.X[members]).nearest(pool.X[rows], bound).positions
                rows, nearest = rows[nearest >= 0], members[nearest[nearest >= 0]]
                rows = rows[metric.at_most(pool.X[rows], pool.X[nearest]) <= cluster.reach]
                if not len(rows):
                    break
                pool.prove(rows, code)
                self._admit(rows, code, GONE)
                super().flood()
