"""Uniform points of a hull by hit-and-run, with split R-hat and the effective sample size.

The walk runs in the coordinates that make the minimum-volume enclosing ellipsoid a ball, where it
mixes in O(rank^2) steps. Draws have the shape (draws, chains, coordinates).
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.highs import EqualityProgram, check
from fastrecover.geometry.level import Levels
from fastrecover.geometry.mvee import Rounding, enclose
from fastrecover.tolerances import LEVEL_GAP
from fastrecover.validation import as_count, as_rng
from fastrecover_kernels.convex.walk import Body, Chains, advance
from fastrecover_kernels.jit import Floats
from fastrecover_kernels.simd import WIDTH

_ROUNDING_GAP = 0.01  # Of the ellipsoid. A tighter one would not mix any faster.
_BURN_IN = 2  # Times the default thinning.
_MOST_GROUPS = 32  # Of chains, a group to a thread. It is fixed, so threads never change the draws.
_STEPS_A_BURN_IN, _DRAWS_A_CHAIN = 8, 64  # The least that another chain must be worth.
_LEAST_DRAWS = 4  # A chain needs two halves, each with a variance.
_SLICE = 50_000_000  # Nanoseconds of one group between returns to Python, where Ctrl-C is heard.


class Polytope(Protocol):
    """What the walk reads of a `Hull`."""

    frame: Frame
    solver: str
    n_jobs: int | None


@dataclass(frozen=True, eq=False)
class Walk:
    """The points that hit-and-run drew, and how well its chains mixed.

    Attributes
    ----------
    points : ndarray of shape (n, m)
        Row i comes from chain ``i % chains``.
    chains, burn_in, thin : int
        Each chain takes `burn_in` steps, and then `thin` steps for each point.
    """

    points: Floats = field(repr=False)
    chains: int
    burn_in: int
    thin: int
    _draws: Floats = field(repr=False)

    @cached_property
    def ess(self) -> float:
        """The effective sample size of the worst coordinate; NaN with under 4 points a chain."""
        size = effective_size(self._draws) if self._draws.size else np.inf
        return float(np.minimum(size, len(self.points)))

    @cached_property
    def r_hat(self) -> float:
        """The split R-hat of the worst coordinate. It nears 1 as the chains come to agree."""
        return r_hat(self._draws) if self._draws.size else 1.0


def hit_and_run(hull: Polytope, n: int, thin: int | None = None, seed: Any = None) -> Walk:
    """What `hull.sample` does, with the chains' diagnostics.

    Parameters
    ----------
    hull : Hull
    n : int
        How many points to draw.
    thin : int, optional
        The steps between two points of a chain. The default, 2 rank^2, leaves them nearly
        independent even in a simplex.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same points on any number of threads.

    Examples
    --------
    >>> from fastrecover import Hull
    >>> walk = hit_and_run(Hull([[0, 0], [1, 0], [0, 1]]), 2000, seed=0)
    >>> walk.points.shape, walk.ess > 1000, walk.r_hat < 1.01
    ((2000, 2), True, True)
    """
    frame, n, rng = hull.frame, as_count(n, "n"), as_rng(seed)
    mixing_time = max(1, 2 * frame.rank**2)
    thin = mixing_time if thin is None else as_count(thin, "thin", 1)
    burn_in = _BURN_IN * mixing_time
    # More chains suit more threads, but each pays for a burn-in of its own.
    worthwhile = min(n * thin // (_STEPS_A_BURN_IN * burn_in), n // _DRAWS_A_CHAIN)
    groups = min(worthwhile // WIDTH, _MOST_GROUPS)
    count = WIDTH << max(0, groups.bit_length() - 1)
    draws = np.zeros((-(-n // count), count, frame.rank))
    ball = enclose(frame, _ROUNDING_GAP)
    axes = np.linalg.inv(ball.factor)
    with parallel.limit(hull.n_jobs):
        if draws.size and not (
            hull.solver == "auto" and _by_kernel(frame, ball, axes, draws, burn_in, thin, rng)
        ):
            _by_highs(frame, ball, draws, burn_in, thin, rng)
    points = frame.embed(ball.center + draws.reshape(len(draws) * count, frame.rank)[:n] @ axes)
    return Walk(points, count, burn_in, thin, draws)


def _by_kernel(
    frame: Frame,
    ball: Rounding,
    axes: Floats,
    draws: Floats,
    burn_in: int,
    thin: int,
    rng: np.random.Generator,
) -> bool:
    """Fill in the draws. False if the kernel left a step undecided."""
    length, count, rank = draws.shape
    program = Levels(frame).program(np.float64)
    body = Body(program, ball.center, axes, LEVEL_GAP)
    streams = np.frombuffer(rng.bytes(8 * count), np.uint64).copy()
    chains = Chains(np.zeros((count, rank)), streams, np.zeros(count, np.int64), draws)
    cost = 1000 + rank * (program.table.size + 4 * rank**2)  # Nanoseconds a step.
    size = 1 + int(_SLICE / cost)
    for first in range(-burn_in, length * thin, size):
        last = min(first + size, length * thin)
        parallel.run(
            advance, count // WIDTH, cost * (last - first), body, chains, first, last, thin
        )
        if chains.failed.any():
            return False
    return True


def _by_highs(
    frame: Frame, ball: Rounding, draws: Floats, burn_in: int, thin: int, rng: np.random.Generator
) -> None:
    """Fill in the draws. Each end of a chord is the paper's LP, with weights that sum to 1:

    maximise t    subject to    sum w_j (v_j, 1) - t (line, 0) = (z, 1),    w >= 0, t >= 0
    """
    length, count, rank = draws.shape
    V = (frame.coordinates[:, :rank] - ball.center) @ ball.factor * rank
    matrix = np.pad(np.vstack([V.T, np.ones(len(V))]), ((0, 0), (0, 1)))
    lp = EqualityProgram(matrix, np.append(np.zeros(len(V)), -1.0))

    def reach(z: Floats, line: Floats) -> float:
        for row, value in enumerate(line.tolist()):
            check(lp.highs.changeCoeff(row, len(V), -value))
        return float(lp.solve(np.append(z, 1.0))[0][-1])

    for chain, stream in enumerate(np.random.default_rng(rng.integers(2**63)).spawn(count)):
        z = np.zeros(rank)
        for step in range(-burn_in, length * thin):
            line = stream.standard_normal(z.shape)
            z = z + stream.uniform(-reach(z, -line), reach(z, line)) * line
            if step >= 0 and (step + 1) % thin == 0:
                draws[step // thin, chain] = z / rank


def _split(draws: Floats) -> Floats:
    """Each chain as two, so that a drift shows as a disagreement."""
    half = len(draws) // 2
    return np.concatenate([draws[:half], draws[-half:]], axis=1)


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """Within the chains, and overall."""
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / len(halves)) + halves.mean(axis=0).var(axis=0, ddof=1)


def r_hat(draws: Floats) -> float:
    """The largest split R-hat of the quantities; NaN with under 4 draws a chain."""
    if len(draws) < _LEAST_DRAWS:
        return math.nan
    within, overall = _variances(_split(draws))
    return float(np.sqrt(overall / within).max())


def effective_size(draws: Floats) -> float:
    """The least effective sample size of the quantities; NaN with under 4 draws a chain.

    Autocorrelations are summed in pairs for as long as those stay positive and fall (Geyer's rule).
    """
    if len(draws) < _LEAST_DRAWS:
        return math.nan
    halves = _split(draws)
    length, (within, overall) = len(halves), _variances(halves)
    power = np.abs(np.fft.rfft(halves - halves.mean(axis=0), 2 * length, axis=0)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1), axis=0)[: length - length % 2] / length
    correlation = 1 - (within - covariance) / overall
    correlation[0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0))
    return length * halves.shape[1] / max(1.0, 2 * float(pairs.sum(axis=0).max()) - 1)
