"""What each outlier score adds: python -m bench.outliers [--data FOLDER] [--seed FIRST]

A class is hidden by giving its rows the labels of their nearest other rows. A search succeeds if
one of them is among its first 24 rows. FOLDER holds real/ and public/, as in docs/benchmarks.md.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bench.questions import load
from bench.timing import print_table
from fastrecover.learning.outlier_scores import SCORES
from fastrecover.learning.outliers import find_outliers, in_turn
from fastrecover.metrics.pseudometrics import EUCLIDEAN
from fastrecover.points import as_points

ASKED = 24
Case = tuple[Any, Any, Any]  # X, its codes, and which rows are foreign.
Maker = Callable[[np.random.Generator], Case]

SHAPES: dict[str, Callable[[np.random.Generator, int, int], Any]] = {
    "Gaussian": lambda rng, n, m: rng.normal(size=(n, m)),
    "Box": lambda rng, n, m: rng.uniform(-1, 1, (n, m)),
    "Student's t, 3 degrees": lambda rng, n, m: (
        rng.normal(size=(n, m)) / np.sqrt(rng.chisquare(3, (n, 1)))
    ),
    "Log-normal": lambda rng, n, m: rng.lognormal(0, 0.7, (n, m)),
    "Mixture of 6": lambda rng, n, m: (
        rng.normal(size=(n, m)) + 6 * rng.normal(size=(6, m))[rng.integers(6, size=n)]
    ),
}


def beside(shape: str, n: int, m: int, size: int, rng: np.random.Generator) -> Case:
    """Three classes, and `size` rows past all but 0.1% of the first, in a random direction.

    The gap is 0.1 to 0.4 of that class's width. The group has 0.03 to 0.3 times its spread.
    """
    codes = np.r_[np.zeros(size, int), rng.integers(3, size=n - size)]
    X, direction = SHAPES[shape](rng, n, m), rng.normal(size=m)
    direction /= np.linalg.norm(direction)
    own = X[size:][codes[size:] == 0]
    centre = np.median(own, axis=0)
    low, high = np.quantile((own - centre) @ direction, [0.001, 0.999])
    spread = 0.03 * 10 ** rng.random() * own.std(axis=0)
    start = own[rng.integers(len(own))]
    start += direction * (
        high + rng.uniform(0.1, 0.4) * (high - low) - (start - centre) @ direction
    )
    X[:size] = start + spread * rng.normal(size=(size, m))
    mixing = np.linalg.qr(rng.normal(size=(m, m)))[0] * np.geomspace(1, 30, m)
    return (X + 1000 * codes[:, None]) @ mixing, codes, np.arange(n) < size


def in_a_hole(n: int, m: int, size: int, rng: np.random.Generator) -> Case:
    """A cube with a round hole off its centre, and `size` rows in the middle of that."""
    X, centre = rng.uniform(-1, 1, (2 * n, m)), rng.uniform(-0.4, 0.4, m)
    X = X[np.linalg.norm(X - centre, axis=1) > 0.15 * m][:n]
    X[:size] = centre + 0.02 * rng.normal(size=(size, m))
    return X, np.zeros(n, int), np.arange(n) < size


def off_a_grid(n: int, m: int, size: int, rng: np.random.Generator) -> Case:
    """Whole numbers up to 9, and `size` rows with a 10 in one column."""
    X = rng.integers(10, size=(n, m)).astype(float)
    X[:size, rng.integers(m)] = 10
    return X, np.zeros(n, int), np.arange(n) < size


def thinned(path: Path, size: int, rng: np.random.Generator) -> Case:
    """A real set with a random class cut down to `size` rows."""
    X, y = load(path)
    hidden = np.flatnonzero(y == rng.choice(np.unique(y)))
    few, rest = (
        X[rng.permutation(hidden)[:size]].astype(float),
        np.delete(np.arange(len(y)), hidden),
    )
    X, codes = X[rest].astype(float), np.unique(y[rest], return_inverse=True)[1]
    codes = np.r_[codes[EUCLIDEAN.between(few, X).argmin(axis=1)], codes]
    return np.vstack([few, X]), codes, np.arange(len(codes)) < len(few)


def cases(data: Path | None) -> Iterator[tuple[str, list[Maker]]]:
    sizes, widths = (1, 3, 30), (2, 4, 8, 16, 64)
    for shape in SHAPES:
        yield shape, [partial(beside, shape, 5000, *each) for each in product(widths, sizes)]
    for size in sizes:
        makers: list[Maker] = [
            partial(beside, shape, 5000, m, size) for shape, m in product(SHAPES, (3, 8, 32))
        ]
        yield f"Any of those shapes, {size} foreign", makers
    for n in 30_000, 300_000:
        makers = [partial(beside, shape, n, m, 3) for shape, m in product(SHAPES, (2, 4, 8))]
        yield f"Any of those shapes, 3 foreign, n = {n:,}", makers
    for name, make, ms in (
        ("In a hole", in_a_hole, (2, 3, 4)),
        ("Off a grid", off_a_grid, (2, 4, 8)),
    ):
        yield name, [partial(make, *each) for each in product((3000, 100_000), ms, sizes)]
    for names in REAL if data else ():
        paths = [Path(data or "", f"{name}.npz") for name in names]
        makers = [partial(thinned, *each) for each in product(paths, sizes)]
        yield ", ".join(path.stem for path in paths), makers * -(-12 // len(makers))


REAL = [
    ["real/shuttle"],
    ["real/pendigits", "real/letter", "public/statlog"],
    ["real/mnist", "real/pbmc"],
    ["real/banking77", "real/agnews"],
    ["public/chameleon_t7_10k", "public/s1", "public/isolation", "public/birch2"],
]


def search(case: Case, rng: np.random.Generator) -> list[list[int]]:
    """Each score's own ranking, with five answers in each class."""
    X, codes, foreign = case
    k, own = codes.max() + 1, rng.permutation(np.flatnonzero(~foreign))
    answered = np.concatenate([own[codes[own] == code][:5] for code in range(k)])
    seed, points, codes = rng.integers(2**32), as_points(X), codes.astype(np.int32)
    return [
        find_outliers(points, codes, answered, [None] * k, np.random.default_rng(seed), [score])
        for score in SCORES
    ]


def successes(case: Case, rng: np.random.Generator) -> list[bool]:
    """Whether a foreign row is found by all the scores, by each alone, and without each."""
    rankings = search(case, rng)
    choices = [rankings, *([each] for each in rankings)]
    choices += [[other for other in rankings if other is not each] for each in rankings]
    return [case[2][in_turn(chosen)[:ASKED]].any() for chosen in choices]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=1000)
    options, rows, totals = parser.parse_args(), [], []
    rng = np.random.default_rng(options.seed)
    for name, makers in cases(options.data):
        found = np.sum([successes(make(rng), rng) for make in makers], axis=0)
        totals.append([len(makers), *found])
        rows.append(name)
    counts, size = [*totals, np.sum(totals, axis=0)], len(SCORES)
    print_table(
        ["Input", "Runs", "All", *(score.__name__.replace("_", " ") for score in SCORES)],
        (
            [name, runs, every, *(f"{each[i]} / {each[size + i]}" for i in range(size))]
            for name, (runs, every, *each) in zip([*rows, "Total"], counts, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
