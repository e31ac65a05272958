"""Farthest-first traversal (Gonzalez), which spreads a few choices over many items."""

from collections.abc import Callable

import numpy as np

from fastrecover_kernels.jit import Floats


def farthest_first(
    gaps: Floats,
    count: int,
    distances: Callable[[int], Floats],
    choose: Callable[[Floats], int | np.integer] = np.argmax,
) -> list[int]:
    """Up to `count` items, each the farthest from those before it. It uses up `gaps`.

    A gap is an item's distance from the nearest one taken, or negative if it may not be taken.
    `distances` gives those from one item to all. `choose` may prefer another gap to the widest.
    """
    chosen: list[int] = []
    while len(chosen) < min(count, len(gaps)) and gaps[item := int(choose(gaps))] >= 0:
        chosen.append(item)
        if len(chosen) < count:
            np.minimum(gaps, distances(item), out=gaps)
            gaps[item] = -1
    return chosen
