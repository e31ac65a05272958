"""Choosing questions for boxes, by farthest-first traversal within the cells of a k-d partition.

A box is known exactly when the rows on its faces have been answered, and no other answer is needed.
The extreme rows of any union of clusters are such rows. So the pool is cut into cells along empty
slabs (gaps in one column), and in each cell the next question is the row farthest from every box.
Where clusters touch and leave no slab, that same choice bisects the space between their boxes.
"""

import math

import numpy as np

from fastrecover_kernels.convex.boxes import approach
from fastrecover_kernels.convex.pool_passes import in_box
from fastrecover_kernels.jit import Bools, Floats, Ints

_CROWD_ROWS, _CROWD_BOXES = 4096, 48  # A cell past both is halved even without a slab, for speed.
_CHANCE = 2.0  # A slab is this many times wider than the widest gap that chance would leave.
_AROUND = 32  # Gaps on each side that a gap is compared with.


class Cell:
    """Some positions of the pool, their bounds, and the clusters whose boxes meet those bounds."""

    def __init__(self, X: Floats, positions: Ints) -> None:
        self._columns = columns = X.take(positions, axis=0).T.copy()
        self.positions = positions
        self.low, self.high = columns.min(axis=1).astype(float), columns.max(axis=1).astype(float)
        self._scale = inverse_half_width(self.low, self.high)
        self.boxes: set[int] = set()
        self._moved: set[int] = set()  # Boxes that `_distance` has yet to allow for.
        self._has_no_slab = False
        self._open = positions
        # For each open row: its distance from the nearest box, and the face that it lies beyond.
        self._distance, self._face = np.empty(0), np.empty(0, np.int64)

    def inside(self, low: Floats, high: Floats) -> Ints:
        """The positions that lie in one box."""
        return self.positions[in_box(self._columns, low, high)]

    def meet(self, codes: list[int]) -> None:
        """Note that these boxes, which meet the cell, are new or have grown."""
        if not self.boxes:
            self._distance = np.empty(0)
        self.boxes.update(codes)
        self._moved.update(codes)

    def halves(self, X: Floats, low: Floats, high: Floats) -> list["Cell"]:
        """The two cells to replace this one with, or none if it should stay whole."""
        codes = np.array(sorted(self.boxes), np.int64)
        left = None
        if len(codes) > 1 and not self._has_no_slab:
            left = self._left_of_slab(low[codes], high[codes])
            self._has_no_slab = left is None
        if left is None and len(codes) > _CROWD_BOXES and len(self.positions) > _CROWD_ROWS:
            # Across the axis on which the boxes are thinnest, a cut divides the fewest of them.
            widths = np.minimum(high[codes], self.high) / 2 - np.maximum(low[codes], self.low) / 2
            values = self._columns[(widths * self._scale).sum(axis=0).argmin()]
            left = values <= np.quantile(values, 0.5, method="lower")
        if left is None or left.all():
            return []
        cells = [Cell(X, self.positions[side]) for side in (left, ~left)]
        for cell in cells:
            cell.meet(codes[overlap(low[codes], high[codes], cell.low, cell.high)].tolist())
        return cells

    def best(
        self, X: Floats, codes: Ints, asked: Bools, low: Floats, high: Floats, count: int
    ) -> tuple[Ints, Ints]:
        """Askable positions: the farthest beyond each of up to `count` faces, then `count` more."""
        still = (codes[self._open] < 0) & ~asked[self._open]
        self._open = rows = self._open[still]
        if len(self._distance):
            self._distance, self._face = self._distance[still], self._face[still]
        else:
            self._distance, self._face = np.full(len(rows), np.inf), np.zeros(len(rows), np.int64)
        if not len(rows):
            return rows, rows
        scale, middle = self._scale, self.low / 2 + self.high / 2
        boxes = [(code, low[code], high[code]) for code in sorted(self._moved)]
        for code, lows, highs in boxes if self.boxes else [(0, middle, middle)]:
            approach(X, rows, lows, highs, scale, 2 * len(scale) * code, self._distance, self._face)
        self._moved.clear()
        if count == 1:
            return rows[[self._distance.argmax()]], rows[:0]
        order = np.argsort(-self._distance, kind="stable")
        leaders = np.sort(np.unique(self._face[order], return_index=True)[1])[:count]
        return rows[order[leaders]], rows[np.delete(order, leaders)[:count]]

    def _left_of_slab(self, low: Floats, high: Floats) -> Bools | None:
        """The rows on one side of the best empty slab that cuts no box, if any is beyond chance."""
        # Among n evenly spread values, the widest gap is about log(n) times those around it.
        # A slab well past that scores its width times the distinct values on its smaller side.
        chance, best, left = _CHANCE * (1 + math.log(len(self.positions))), 0.0, None
        for axis, scale in enumerate(self._scale):
            column = self._columns[axis]
            values = np.unique(column).astype(float)
            scaled = np.pad(values / 2 * scale, _AROUND, "edge")
            gaps, spans = np.diff(scaled[_AROUND:-_AROUND]), scaled[_AROUND:] - scaled[:-_AROUND]
            usual = np.maximum(spans[: len(gaps)], spans[_AROUND + 1 :]) / _AROUND
            before = np.arange(1, len(values))
            scores = gaps * np.minimum(before, before[::-1])
            slabs = np.flatnonzero((gaps > chance * usual) & (scores > best))
            begun = np.searchsorted(np.sort(low[:, axis]), values[slabs], "right")
            ended = np.searchsorted(np.sort(high[:, axis]), values[slabs], "right")
            if len(slabs := slabs[begun == ended]):
                slab = slabs[scores[slabs].argmax()]
                best, left = scores[slab], column <= values[slab]
        return left


def inverse_half_width(low: Floats, high: Floats) -> Floats:
    """Finite for any box, and 1 along a column in which it has no width."""
    half = high / 2 - low / 2
    return 1 / np.where(half > 0, np.maximum(half, np.finfo(float).tiny), 1.0)


def overlap(lows: Floats, highs: Floats, low: Floats, high: Floats) -> Ints:
    """Which of many boxes meet one."""
    return np.flatnonzero(((lows <= high) & (low <= highs)).all(axis=1))
