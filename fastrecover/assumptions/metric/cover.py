"""Clusters under a metric margin, frozen for a sweep."""

from collections.abc import Mapping

import numpy as np

from fastrecover.assumptions.metric.cluster import Cluster
from fastrecover.metrics.neighbours import Index
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import UNLABELLED
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import ANY

_HELD_VALUES, _HELD_ROWS = 2**19, 2**13  # About the most that a sweep holds back.
_MARK_VALUES = 2**20  # A sweep that may hold rows back first tries marks that fit in the cache.
_PROBES = 256


class Landmarks:
    """For each metric, an index of the members of its clusters, in which each knows its reach."""

    def __init__(
        self, X: Floats, groups: Mapping[Metric, Mapping[int, Cluster]], rows: int, hold_back: bool
    ) -> None:
        self.parts: list[tuple[Index, Ints]] = []
        for metric, clusters in groups.items():
            few = 64 + _MARK_VALUES // (X.shape[1] * len(clusters))
            thinned = hold_back and any(cluster.size >= few for cluster in clusters.values())
            for most in [few, len(X) + 1] if thinned else [len(X) + 1]:
                members = [cluster.sample(most) for cluster in clusters.values()]
                sizes, marks = list(map(len, members)), X.take(np.concatenate(members), axis=0)
                reach = np.repeat([cluster.reach for cluster in clusters.values()], sizes)
                index = metric.quick_index(marks)
                share = _core(index, marks, reach, rows) if hold_back else 1.0
                if share < 1:  # These marks are enough.
                    break
            index.set_reach(reach * share)
            # A row that nothing reaches gets position -1, which is the last code.
            self.parts.append(
                (index, np.repeat([*clusters, UNLABELLED], [*sizes, 1]).astype(np.int32))
            )

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        for index, owners in self.parts:
            left = codes == UNLABELLED
            if 2 * np.count_nonzero(left) > len(left):  # Searching a few more beats copying most.
                np.copyto(codes, owners.take(index.reaching(block)), where=left)
            else:
                codes[left] = owners.take(index.reaching(block[left]))


def _core(index: Index, X: Floats, reach: Floats, rows: int) -> float:
    """The share of the reach, at least a half, that still covers all but a few thousand `rows`.

    It is judged on how far some of the members are from their nearest other member.
    """
    probes = np.flatnonzero(reach > 0)
    probes = probes[:: 1 + len(probes) // _PROBES]
    held = len(probes) * min(_HELD_ROWS, _HELD_VALUES // X.shape[1]) // max(rows, 1)
    if held >= len(probes):
        return 0.5
    own = np.arange(len(probes))
    index.tag(probes, own)
    shares = index.nearest(X[probes], reach[probes], own).distances / reach[probes]
    index.tag(probes, ANY)
    shares.sort()
    usual, most = shares[len(shares) // 2], shares[-1 - held]
    # Where all gaps are alike, as in high dimension, a rim leads nowhere and is dear to find.
    return float(np.clip(most + (1 - most) * (usual / most), 0.5, 1.0)) if most else 0.5
