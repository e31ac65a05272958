"""What one wrong same-cluster answer costs, wherever in a run it comes: python -m bench.slips"""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import fastrecover as fr
from bench.timing import print_table

RUNS = 40


def run(X: Any, y: Any, assume: Any, slip: int | None = None, **options: Any) -> fr.Result:
    """A run whose oracle is wrong in question number `slip`, from 0, and in no other."""
    asked: list[tuple[int, int]] = []

    def same(i: int, j: int) -> bool:
        asked.append((i, j))
        return bool(y[i] == y[j]) != (len(asked) - 1 == slip)

    with warnings.catch_warnings(action="ignore"):
        return fr.recover(X, fr.SameClusterOracle(same), assume, **options)


def share_wrong(codes: Any, y: Any) -> float:
    """Under the best one-to-one match of clusters, so that splits and mergers both count."""
    table = np.zeros((codes.max() + 2, y.max() + 1))
    np.add.at(table, (codes, y), 1)
    return float(1 - table[linear_sum_assignment(table[:-1], maximize=True)].sum() / len(y))


def measure(X: Any, y: Any, assume: Any, runs: int = RUNS) -> list[Any]:
    """Half of the slips turn a "same" into a "different", and half the reverse."""
    rng, clean, slipped, failed = np.random.default_rng(0), [], [], 0
    for seed in range(runs // 10):
        answers = np.array([*run(X, y, assume, seed=seed).answers.values()])
        for same in [True, False] * 5:
            result = run(X, y, assume, rng.choice(np.flatnonzero(answers == same)), seed=seed)
            clean.append(len(answers))
            slipped.append(result.n_queries)
            failed += share_wrong(result.codes, y) > 0.01
    return [f"{failed} of {runs}", *(f"{np.mean(each):,.0f}" for each in (clean, slipped))]


def main() -> None:
    clusters, hull, metric = fr.datasets.make_clusters, fr.HullMargin, fr.MetricMargin
    cases = {
        "m = 3, k = 4": (clusters(8000, 3, 4, 1, seed=0), hull(1)),
        "m = 8, k = 6": (clusters(8000, 8, 6, 0.5, seed=1), hull(0.5)),
        "m = 2, k = 20": (clusters(8000, 2, 20, 0.3, seed=2), hull(0.3)),
        "5 rings": (fr.datasets.make_rings(8000, 5, 0.05, seed=3), metric(0.05)),
    }
    print_table(
        ["Data", "Assumed", "Over 1% wrong", "Questions with no slip", "With one"],
        (
            [name, f"`{assume}`" if assume else "Nothing", *measure(X, y, assume)]
            for name, ((X, y), stated) in cases.items()
            for assume in (stated, None)
        ),
    )


if __name__ == "__main__":
    main()
