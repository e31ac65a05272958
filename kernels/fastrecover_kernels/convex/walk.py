"""Hit-and-run in a hull that lies within the unit ball.

A step needs a uniform point of a chord, but not the chord's ends. Draw from the ball's chord, and
after each miss cut the bracket at the miss: by convexity it keeps all of the hull's chord, so the
first hit is exactly uniform (the shrinkage step of slice sampling). Each test is the level LP,
warm-started from the test before. One chain runs in each lane of a vector, at its own pace.
"""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.convex.level import (
    FRESH,
    LOWER,
    MOVED,
    NEGATIVE,
    RESET,
    Lanes,
    Program,
    Solution,
    most_pivots,
    play_round,
    refine,
    workspace,
)
from fastrecover_kernels.convex.simplex import Tableau
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel
from fastrecover_kernels.rows import uniform
from fastrecover_kernels.simd import WIDTH

_REFRESH = 512  # Pivots after which a basis starts afresh, before its inverse has drifted.
_MOST_MISSES = 200  # In one step. Each cuts the bracket, which is far below rounding by then.


class Body(NamedTuple):
    """The point z of the unit ball has the coordinates `center + z @ axes` in `program`."""

    program: Program
    center: Floats
    axes: Floats
    slack: float  # The level up to which a point is inside.


class Chains(NamedTuple):
    """The state of each chain, and the draws so far."""

    positions: Floats  # (chains, rank)
    streams: Ints  # (chains,) uint64
    failed: Ints  # (chains,): nonzero once an LP was left undecided, which stops the chain
    draws: Floats  # (draws, chains, rank)


class Steps(NamedTuple):
    """The step that each lane has under way, along the line z + t line."""

    line: Floats  # (WIDTH, rank)
    origin: Floats  # The same line in the program's coordinates, as origin + t along
    along: Floats
    bracket: Floats  # (WIDTH, 3): the least t, the greatest, and the one on trial
    trial: Floats  # (WIDTH, R): the point on trial
    number: Ints  # (WIDTH,): of the step
    misses: Ints
    pivots: Ints  # In this trial
    age: Ints  # Pivots since the basis was fresh


@inline_kernel
def _gaussian(streams: Ints, chain: int, out: Floats) -> None:
    """Marsaglia's polar method."""
    for i in range(0, out.size, 2):
        a = b = square = 0.0
        while not 0 < square < 1:
            a, b = 2 * uniform(streams, chain) - 1, 2 * uniform(streams, chain) - 1
            square = a * a + b * b
        scale = np.sqrt(-2 * np.log(square) / square)
        out[min(i + 1, out.size - 1)], out[i] = b * scale, a * scale


@inline_kernel
def _begin_step(body: Body, chains: Chains, chain: int, s: Steps, lane: int) -> None:
    """Begin a step: draw a direction, and bracket the chord by the unit sphere."""
    z, line = chains.positions[chain], s.line[lane]
    origin, along = s.origin[lane], s.along[lane]
    _gaussian(chains.streams, chain, line)
    a, b, c = 0.0, 0.0, -1.0
    for i in range(z.size):
        a, b, c = a + line[i] * line[i], b + line[i] * z[i], c + z[i] * z[i]
        origin[i], along[i] = body.center[i], 0.0
    for i in range(z.size):
        for j in range(z.size):
            origin[j] += z[i] * body.axes[i, j]
            along[j] += line[i] * body.axes[i, j]
    root = np.sqrt(b * b - a * min(c, 0.0))
    s.bracket[lane, 0], s.bracket[lane, 1], s.misses[lane] = (-b - root) / a, (root - b) / a, 0


@inline_kernel
def _begin_trial(chains: Chains, chain: int, s: Steps, at: Lanes) -> None:
    """Put a uniform point of the bracket on trial."""
    lane, order = chain % WIDTH, len(at.y)
    low, high = s.bracket[lane, 0], s.bracket[lane, 1]
    s.bracket[lane, 2] = low + (high - low) * uniform(chains.streams, chain)
    for i in range(order - 1):
        s.trial[lane, i] = s.origin[lane, i] + s.bracket[lane, 2] * s.along[lane, i]
        at.y[i, lane] = s.trial[lane, i]
    at.y[order - 1, lane], at.status[FRESH, lane], s.pivots[lane] = 1, 1, 0
    if s.age[lane] >= _REFRESH:
        s.age[lane], at.status[RESET, lane] = 0, 1


@inline_kernel
def _finish_trial(
    body: Body,
    chains: Chains,
    chain: int,
    thin: int,
    s: Steps,
    t: Tableau,
    at: Lanes,
    one: Solution,
) -> None:
    """Act on a finished trial: move there and begin the next step, or cut the bracket."""
    lane, inside = chain % WIDTH, False
    if not at.status[LOWER, lane] > 0:
        for i in range(one.basis.size):
            one.basis[i], one.weights[i] = int(t.basis[i, lane]), t.x[i, lane]
        V, inverse = body.program.vertices, t.inverse[:, :, lane]
        inside = refine(s.trial, lane, V, inverse, body.slack, one) <= body.slack
        chains.failed[chain] += not inside
    move, number = s.bracket[lane, 2], s.number[lane]
    if not inside:
        s.bracket[lane, int(move >= 0)] = move
        s.misses[lane] += 1
        chains.failed[chain] += s.misses[lane] > _MOST_MISSES
        return
    kept = number >= 0 and (number + 1) % thin == 0
    for i in range(body.center.size):
        chains.positions[chain, i] += move * s.line[lane, i]
        if kept:
            chains.draws[number // thin, chain, i] = chains.positions[chain, i]
    s.number[lane] += 1
    _begin_step(body, chains, chain, s, lane)


@ParallelKernel
def advance(
    start: int, stop: int, body: Body, chains: Chains, first: int, last: int, thin: int
) -> None:
    """Take steps `first` to `last`. Those below 0 are burn-in, and every `thin`-th other is kept.

    An item is a group of `WIDTH` chains, one in each lane.
    """
    program, rank = body.program, body.center.size
    t, at, one = workspace(program)
    counts, lines = np.zeros((4, WIDTH), np.int64), np.zeros((3, WIDTH, rank))
    bracket, trial = np.zeros((WIDTH, 3)), np.zeros((WIDTH, program.vertices.shape[1]))
    s = Steps(
        lines[0], lines[1], lines[2], bracket, trial, counts[0], counts[1], counts[2], counts[3]
    )
    for group in range(start, stop):
        base = group * WIDTH
        for lane in range(WIDTH):
            s.number[lane], s.age[lane] = first, _REFRESH
            _begin_step(body, chains, base + lane, s, lane)
            _begin_trial(chains, base + lane, s, at)
        busy = WIDTH
        while busy:
            play_round(body.program, 0.0, 0.0, False, t, at)
            busy = 0
            for lane in range(WIDTH):
                if s.number[lane] < last and not chains.failed[base + lane]:
                    busy += 1
                    s.pivots[lane] += int(at.status[MOVED, lane])
                    s.age[lane] += max(1, int(at.status[MOVED, lane]))
                    going = at.status[MOVED, lane] > 0 and at.status[NEGATIVE, lane] > 0
                    if not going or s.pivots[lane] > most_pivots(len(t.x)):
                        _finish_trial(body, chains, base + lane, thin, s, t, at, one)
                        if s.number[lane] < last:
                            _begin_trial(chains, base + lane, s, at)
