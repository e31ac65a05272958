"""Whether Markov chains have mixed. Draws have the shape (draws, chains, quantities)."""

import math

import numpy as np

from fastrecover_kernels.jit import Floats

_LEAST_DRAWS = 4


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
