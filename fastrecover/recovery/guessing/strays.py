"""Finding rows that are unlike the rest: a tiny cluster is made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastrecover import parallel
from fastrecover.points import OPEN, Shortlist, Visitor
from fastrecover.recovery.guessing.committee import Committee
from fastrecover.recovery.guessing.voters import Scale, pad
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.landmarks import nearest_mark

_KEEP = 512
_MOST_MARKS = 2048


@dataclass(frozen=True)
class Strays:
    """Runs `guess`, and also shortlists the open rows that are farthest from some landmarks."""

    guess: Visitor
    scale: Scale
    marks: Floats
    reach: float

    @classmethod
    def of(cls, guess: Visitor, committee: Committee, k: int) -> Self:
        """With landmarks spread over the committee's pool, each the farthest from those before."""
        count = min(_MOST_MARKS, k + min(251, max(27, 1024 // len(committee.columns))))
        chosen, distance = [0], committee.squares(0)
        while len(chosen) < count and distance.any():
            chosen.append(int(distance.argmax()))
            np.minimum(distance, committee.squares(chosen[-1]), out=distance)
        marks = pad(committee.columns[:, chosen], "edge")
        return cls(guess, committee.scale, marks, float(np.quantile(distance, 0.9)))

    def __call__(self, block: Floats, start: int, codes: Ints) -> Sequence[Shortlist]:
        left, distance, scale = codes == OPEN, np.empty(len(block), np.float32), self.scale
        arguments = (block, scale.centre, scale.factor, self.marks, distance)
        parallel.run(nearest_mark, len(block), self.marks.size / 16, *arguments)
        at = np.flatnonzero(left & (distance > self.reach))
        return [*self.guess(block, start, codes), Shortlist.of(start + at, distance[at], _KEEP)]
