"""The search for clusters not yet met, by greedy growth of the mean width.

An unseen cluster is cut off from each known one by a hyperplane. For a random hyperplane, the
chance that it cuts a row off from a cluster's answers is proportional to how much that row would
add to the mean width of their hull. So the search asks about the row that adds most, as measured
along random directions. The gain is submodular, so the lazy greedy method applies.

It only chooses questions. A row with a positive gain is outside the hull of its cluster's answers.
"""

import heapq

import numpy as np

from fastrecover.assumptions.separable.version_spaces import VersionSpaces
from fastrecover.points.groups import groups
from fastrecover_kernels.jit import Floats, Ints

_DIRECTIONS = 512  # So many that no one direction gives a row the least gain worth a question.
_CANDIDATES = 2048  # The rows furthest from their cluster's mean, shared out by cluster size,
_LEAST_CANDIDATES = 64  # with at least so many for each.


def _coordinates(Y: Floats, rank: int) -> Floats:
    return Y[:, 1 : rank + 1] / Y[:, :1]


def most_widening(
    spaces: VersionSpaces,
    Y: Floats,
    rows: Ints,
    codes: Ints,
    count: int,
    least: float,
    rng: np.random.Generator,
) -> list[int]:
    """Up to `count` of these rows of Y, best first, that each add more than `least` to the mean
    width of the answers of their cluster in `codes`."""
    rank = spaces.frame.rank
    directions = rng.standard_normal((_DIRECTIONS, rank))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # By cluster, along each direction: how far its answers extend, and each candidate's height.
    heap, support, heights = [], {}, {}
    for code, places in groups(codes):
        own, most = rows[places], max(_LEAST_CANDIDATES, _CANDIDATES * len(places) // len(rows))
        points = _coordinates(Y[own], rank)
        if len(own) > most:
            offsets = points - points[:: 1 + len(own) // most].mean(axis=0)
            kept = np.argpartition(np.einsum("ij,ij->i", offsets, offsets), -most)[-most:]
            own, points = own[kept], points[kept]
        kept = np.unique((directions @ points.T).argmax(axis=1))  # Vertices of their hull.
        own, heights[code] = own[kept].tolist(), points[kept] @ directions.T
        answers = _coordinates(spaces.Y[spaces.codes == code], rank)
        support[code] = (answers @ directions.T).max(axis=0)
        gains = np.maximum(heights[code] - support[code], 0).mean(axis=1).tolist()
        heap += [(-gain, own[i], code, i) for i, gain in enumerate(gains) if gain > least]
    heapq.heapify(heap)
    chosen: list[int] = []
    while heap and len(chosen) < count:
        _, row, code, i = heapq.heappop(heap)
        gain = float(np.maximum(heights[code][i] - support[code], 0).sum()) / _DIRECTIONS
        if gain > least and heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, row, code, i))
        elif gain > least:
            chosen.append(row)
            support[code] = np.maximum(support[code], heights[code][i])
    return chosen
