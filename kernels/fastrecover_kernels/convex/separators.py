"""Gaussian summaries of the hyperplanes that separate two clusters, by expectation propagation.

The normals w with w.g > 0 for every signed answer g form a cone, the version space. Expectation
propagation (the Bayes point machine) fits a Gaussian to a standard normal prior cut down to that
cone, with one factor, or site, for each answer. The covariance is kept as a square root, so a cone
of width 1e-12 is as easy as a wide one.

Nothing here is a proof. The summaries choose questions, and coordinates for the proofs.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Bools, Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import WIDTH, dot, load, load_scalar, splat, store, total

PRECISION, SHIFT, DEVIATION = range(3)  # A site's parameters, and the last deviation of its w.g.
_BLUR = 1e-28  # The variance of a site's step. It keeps contradictory answers finite.
_IDLE = 3.5  # An answer this many deviations inside the cone cuts off nothing that matters.
_SETTLED = 0.05  # A sweep that moves the mean by fewer deviations than this is the last.
_NEGLIGIBLE = 0.01  # A smaller move is not worth the update of the covariance.
_SWEEPS = 60  # A limit for answers that no hyperplane splits, where the sweeps never settle.
_NO_JUNCTION = 2.0  # A second rival that trails by more deviations than this counts as this.
_TAIL = -25.0  # Below this, the normal distribution's tail is taken from its asymptotic series.


class Posteriors(NamedTuple):
    """For each pair of clusters a < b, at b (b - 1) / 2 + a. D is d padded to whole vectors."""

    means: Floats  # (pairs, D): positive on b
    roots: Floats  # (pairs, d, D): R, with covariance R @ R.T


@inline_kernel
def _pair(a: int, b: int) -> int:
    return (max(a, b) * (max(a, b) - 1) >> 1) + min(a, b)


@inline_kernel
def _mean(Y: Floats, row: int, p: Posteriors, pair: int) -> float:
    """Of w.y."""
    return dot(Y, row * Y.shape[1], p.means, pair * Y.shape[1], Y.shape[1])


@inline_kernel
def _variance(Y: Floats, row: int, roots: Floats, pair: int, u: Floats) -> float:
    """Of w.y. Leaves R.T @ y in u."""
    _, d, size = roots.shape
    squares = splat(u, 0)
    for at in range(0, size, WIDTH):
        acc = splat(u, 0)
        for i in range(d):
            factor = splat(u, load_scalar(Y, row * size + i))
            acc = acc + factor * load(roots, (pair * d + i) * size + at)
        store(u, at, acc)
        squares = squares + acc * acc
    return total(squares)


@inline_kernel
def _refit(
    Y: Floats, row: int, sign: int, site: Floats, p: Posteriors, at: int, u: Floats
) -> float:
    """Match the moments of one site. Returns by how many deviations that changed the Gaussian."""
    mean = sign * _mean(Y, row, p, at)
    if site[PRECISION] == 0 and mean > _IDLE * site[DEVIATION] > 0:
        return 0.0
    variance = _variance(Y, row, p.roots, at, u)
    site[DEVIATION] = math.sqrt(variance)
    cavity = 1 / variance - site[PRECISION]
    if not 0 < cavity < np.inf:
        return 0.0
    centre, spread = (mean / variance - site[SHIFT]) / cavity, math.sqrt(1 / cavity + _BLUR)
    z = centre / spread
    ratio, kept = -z - 1 / z, 1 / (z * z)
    if z > _TAIL:
        ratio = math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
        kept = 1 - ratio * (z + ratio)
    new_mean = centre + ratio / (cavity * spread)
    new_variance = (kept / cavity + _BLUR) / (cavity * spread * spread)
    stretch = math.sqrt(new_variance / variance) - 1
    change = abs(new_mean - mean) / site[DEVIATION] + abs(stretch)
    if not _NEGLIGIBLE < change < np.inf:
        return 0.0
    site[PRECISION] = 1 / new_variance - cavity
    site[SHIFT] = new_mean / new_variance - centre * cavity
    _, d, size = p.roots.shape
    for i in range(d):
        start = (at * d + i) * size
        gain = dot(p.roots, start, u, 0, size) / variance
        p.means[at, i] += sign * gain * (new_mean - mean)
        for part in range(0, size, WIDTH):
            step = splat(u, gain * stretch) * load(u, part)
            store(p.roots, start + part, load(p.roots, start + part) + step)
    return change


@kernel
def propagate(Y: Floats, codes: Ints, first: int, sites: Floats, p: Posteriors) -> Bools:
    """Take in the answers from `first` on. `sites` is (answers, clusters, 3).

    Returns the (b, a) whose mean fails to separate b's answers from a's.
    """
    k, u = sites.shape[1], np.zeros(Y.shape[1])
    moved, failed = np.zeros((k, k), np.bool_), np.zeros((k, k), np.bool_)
    for row in range(first, len(codes)):
        for other in range(k):
            a, b = min(codes[row], other), max(codes[row], other)
            if a != b:
                sign, at = 1 if other == a else -1, _pair(a, b)
                change = _refit(Y, row, sign, sites[row, other], p, at, u)
                moved[b, a] |= change > 0 or not sign * _mean(Y, row, p, at) > 0
    rows = np.zeros(len(codes), np.int64)
    for b in range(k):
        for a in range(b):
            count, at = 0, _pair(a, b)
            for row in range(len(codes) if moved[b, a] else 0):
                rows[count] = row
                count += codes[row] == a or codes[row] == b
            for _ in range(_SWEEPS if count else 0):
                change, least = 0.0, np.inf
                for row in rows[:count]:
                    sign, site = 1 if codes[row] == b else -1, sites[row, a + b - codes[row]]
                    change = max(change, _refit(Y, row, sign, site, p, at, u))
                for row in rows[:count]:
                    least = min(least, (1 if codes[row] == b else -1) * _mean(Y, row, p, at))
                failed[b, a] = not least > 0
                if change < _SETTLED and least > 0:
                    break
    return failed


@inline_kernel
def _lead(Y: Floats, row: int, c: int, j: int, p: Posteriors, u: Floats) -> float:
    """By how many deviations a row lies on c's side of the hyperplane between c and j."""
    at = _pair(c, j)
    lead = _mean(Y, row, p, at) / math.sqrt(_variance(Y, row, p.roots, at, u))
    return lead if c > j else -lead


@inline_kernel
def _closest_rivals(
    Y: Floats, row: int, winner: int, possible: Bools, p: Posteriors, u: Floats, leads: Floats
) -> tuple[int, float, float]:
    k, border, least, second = len(leads), -1, np.inf, _NO_JUNCTION
    for j in range(k):
        leads[j] = _lead(Y, row, winner, j, p, u) if possible[row, j] and j != winner else np.inf
    for _ in range(k):  # A third cluster can only raise a lead, so rivals go from the lowest up.
        j, best, limit = -1, winner, max(least, second)
        lead = limit
        for other in range(k):
            if leads[other] < lead:
                j, lead = other, leads[other]
        if j < 0:
            break
        leads[j] = np.inf
        for third in range(k):
            if third != j and third != winner and lead < limit:
                other_lead = _lead(Y, row, third, j, p, u)
                if other_lead > lead:
                    best, lead = third, other_lead
        second = min(second, max(least, lead))
        if lead < least:
            border, least = best * k + j, lead
    return border, least, second


@ParallelKernel
def contest(
    start: int, stop: int, Y: Floats, rows: Ints, possible: Bools, p: Posteriors, out: Floats
) -> None:
    """out[0] is the winner of a knockout among each row's possible clusters. If `out` has room,
    three follow: the border that is hardest to settle, as k times a cluster plus the rival that it
    leads most; that lead; and the same lead over the next rival."""
    u, leads = np.zeros(Y.shape[1]), np.zeros(possible.shape[1])
    for i in range(start, stop):
        row, winner = rows[i], -1
        for j in range(len(leads)):
            if possible[row, j] and (winner < 0 or _mean(Y, row, p, _pair(j, winner)) > 0):
                winner = j
        out[0, i] = winner
        if len(out) > 1:
            out[1, i], out[2, i], out[3, i] = _closest_rivals(Y, row, winner, possible, p, u, leads)


@ParallelKernel
def leads_over(
    start: int, stop: int, Y: Floats, rows: Ints, rival: int, p: Posteriors, out: Floats
) -> None:
    """For each row, every cluster's lead over `rival`."""
    u = np.zeros(Y.shape[1])
    for c in range(out.shape[1]):
        for i in range(start, stop):
            out[i, c] = 0.0 if c == rival else _lead(Y, rows[i], c, rival, p, u)
