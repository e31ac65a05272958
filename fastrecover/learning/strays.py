"""How far a row is from the rest, as the rows of a tiny cluster are."""

import numpy as np

from fastrecover import parallel
from fastrecover.learning.committee import Committee
from fastrecover.learning.voters import pad
from fastrecover_kernels.jit import Floats
from fastrecover_kernels.learning.landmarks import nearest_mark

_MOST_MARKS = 2048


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
