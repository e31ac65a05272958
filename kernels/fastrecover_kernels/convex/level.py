"""The level of a point y in a hull, by the simplex method.

    level(y) = (min |a|_1 - 1) / 2    subject to    sum a_j (v_j, 1) = (y, 1)

Signs are free, so any basis is feasible and any basis is a warm start. Pivots may run in float32:
the two bounds that come out hold whatever the rounding on the way.

- Above: any weights a, with residual e, give (|a|_1 + |e|_2 - 1) / 2, in whitened coordinates.
- Below: any direction w gives (w.y - max w.v_j) / (max w.v_j - min w.v_j).

It sifts. A round prices all the vertices once, and shortlists the two extremes of each of their
parts. It makes as many pivots as there are parts, and all but the first price only the shortlist.
With one part, that is the plain simplex method.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrecover_kernels.convex.simplex import (
    Tableau,
    compare,
    exchange,
    get,
    inner,
    lane_buffer,
    long_step,
    no_price,
    price,
    put,
    put_where_greater,
)
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import (
    WIDTH,
    bits_greater,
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
# The rows of `Lanes.status`: the best lower bound, the pivots made in the last round, the total
# negative weight, whether the point is new this round, and whether it needs the first basis.
LOWER, MOVED, NEGATIVE, FRESH, RESET = range(5)
_REFINEMENTS = 3  # Of iterative refinement. Each gains float32's 7 digits, so this reaches float64.


class Program(NamedTuple):
    """N vertices of rank r."""

    vertices: Floats  # (N, R) float64, as `frame.locate` gives them
    table: Floats  # The same, as `simplex.price` reads them
    basis: Ints  # (r + 1,): where every point starts
    inverse: Floats  # Of that basis, by columns
    radius: float  # The largest norm of a vertex
    epsilon: float  # The pivots' precision
    parts: int  # In which the vertices are sifted


class Bounds(NamedTuple):
    """What is known of each point's level. The last three have no rows unless they are wanted."""

    lower: Floats
    upper: Floats
    pivots: Ints
    bases: Ints
    weights: Floats  # On the basis: they give `upper`.
    directions: Floats  # They give `lower`, and along each the hull is 1 wide.


class Lanes(NamedTuple):
    """The points being solved, beside their tableau."""

    rows: Ints  # -1 in an idle lane
    y: Floats
    direction: Floats  # The one that gave the best lower bound
    status: Floats
    probe: Floats  # The direction that the next round tries on every vertex: a hint, or the dual
    numbers: Floats  # Of the vertices on the shortlist
    shortlist: Floats  # Their coordinates, one vertex after another


class Solution(NamedTuple):
    """One point's basis and weights, on their way out of a lane."""

    basis: Ints
    weights: Floats
    residual: Floats


@kernel
def workspace(program: Program) -> tuple[Tableau, Lanes, Solution]:
    """Room for a vector of LPs, with every lane idle."""
    like, order = program.table, len(program.basis)
    width, listed = lanes(like), 2 * program.parts
    inverse = lane_buffer(like, order * order).reshape(order, order, width)
    p = lane_buffer(like, 10 * order).reshape(10, order, width)
    numbers, shortlist = lane_buffer(like, listed), lane_buffer(like, listed * order)
    at = Lanes(np.full(width, -1), p[7], p[8], lane_buffer(like, 5), p[9], numbers, shortlist)
    residual = np.zeros(program.vertices.shape[1] + 1)
    one = Solution(np.zeros(order, np.int64), np.zeros(order), residual)
    return Tableau(inverse, p[0], p[1], p[2], p[3], p[4], p[5], p[6]), at, one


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
def _start(program: Program, t: Tableau, at: Lanes) -> None:
    """Solve for each fresh point, on the basis in hand or, after a reset, on the first one."""
    order, zero, one = len(t.x), splat(t.x, 0), splat(t.x, 1)
    fresh, reset = get(at.status, FRESH), get(at.status, RESET)
    for i in range(order * order * (bits_greater(reset, zero) > 0)):
        first = splat(zero, load_scalar(program.inverse, i))
        put_where_greater(reset, zero, t.inverse, i, first)
    for i in range(order):
        first = splat(zero, load_scalar(program.basis, i))
        put_where_greater(reset, zero, t.basis, i, first)
        # Perturbation: a different nudge in each row breaks the ties on which it could cycle.
        nudge = splat(zero, 4 * program.epsilon * (1 + 1 / (i + 1.3)))
        x = inner(at.y, t.inverse, i, order, order) + nudge
        sign = where_greater(zero, x, zero - one, one)
        put_where_greater(fresh, zero, t.x, i, x)
        put_where_greater(fresh, zero, t.signs, i, sign)
    for k in range(order):
        dual = inner(t.signs, t.inverse, k * order, 1, order)
        put_where_greater(fresh, zero, t.w, k, dual)
        put_where_greater(fresh, zero, at.direction, k, zero)
    put_where_greater(fresh, zero, at.status, LOWER, zero)
    put(at.status, RESET, zero)


@inline_kernel
def _rounding(program: Program, w: Floats) -> Any:
    """A bound on the rounding of any price: (rank + 2) epsilon |w|_1 |v|."""
    size = splat(w, 0)
    for k in range(len(w)):
        size = size + abs(get(w, k))
    return size * splat(w, (len(w) + 1) * program.epsilon * program.radius)


@inline_kernel
def _fetch(program: Program, numbers: Floats, i: int, out: Floats) -> None:
    """Write the coordinates of the vertices numbers[i] as the i-th vertex of `out`."""
    (count, size), rank, width = program.vertices.shape, program.table.shape[1], lanes(out)
    for lane in range(width):
        first = min(int(load_scalar(numbers, i * width + lane)), count - 1) * size
        for k in range(rank):
            value = load_scalar(program.vertices, first + k)
            store_scalar(out, (i * rank + k) * width + lane, value)


@inline_kernel
def _survey(program: Program, at: Lanes) -> Any:
    """Price every vertex along the probe, to choose the shortlist and raise the lower bounds.

    Returns the extremes, as `compare` has them.
    """
    rank, best = len(at.y) - 1, no_price(at.y)
    for part in range(program.parts):
        least, most, lowest, highest = price(program.table, at.probe, part, program.parts)
        best = compare(most, highest, compare(least, lowest, best))
        put(at.numbers, 2 * part, lowest)
        put(at.numbers, 2 * part + 1, highest)
    low, high, error = best[0], best[1], _rounding(program, at.probe)
    scale, lower = splat(low, 1) / (high - low + error + error), get(at.status, LOWER)
    bound = (inner(at.probe, at.y, 0, 1, rank) - high - error) * scale
    bound = where_greater(splat(low, np.inf), bound, bound, lower)  # An overflow shows nothing.
    for k in range(rank):
        direction = get(at.probe, k) * scale
        put_where_greater(bound, lower, at.direction, k, direction)
    put(at.status, LOWER, larger(bound, lower))
    return best


@inline_kernel
def _price_shortlist(program: Program, fetch: bool, w: Floats, at: Lanes) -> Any:
    """The extremes of w.v on the shortlist. The first call of a round must `fetch` it."""
    rank, best = len(w) - 1, no_price(w)
    for i in range(len(at.numbers) if fetch else 0):
        _fetch(program, at.numbers, i, at.shortlist)
    for i in range(len(at.numbers)):
        best = compare(inner(w, at.shortlist, i * rank, 1, rank), get(at.numbers, i), best)
    return best


@inline_kernel
def _pivot(program: Program, live: Any, vertex: Any, t: Tableau) -> Any:
    """Bring in `vertex`, where `live` is 1 and that helps. Returns 1 there."""
    rank, zero, one = len(t.x) - 1, splat(t.x, 0), splat(t.x, 1)
    put(t.steps, 0, vertex)
    _fetch(program, t.steps, 0, t.entering)
    put(t.entering, rank, one)
    height, error = inner(t.w, t.entering, 0, 1, rank + 1), _rounding(program, t.w)
    sign, slope = where_greater(height, zero, one, zero - one), one - abs(height)
    slope = where_greater(zero - error - error, slope * live, slope, zero)
    for i in range(rank + 1):
        put(t.u, i, inner(t.entering, t.inverse, i, rank + 1, rank + 1))
    leaving = long_step(t, sign, slope)
    exchange(t, leaving, smaller(vertex, splat(zero, len(program.vertices) - 1)), sign)
    return where_greater(zero, leaving, zero, one)


@inline_kernel
def play_round(
    program: Program, accept: float, reject: float, hints: bool, t: Tableau, at: Lanes
) -> None:
    """Raise each lane's lower bound, then pivot unless that rejects it or it is optimal."""
    rank, zero, one = len(t.x) - 1, splat(t.x, 0), splat(t.x, 1)
    fresh, moved = get(at.status, FRESH), zero
    if bits_greater(fresh, zero):
        _start(program, t, at)
    hinted = fresh if hints else zero
    for k in range(rank + 1):
        put(at.probe, k, where_greater(hinted, zero, get(at.probe, k), get(t.w, k)))
    low, high, lowest, highest = _survey(program, at)
    live = where_greater(get(at.status, LOWER), splat(zero, reject), zero, one)
    for step in range(program.parts):
        guessed = zero if step else hinted  # These lanes try the vertex furthest along the hint.
        if step:
            low, high, lowest, highest = _price_shortlist(program, step == 1, t.w, at)
        vertex = where_greater(high + get(t.w, rank), zero - low - get(t.w, rank), highest, lowest)
        vertex = where_greater(guessed, zero, highest, vertex)
        pivoted, negative = _pivot(program, live, vertex, t), zero
        for i in range(rank + 1):
            negative = negative - smaller(get(t.x, i), zero)
        put(at.status, NEGATIVE, negative)
        moved, live = moved + pivoted, larger(pivoted, guessed * live)
        live = where_greater(negative, splat(zero, accept), live, zero)
        if not bits_greater(live, zero):
            break
    put(at.status, MOVED, larger(moved, hinted))  # After a hint, no pivot does not mean optimal.
    put(at.status, FRESH, zero)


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


@ParallelKernel
def bound_levels(
    start: int,
    stop: int,
    Y: Floats,
    hints: Floats,
    program: Program,
    limits: tuple[float, float],
    out: Bounds,
) -> None:
    """Tighten each row's bounds until upper <= limits[0], lower > limits[1], or no pivot helps.

    An item is a `BATCH` of rows. Their first round probes along their `hints`. As one row is
    settled, the next takes its lane.
    """
    t, at, one = workspace(program)
    row, stop = start * BATCH, min(stop * BATCH, len(Y))
    (accept, reject), order = limits, one.basis.size
    while True:
        busy = 0
        for lane in range(lanes(t.x)):
            if at.rows[lane] >= 0:
                out.pivots[at.rows[lane]] += int(at.status[MOVED, lane])
                going = at.status[MOVED, lane] > 0 and at.status[NEGATIVE, lane] > max(accept, 0.0)
                going &= at.status[LOWER, lane] <= reject
                if not going or out.pivots[at.rows[lane]] > most_pivots(order):
                    _leave(Y, program, limits, t, at, lane, one, out)
            if at.rows[lane] < 0 and row < stop:
                at.rows[lane], at.status[FRESH, lane], at.status[RESET, lane] = row, 1, 1
                for k in range(order - 1):
                    place = k * lanes(t.x) + lane
                    store_scalar(at.y, place, load_scalar(Y, row * Y.shape[1] + k))
                    store_scalar(at.probe, place, load_scalar(hints, row * hints.shape[1] + k))
                at.y[-1, lane], at.probe[-1, lane] = 1, 0
                row += 1
            busy += at.rows[lane] >= 0
        if not busy:
            return
        play_round(program, max(accept, 0.0), reject, True, t, at)
