"""Two ways in which a row can be unlike the rest, as the rows of a tiny cluster are."""

import numpy as np

from fastrecover import parallel
from fastrecover.recovery.guessing.committee import Committee
from fastrecover.recovery.guessing.voters import pad
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.landmarks import class_radius, nearest_mark

_MOST_MARKS = 2048
_MOST_COLUMNS, _ROWS_A_COLUMN = 32, 8  # For which a class's covariance is worth estimating.
_TAIL, _JUMP = 64, 1.15


class Remoteness:
    """Squared distance from landmarks spread over a pool. Nine in ten pool rows are within 1."""

    def __init__(self, committee: Committee, k: int) -> None:
        count = min(_MOST_MARKS, k + min(251, max(27, 1024 // len(committee.columns))))
        chosen, distance = [0], committee.squares(0)
        while len(chosen) < count and distance.any():
            chosen.append(int(distance.argmax()))
            np.minimum(distance, committee.squares(chosen[-1]), out=distance)
        self._scale, self._marks = committee.scale, pad(committee.columns[:, chosen], "edge")
        self._unit = max(1e-6, float(np.quantile(distance, 0.9)))

    def __call__(self, X: Floats) -> Floats:
        out, scale, marks = np.empty(len(X), np.float32), self._scale, self._marks
        parallel.run(
            nearest_mark, len(X), marks.size / 16, X, scale.centre, scale.factor, marks, out
        )
        return out / self._unit


class Outlyingness:
    """Squared Mahalanobis distance within a row's class, which no affine map of the data changes.

    All but a hundredth of the class's pool rows are within 1. In a small class, all are at 0.
    """

    def __init__(self, X: Floats, codes: Ints) -> None:
        m, k = X.shape[1] * (X.shape[1] <= _MOST_COLUMNS), int(codes.max()) + 1
        self._centres, self._axes = np.zeros((k, m)), np.zeros((k, m, m))
        sizes = np.bincount(codes)
        groups = np.split(codes.argsort(kind="stable"), sizes.cumsum()[:-1])
        self._groups = {
            c: rows for c, rows in enumerate(groups) if 0 < _ROWS_A_COLUMN * m < len(rows)
        }
        for code, rows in self._groups.items():
            self._centres[code], self._axes[code] = _whiten(X[rows].astype(np.float64))
        self._radii = self(X, codes)
        for code, rows in self._groups.items():
            self._axes[code] /= np.sqrt(np.quantile(self._radii[rows], 0.99).clip(1))

    def __call__(self, X: Floats, codes: Ints) -> Floats:
        out = np.zeros(len(X), np.float32)
        if self._groups:
            cost = self._axes[0].size / 3
            parallel.run(class_radius, len(X), cost, X, codes, self._centres, self._axes, out)
        return out

    def detached(self) -> list[int]:
        """The pool rows beyond a jump in their class's tail, those past the widest jump first."""
        found: list[tuple[float, int]] = []
        for rows in self._groups.values():
            tail = rows[np.argsort(-self._radii[rows])[: min(_TAIL, len(rows) // 4)]]
            radii = np.maximum(self._radii[tail], 1)
            jumps = np.maximum.accumulate((radii[:-1] / radii[1:])[::-1])[::-1]
            found += [(j, row) for j, row in zip(jumps, tail.tolist(), strict=False) if j > _JUMP]
        return [row for _, row in sorted(found, key=lambda pair: -pair[0])]


def _whiten(X: Floats) -> tuple[Floats, Floats]:
    """A centre and a lower triangular matrix that give these rows about unit covariance."""
    centre = np.quantile(X, 0.5, axis=0, method="lower")
    offsets = X / 2 - centre / 2
    units = np.abs(offsets).max(axis=0)
    units[units < 1e-290] = max(1e-290, units.max())
    offsets /= units
    mean = offsets.mean(axis=0)
    offsets -= mean
    covariance = np.einsum("ij,ik->jk", offsets, offsets) / len(X) + 1e-12 * np.eye(len(units))
    return centre + 2 * (mean * units), np.linalg.inv(np.linalg.cholesky(covariance)) / units / 2
