"""The optimal production plan in 100,000 price scenarios, from a few hundred solves.

python milp_scenarios.py [--scenarios N] [--all]

A workshop makes whole batches of six products. Their profits depend linearly on three market
prices, so the scenarios in which one plan is optimal form a convex set.
"""

import argparse
import time

import numpy as np
from scipy.optimize import LinearConstraint, milp

import fastrecover as fr

# Hours that a batch of each product takes on each of three machines, and the hours available.
HOURS = np.array([[5, 3, 7, 4, 6, 2], [2, 6, 3, 5, 4, 7], [4, 4, 2, 6, 3, 5]])
CAPACITY = np.array([31, 29, 26])
# A batch's profit at today's prices, and its change when steel, power or freight doubles in price.
PROFIT = np.array([5200, 5500, 5900, 6100, 6400, 5600])
EXPOSURE = -100 * np.array([[31, 4, 12, 25, 9, 6], [5, 22, 28, 7, 11, 16], [8, 13, 3, 10, 27, 19]])


def scenarios(count):
    """Relative changes of the three prices."""
    return np.random.default_rng(0).normal(0, 0.08, (count, 3))


def solve(prices):
    """The optimal plan, by HiGHS. The gap is 0, as a nearly optimal plan is not a convex label."""
    solution = milp(
        -(PROFIT + prices @ EXPOSURE),
        constraints=LinearConstraint(HOURS, ub=CAPACITY),
        integrality=1,
        options={"mip_rel_gap": 0},
    )
    return " ".join(str(round(batches)) for batches in solution.x)


def main():
    parser = argparse.ArgumentParser(description="Solve a MILP in few of many price scenarios.")
    parser.add_argument("--scenarios", type=int, default=100_000)
    parser.add_argument("--all", action="store_true", help="also solve them all, and compare")
    args = parser.parse_args()
    X, seconds = scenarios(args.scenarios), []

    def oracle(rows):
        start = time.perf_counter()
        plans = [solve(X[row]) for row in rows]
        seconds.append(time.perf_counter() - start)
        return plans

    start = time.perf_counter()
    result = fr.recover(X, oracle, fr.Separable(), seed=0)
    elapsed, solving = time.perf_counter() - start, sum(seconds)
    print(result)
    for plan, count in zip(result.classes, np.bincount(result.codes), strict=True):
        print(f"  plan {plan}: {count:,} scenarios")
    print(
        f"Recovery: {result.n_queries:,} solves, {elapsed:.1f} s, of which {solving:.1f} s solving."
    )
    if args.all:
        wrong = np.count_nonzero(result.labels != np.array(oracle(range(len(X))), object))
        print(
            f"Every scenario: {len(X):,} solves, {seconds[-1]:.1f} s. Plans that differ: {wrong}."
        )
    else:
        estimate = solving / result.n_queries * len(X)
        print(f"Every scenario: {len(X):,} solves, about {estimate:,.0f} s at that rate.")
    return result


if __name__ == "__main__":
    main()
