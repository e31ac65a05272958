"""The level of a point y in a hull, by the simplex method.

    level(y) = (min |a|_1 - 1) / 2    subject to    sum a_j (v_j, 1) = (y, 1)

Signs are free, so any basis is feasible and any basis is a warm start. Pivots may run in float32:
the two bounds that come out hold whatever the rounding on the way.

- Above: any weights a, with residual e, give (|a|_1 + |e|_2 - 1) / 2, in whitened coordinates.
- Below: any direction w gives (w.y - max w.v_j) / (max w.v_j - min w.v_j).
"""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.convex.simplex import (
    Tableau,
    exchange,
    get,
    inner,
    lane_buffer,
    long_step,
    price,
    put,
    vector_buffer,
)
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel
from fastrecover_kernels.simd import (
    WIDTH,
    bits_greater,
    iota,
    lanes,
    larger,
    load,
    load_scalar,
    smaller,
    splat,
    store,
    store_scalar,
    total,
    where_greater,
)

BATCH = 64  # Points in one item of work: enough to keep the lanes full.
# The rows of `Lanes.status`: the best lower bound, the entering vertex, whether the last pivot was
# made, and the total negative weight.
LOWER, VERTEX, MOVED, NEGATIVE = range(4)
_REFINEMENTS = 3  # Of iterative refinement. Each gains float32's 7 digits, so this reaches float64.


class Program(NamedTuple):
    """N vertices of rank r. D is r + 1 padded to whole vectors of the pivots' precision."""

    vertices: Floats  # (N, R) float64, as `frame.locate` gives them
    table: Floats  # The same, as `simplex.price` reads them
    planes: Floats  # (r, lanes): the normals of b planes through the origin, then zeros
    cells: Ints  # (2^b,): the starting basis for each pattern of sides of those planes
    bases: Ints  # (starts, r + 1)
    inverses: Floats  # (starts, r + 1, D): their inverses, by columns
    radius: float  # The largest norm of a vertex
    epsilon: float  # The pivots' precision


class Bounds(NamedTuple):
    """What is known of each point's level. The last four have no rows unless they are wanted."""

    lower: Floats
    upper: Floats
    pivots: Ints
    bases: Ints
    inverses: Floats
    weights: Floats  # On the basis: they give `upper`.
    directions: Floats  # They give `lower`.


class Lanes(NamedTuple):
    """The points being solved, beside their tableau."""

    rows: Ints  # -1 in an idle lane
    y: Floats
    direction: Floats  # The one that gave the best lower bound
    status: Floats


class Solution(NamedTuple):
    """One point's basis and weights, on their way into a lane or out of it."""

    basis: Ints
    x: Floats
    weights: Floats
    residual: Floats


@inline_kernel
def most_pivots(order: int) -> int:
    """A cap against cycling, far above the few pivots for each row that an LP usually takes."""
    return 100 + 30 * order


@inline_kernel
def _upper_bound(Y: Floats, row: int, V: Floats, one: Solution) -> float:
    """The bound that the weights prove, in float64. Leaves their residual, lifted, in `one`."""
    size, order, squares, mass, rest = Y.shape[1], one.basis.size, splat(Y, 0), 0.0, 1.0
    for at in range(0, size, WIDTH):
        acc = load(Y, row * size + at)
        for i in range(order):
            acc = acc - splat(Y, load_scalar(one.weights, i)) * load(
                V, load_scalar(one.basis, i) * size + at
            )
        store(one.residual, at, acc)
        squares = squares + acc * acc
    for i in range(order):
        mass, rest = mass + abs(load_scalar(one.weights, i)), rest - load_scalar(one.weights, i)
    one.residual[order - 1] = rest
    # The residual counts double, as the whitening itself was rounded.
    return (mass - 1) / 2 + np.sqrt(total(squares) + rest * rest)


@inline_kernel
def _start(Y: Floats, row: int, program: Program, one: Solution) -> tuple[int, float]:
    """Solve on the basis remembered for this row's cell. Returns it, and the negative weight."""
    order, size = one.basis.size, one.x.size
    sides = negative = splat(one.x, 0)
    for k in range(order - 1):
        y = splat(sides, load_scalar(Y, row * Y.shape[1] + k))
        sides = sides + y * get(program.planes, k)
    cell = load_scalar(program.cells, bits_greater(sides, splat(sides, 0)))
    for at in range(0, size, lanes(one.x)):
        acc = load(program.inverses, ((cell + 1) * order - 1) * size + at)
        for k in range(order - 1):
            column = load(program.inverses, (cell * order + k) * size + at)
            acc = acc + splat(acc, load_scalar(Y, row * Y.shape[1] + k)) * column
        store(one.x, at, acc)
        negative = negative - smaller(acc, splat(acc, 0))
    return cell, total(negative)


@inline_kernel
def _enter(
    Y: Floats,
    row: int,
    program: Program,
    cell: int,
    one: Solution,
    t: Tableau,
    at: Lanes,
    lane: int,
) -> None:
    order, size = one.basis.size, one.x.size
    at.rows[lane], at.status[LOWER, lane] = row, 0
    for part in range(0, size, lanes(one.x)):
        # Perturbation: a different nudge in each row breaks the ties on which it could cycle.
        nudge = splat(one.x, 4 * program.epsilon)
        x = load(one.x, part) + nudge + nudge / (iota(one.x) + splat(one.x, part + 1.3))
        store(one.x, part, x)
    for k in range(order):
        dual = splat(one.x, 0)
        for part in range(0, size, lanes(one.x)):
            column = load(program.inverses, (cell * order + k) * size + part)
            zero = splat(column, 0)
            dual = dual + where_greater(zero, load(one.x, part), zero - column, column)
        place, weight = k * lanes(t.x) + lane, load_scalar(one.x, k)
        store_scalar(t.w, place, total(dual))
        store_scalar(t.x, place, weight)
        store_scalar(t.signs, place, 1 - 2 * (weight < 0))
        store_scalar(t.basis, place, load_scalar(program.bases, cell * order + k))
        store_scalar(at.y, place, load_scalar(Y, row * Y.shape[1] + min(k, Y.shape[1] - 1)))
        store_scalar(at.direction, place, 0)
        for i in range(order):
            entry = load_scalar(program.inverses, (cell * order + k) * size + i)
            store_scalar(t.inverse, (k * order + i) * lanes(t.x) + lane, entry)


@inline_kernel
def pivot(program: Program, reject: float, t: Tableau, at: Lanes) -> None:
    """Raise each lane's lower bound, then pivot unless that rejects it or it is optimal."""
    rank, zero, one = len(t.x) - 1, splat(t.x, 0), splat(t.x, 1)
    low, high, lowest, highest = price(program.table, t.w)
    error = zero  # Bounds the rounding of any price: (rank + 2) epsilon |w|_1 |v|.
    for k in range(rank + 1):
        error = error + abs(get(t.w, k))
    error = error * splat(zero, (rank + 2) * program.epsilon * program.radius)
    bound = (inner(t.w, at.y, 0, 1, rank) - high - error) / (high - low + error + error)
    lower = get(at.status, LOWER)
    for k in range(rank):
        put(at.direction, k, where_greater(bound, lower, get(t.w, k), get(at.direction, k)))
    lower = larger(bound, lower)
    above, below = high + get(t.w, rank), zero - low - get(t.w, rank)
    sign, slope = where_greater(above, below, one, zero - one), one - larger(above, below)
    slope = where_greater(zero - error - error, slope, slope, zero)
    slope = where_greater(lower, splat(zero, reject), zero, slope)
    vertex = smaller(
        where_greater(above, below, highest, lowest), splat(zero, len(program.vertices) - 1)
    )
    put(at.status, LOWER, lower)
    put(at.status, VERTEX, vertex)
    for lane in range(lanes(t.x)):
        first = int(load_scalar(at.status, VERTEX * lanes(t.x) + lane)) * program.vertices.shape[1]
        for k in range(rank):
            store_scalar(
                t.entering, k * lanes(t.x) + lane, load_scalar(program.vertices, first + k)
            )
    put(t.entering, rank, one)
    for i in range(rank + 1):
        put(t.u, i, inner(t.entering, t.inverse, i, rank + 1, rank + 1))
    leaving = long_step(t, sign, slope)
    exchange(t, leaving, vertex, sign)
    negative = zero
    for i in range(rank + 1):
        negative = negative - smaller(get(t.x, i), zero)
    put(at.status, MOVED, leaving + one)
    put(at.status, NEGATIVE, negative)


@inline_kernel
def refine(Y: Floats, row: int, V: Floats, inverse: Floats, accept: float, one: Solution) -> float:
    """The upper bound from `one`, after taking the rounding out of its weights if need be."""
    upper = _upper_bound(Y, row, V, one)
    for _ in range(_REFINEMENTS):
        if upper <= accept:
            break
        for i in range(one.basis.size):
            change = 0.0
            for k in range(one.basis.size):
                change += inverse[k, i] * load_scalar(one.residual, k)
            one.weights[i] += change
        upper = _upper_bound(Y, row, V, one)
    return upper if upper < np.inf else np.inf


@inline_kernel
def _leave(
    Y: Floats,
    program: Program,
    limits: tuple[float, float],
    t: Tableau,
    at: Lanes,
    lane: int,
    one: Solution,
    out: Bounds,
) -> None:
    row, order = at.rows[lane], one.basis.size
    at.rows[lane], out.lower[row], out.upper[row] = -1, at.status[LOWER, lane], np.inf
    if out.lower[row] > limits[1] and not len(out.bases):
        return
    for i in range(order):
        store_scalar(one.basis, i, int(load_scalar(t.basis, i * lanes(t.x) + lane)))
        store_scalar(one.weights, i, load_scalar(t.x, i * lanes(t.x) + lane))
    out.upper[row] = refine(Y, row, program.vertices, t.inverse[:, :, lane], limits[0], one)
    for k in range(order if len(out.bases) else 0):
        out.bases[row, k], out.weights[row, k] = one.basis[k], one.weights[k]
        if k < order - 1:
            out.directions[row, k] = at.direction[k, lane]
        for i in range(order if len(out.inverses) else 0):
            out.inverses[row, k, i] = t.inverse[k, i, lane]


@ParallelKernel
def bound_levels(
    start: int, stop: int, Y: Floats, program: Program, accept: float, reject: float, out: Bounds
) -> None:
    """Tighten each row's bounds until upper <= accept, lower > reject, or no pivot helps.

    An item is a `BATCH` of rows.
    """
    like = program.table
    _, order, size = program.inverses.shape
    width = lanes(like)
    inverse = lane_buffer(like, order * order).reshape(order, order, width)
    p = lane_buffer(like, 9 * order).reshape(9, order, width)
    t = Tableau(inverse, p[0], p[1], p[2], p[3], p[4], p[5], p[6])
    at = Lanes(np.full(width, -1), p[7], p[8], lane_buffer(like, 4))
    residual = np.zeros(Y.shape[1] + 1)
    one = Solution(np.zeros(order, np.int64), vector_buffer(like, size), np.zeros(order), residual)
    _solve_all(
        start * BATCH, min(stop * BATCH, len(Y)), Y, program, (accept, reject), t, at, one, out
    )


@inline_kernel
def _solve_all(
    row: int,
    stop: int,
    Y: Floats,
    program: Program,
    limits: tuple[float, float],
    t: Tableau,
    at: Lanes,
    one: Solution,
    out: Bounds,
) -> None:
    """Keep every lane busy: as one point is settled, the next takes its place."""
    accept, order = limits[0], one.basis.size
    while True:
        busy = 0
        for lane in range(lanes(t.x)):
            if at.rows[lane] >= 0:
                moved = at.status[MOVED, lane] > 0
                out.pivots[at.rows[lane]] += moved
                going = moved and at.status[NEGATIVE, lane] > max(accept, 0.0)
                if not going or out.pivots[at.rows[lane]] > most_pivots(order):
                    _leave(Y, program, limits, t, at, lane, one, out)
            while at.rows[lane] < 0 and row < stop:
                cell, negative = _start(Y, row, program, one)
                out.lower[row], out.upper[row] = 0.0, np.inf
                if negative <= accept and not len(out.bases):
                    for i in range(order):
                        store_scalar(one.basis, i, load_scalar(program.bases, cell * order + i))
                        store_scalar(one.weights, i, load_scalar(one.x, i))
                    inverse = program.inverses[cell]
                    out.upper[row] = refine(Y, row, program.vertices, inverse, accept, one)
                else:
                    _enter(Y, row, program, cell, one, t, at, lane)
                row += 1
            busy += at.rows[lane] >= 0
        if not busy:
            return
        pivot(program, limits[1], t, at)
