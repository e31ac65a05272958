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


@inline_kernel
def uniform(streams: Ints, which: int) -> float:
    """The next number in [0, 1) from one of some uint64 generators."""
    streams[which] += GOLDEN
    return (mix(streams[which]) >> np.uint64(11)) * 2.0**-53


@kernel
def hashed_uniform(rows: Ints, salt: int) -> Floats:
    """A uniform number in [0, 1) for each row index, which depends only on it and `salt`."""
    out, stream = np.empty(rows.size), np.empty(1, np.uint64)
    for i in range(rows.size):
        stream[0] = mix(np.uint64(salt)) + np.uint64(rows[i] - 1) * GOLDEN
        out[i] = uniform(stream, 0)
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


@kernel
def hash_values(values: Floats, first: int) -> np.uint64:
    """The sum modulo 2**64 of a hash of each flat value with its index, counted from `first`.

    At one index the hash is a bijection, so changing a single value always changes the sum. As
    it is a sum, the blocks of a table can be hashed apart.
    """
    total = np.uint64(0)
    for i in range(values.size):
        bits = np.float64(values[i] + 0.0).view(np.uint64)  # Adding 0 makes -0.0 equal 0.0.
        total += mix(bits ^ (np.uint64(first + i + 1) * GOLDEN))
    return total
