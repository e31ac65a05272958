"""Which cluster to show beside a row first. Nothing here decides a label."""

from collections.abc import Sequence

import numpy as np

from fastrecover.points import UNLABELLED
from fastrecover.strategies.strategy import RunContext
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.learning.linkage import prim

_SAMPLE = 2048
_WIDTH = 32  # Wider rows are projected at random.
_FAR = 1e15  # In sample radii. Beyond it, squares could overflow.
_FLAT = 1e-10  # An axis this short beside the longest is not stretched.


class ClusterRanker:
    """Ranks the clusters in three ways, and follows the one that has wasted the fewest questions.

    The rows that are asked about lie far from every answer, so the nearest answer is a poor guide.
    A better one is the path through a sample whose widest step is the least, with the data as it
    is or whitened. The third way is the strategy's own.
    """

    def __init__(self, context: RunContext) -> None:
        self._context, points, rng = context, context.points, np.random.default_rng(context.seed)
        rows = np.sort(rng.choice(points.n, min(points.n, _SAMPLE), replace=False))
        sample = points.take(rows).astype(np.float64) / 2  # Halved, so that no gap overflows.
        self._origin = sample[0]
        self._radius = np.abs(sample - self._origin).max() or 1.0
        sample = (sample - self._origin) / self._radius
        plain = rng.standard_normal((points.m, _WIDTH)) if points.m > _WIDTH else np.eye(points.m)
        _, lengths, axes = np.linalg.svd((sample - sample.mean(0)) @ plain, full_matrices=False)
        white = plain @ axes.T / np.where(lengths > _FLAT * lengths[0], lengths, np.inf)
        self._lines = [_Line(sample, plain), _Line(sample, white)]
        self._places, self._codes = np.empty((0, 2), np.int64), np.empty(0, np.int32)
        self._read = 0
        self._orders: dict[int, list[list[int]]] = {}
        self._wasted = np.zeros(3, np.int64)

    def order(self, row: int, likeliest: Sequence[int]) -> list[int]:
        """Every cluster, the likeliest first, given the strategy's own ranking."""
        own = self._hear(row)
        count = len(self._context.answers.classes)
        base = np.array(list(dict.fromkeys([*likeliest, *range(count)])))
        orders = []
        for line, place, places in zip(self._lines, own, self._places.T, strict=True):
            steps = np.full(count, np.inf, np.float32)
            np.minimum.at(steps, self._codes, line.widest_steps(place)[places])
            orders.append(base[steps[base].argsort(kind="stable")].tolist())
        self._orders[row] = [*orders, base.tolist()]
        return self._orders[row][self._wasted.argmin()]

    def _hear(self, row: int) -> Ints:
        """Take in the new answers. Returns this row's place on each line."""
        rows, codes = self._context.answers.since(self._read)
        self._read += len(rows)
        for answered, code in zip(rows.tolist(), codes.tolist(), strict=True):
            orders = self._orders.pop(answered, None)
            if orders and code in orders[0]:
                self._wasted += [order.index(code) for order in orders]
        X = self._context.points.take(np.append(rows[codes != UNLABELLED], row)).astype(np.float64)
        with np.errstate(over="ignore"):
            X = np.clip((X / 2 - self._origin) / self._radius, -_FAR, _FAR)
        places = np.array([[line.place(point) for line in self._lines] for point in X])
        self._places = np.concatenate([self._places, places[:-1]])
        self._codes = np.append(self._codes, codes[codes != UNLABELLED])
        return places[-1]


class _Line:
    """A sample in the order in which its minimum spanning tree grows, after a linear map."""

    def __init__(self, sample: Floats, matrix: Floats) -> None:
        self._matrix, mapped = matrix, sample @ matrix
        order, self._gaps = np.empty(len(sample), np.int32), np.empty(len(sample), np.float32)
        prim(np.array(mapped.T, np.float32, order="C"), order, self._gaps)
        self._sample = mapped[order]

    def place(self, point: Floats) -> int:
        offsets = self._sample - point @ self._matrix
        return int(np.einsum("ij,ij->i", offsets, offsets).argmin())

    def widest_steps(self, place: int) -> Floats:
        """On the easiest path to each place: the largest gap on the way along the line."""
        before, after = self._gaps[:place][::-1], self._gaps[place:-1]
        rising = np.maximum.accumulate
        return np.concatenate([rising(before)[::-1], np.zeros(1, np.float32), rising(after)])
