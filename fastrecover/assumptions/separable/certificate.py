"""The weights that show why a row is in its cluster, for anyone to check.

Each line of weights sums to 1 and gives the row as a combination of answers. If none is negative
and all are on one cluster, the row is in that cluster's convex hull. If the positive ones are on a
cluster l and the negative ones on a cluster j, the row is on l's side of every hyperplane between
the two, so it is not in j. The weights are found afresh, by non-negative least squares.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from fastrecover.assumptions.closure import Step
from fastrecover.assumptions.separable.cone import lift
from fastrecover.assumptions.separable.separability import cone_weights
from fastrecover.assumptions.separable.version_spaces import VersionSpaces
from fastrecover.tolerances import LEVEL_SLACK
from fastrecover_kernels.jit import Floats, Ints


def certify(
    spaces: VersionSpaces,
    rows: Ints,
    classes: Sequence[Hashable],
    row: int,
    point: Floats,
    code: int,
) -> Step:
    """One step from the answers, which are at `rows`, to a row that was proved to be in `code`."""
    y, d = lift(spaces.frame, point[None])[0], spaces.frame.rank + 1

    def combine(witness: int, rival: int) -> tuple[float, Floats]:
        """How far the row is from this pair's cone, and the nearest point's weights."""
        members, signs = spaces.pair(witness, rival)
        found, residual = cone_weights(spaces.Y[members, :d] * signs[:, None], y[:d])
        weights = np.zeros(len(rows))
        weights[members] = signs * found * spaces.Y[members, 0] / y[0]
        return residual, weights

    def terms(weights: Floats) -> str:
        return " ".join(f"{weights[i]:+.6g} X[{rows[i]}]" for i in np.flatnonzero(weights))

    residual, weights = combine(code, code) if y[0] else (np.inf, y[:0])
    lines, excluded = [weights], []
    if residual <= LEVEL_SLACK or (y[0] and spaces.hull(code).proves(point[None], np.arange(1))[0]):
        text = f"X[{row}] = {terms(weights)}, which is in the convex hull of {classes[code]!r}."
    else:
        lines, text = [], f"Of the clusters met, only {classes[code]!r} is left for row {row}."
        for rival in (j for j in range(spaces.k) if j != code):
            least, witness = np.inf, code
            for other in (j for j in dict.fromkeys([code, *range(spaces.k)]) if j != rival):
                if least > LEVEL_SLACK and (tried := combine(other, rival))[0] < least:
                    (least, weights), witness = tried, other
            lines.append(weights)
            excluded.append(classes[rival])
            text += (
                f"\n     Not {classes[rival]!r}: X[{row}] = {terms(weights)}, with the positive "
                f"weights on {classes[witness]!r} and any negative ones on {classes[rival]!r}."
            )
    table = np.reshape(lines, (len(lines), len(rows)))
    used = table.any(axis=0)
    numbers = {"weights": tuple(map(tuple, table[:, used].tolist())), "excluded": tuple(excluded)}
    return Step(row, tuple(rows[used].tolist()), text, numbers)
