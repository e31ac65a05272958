"""Scores for how far a row stands apart from its class. Higher is further.

Each takes the `Candidates` of one class, and gives one score a row, in units that can be compared
between classes. docs/checks.md measures what each one adds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrecover.learning.embedding import SpanningTree
from fastrecover.points import TopK
from fastrecover_kernels.jit import Floats, Ints

_USUAL = 0.9  # The quantile of a class's own values against which a score is measured.
_TAIL = 0.99  # With `_USUAL`, it shows how quickly a class thins out.
_FARTHEST = 192  # The rows of a class whose directions are compared.
_SAME_DIRECTION = 0.9  # A cosine: 26 degrees.
_GROUP = 8  # The most rows that can hide each other. More make a gap that single linkage sees.
_WALL = 16  # So many values behind a gap show how dense the class is at its edge.
_GRAIN = 0.02  # Of a column's range. A narrower gap tells little, however sharp the edge.


class Candidates(NamedTuple):
    """Rows of one class: first a uniform sample of `sampled` rows, then those shortlisted."""

    features: Floats
    whitened: Floats
    radii: Floats  # Mahalanobis distances; all 0 if the sample is too small for a covariance.
    tree: SpanningTree  # Grown from the rows that have an answer.
    sampled: int


def highest(values: Floats, count: int) -> Ints:
    """The positions of the `count` highest values above 0, the highest first."""
    at = np.flatnonzero(values > 0)
    best = TopK.of(at, values[at], count)
    return best.rows[np.argsort(-best.scores, kind="stable")]


def mahalanobis_distance(rows: Candidates) -> Floats:
    """How far past the sample's tail a row lies, in units of how quickly that tail thins.

    Only the farthest row in each direction scores, so that one heavy tail takes one question.
    """
    sample = np.sort(rows.radii[: rows.sampled])
    usual, tail = sample[int(_USUAL * len(sample))], sample[int(_TAIL * len(sample))]
    scores, far = np.zeros(len(rows.radii)), highest(rows.radii, _FARTHEST)
    Y = rows.whitened[far]
    Y /= np.linalg.norm(Y, axis=1, keepdims=True) + np.finfo(Y.dtype).tiny
    far = far[~np.tril(Y @ Y.T > _SAME_DIRECTION, -1).any(axis=1)]
    with np.errstate(invalid="ignore"):
        scores[far] = (rows.radii[far] - usual) / max(tail - usual, 1e-9)
    return scores


def single_linkage_gap(rows: Candidates) -> Floats:
    """The step by which the spanning tree reaches a row, over the class's usual step.

    For a lone row it is the nearest-neighbour distance. Of a group, only the first row scores, and
    none does once one has an answer.
    """
    order, steps = rows.tree
    scores, taken = np.zeros(len(order)), np.sort(steps[steps > 0])
    if len(taken):
        scores[order] = steps / taken[int(_USUAL * (len(taken) - 1))]
    return scores


def micro_cluster(rows: Candidates) -> Floats:
    """How unlikely it is that the steps after a row are so much shorter than the step to it.

    In d dimensions, s neighbours lie within a share t of the next one's distance with chance
    t^(s d). So this finds a tight group where every gap is wide. Repeated rows count as one.
    """
    scores, moved = np.zeros(len(rows.radii)), rows.tree.steps > 0
    logs = np.log(rows.tree.steps[moved])
    best, widest = np.zeros(len(logs)), np.full(len(logs), -np.inf)
    for size in range(1, min(_GROUP, len(logs))):
        widest = np.maximum(widest[:-1], logs[size:])
        np.maximum(best[:-size], size * (logs[:-size] - widest), out=best[:-size])
    scores[rows.tree.order[moved]] = best
    return scores


def column_gap(rows: Candidates) -> Floats:
    """Dixon's ratio for the row at either end of a column: a gap, over the spread behind it.

    It finds rows just off the side of a grid, which are no further from a neighbour than any other.
    """
    scores = np.zeros(len(rows.radii))
    if len(scores) < 2 * (_GROUP + _WALL):
        return scores
    columns = np.ascontiguousarray(rows.features.T) / 4  # So that no range overflows.
    values = np.sort(columns, axis=1)
    grain = _GRAIN * (values[:, -1:] - values[:, :1]) + np.finfo(float).tiny
    for ends, inward in (
        (columns.argmin(axis=1), values),
        (columns.argmax(axis=1), -values[:, ::-1]),
    ):
        edges = inward[:, 1 : _GROUP + 1]
        gaps, spreads = edges - inward[:, :_GROUP], inward[:, 1 + _WALL :][:, :_GROUP] - edges
        np.maximum.at(scores, ends, (gaps / (spreads + grain)).max(axis=1))
    return scores


Score = Callable[[Candidates], Floats]
SCORES: tuple[Score, ...] = (single_linkage_gap, mahalanobis_distance, micro_cluster, column_gap)
