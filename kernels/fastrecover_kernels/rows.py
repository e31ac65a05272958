"""Plain passes over rows: finding a value that is not finite, and hashing with SplitMix64."""

import numpy as np

from fastrecover_kernels.jit import Bools, Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import lanes, load, splat, total

RUN = 4096  # Values that share one flag, so that the flags take no memory to speak of.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: SplitMix64's increment.


@ParallelKernel
def flag_nonfinite(start: int, stop: int, values: Floats, bad: Bools) -> None:
    """bad[i] says whether the i-th run of `RUN` of the flat `values` has a NaN or an infinity."""
    width, zero = lanes(values), splat(values, 0)
    for run in range(start, stop):
        low, high = run * RUN, min((run + 1) * RUN, values.size)
        whole = high - (high - low) % width
        poison = zero  # 0 * x is NaN exactly when x is not finite.
        for i in range(low, whole, width):
            poison = poison + zero * load(values, i)
        tail = total(poison)
        for i in range(whole, high):
            tail += 0 * values[i]
        bad[run] = tail != 0


@inline_kernel
def mix(value: np.uint64) -> np.uint64:
    """A bijection of 64-bit words in which every input bit moves every output bit (SplitMix64)."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def hashed_uniform(rows: Ints, salt: int) -> Floats:
    """A uniform number in [0, 1) for each row index, which depends only on it and `salt`."""
    out = np.empty(rows.size)
    base = mix(np.uint64(salt))
    for i in range(rows.size):
        word = mix(base + np.uint64(rows[i]) * GOLDEN)
        out[i] = (word >> np.uint64(11)) * 2.0**-53
    return out


@kernel
def fingerprints(X: Floats) -> Ints:
    """A 64-bit hash of each row's values, in which -0.0 is 0.0."""
    out = np.empty(len(X), np.uint64)
    for i in range(len(X)):
        word = np.uint64(0)
        for j in range(X.shape[1]):
            bits = np.float64(X[i, j] + 0.0).view(np.uint64)
            word = mix(word + bits + GOLDEN)
        out[i] = word
    return out
