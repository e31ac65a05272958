"""How a journal knows its data: by a sum of hashes, each of one value and its place."""

from collections.abc import Sequence

import numpy as np

from fastrecover.points import Points, TopK
from fastrecover.points.encoding import FramePoints
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.rows import hash_values


def fingerprint(points: Points) -> str:
    """The shape and a hash of the values, whatever their layout, precision and blocks.

    A frame is known by the numbers written in it, whichever are features and however gaps are
    filled. Its categories count only if it has no numbers.
    """
    if not isinstance(points, FramePoints):
        m, total = points.m, points.scan(_hash_block)[1][0].total
    else:
        frame, total = points.frame, 0
        places = frame.numbers() if len(frame.numbers()) else np.arange(frame.width)
        m = len(places)
        for start, block in frame.blocks():
            # NaN has many bit patterns, so a gap is hashed as infinity.
            values = np.nan_to_num(block.take(places, axis=1), nan=np.inf)
            total += int(hash_values(frozen(values).reshape(-1), start * m))
    return f"{points.n}x{m}:{total % 2**64:016x}"


def _hash_block(block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
    # A scan adds up the totals of its top-k lists, wherever the blocks are.
    total = int(hash_values(block.reshape(-1), start * block.shape[1]))
    return [TopK(np.empty(0, np.int64), np.empty(0), 0, total)]
