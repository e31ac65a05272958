"""Count the questions and round trips at each batch size: python batch_costs.py [ROWS]."""

import sys

import numpy as np

import fastrecover as fr

n = int(sys.argv[1]) if sys.argv[1:] else 100_000
flat, deep = (fr.datasets.make_clusters(n, m, 5, gamma=0.5, seed=0) for m in (2, 8))
rings = fr.datasets.make_rings(n, 5, gamma=0.05, seed=0)
hull, metric = fr.HullMargin(0.5), fr.MetricMargin(0.05)
CASES = {
    "hull, m = 2": (fr.Recovery, flat, hull, 0),
    "hull, m = 8": (fr.Recovery, deep, hull, 0),
    "hull, m = 8, checked": (fr.Recovery, deep, hull, None),
    "hull, m = 8, pairs": (fr.PairRecovery, deep, hull, 0),
    "metric, rings": (fr.Recovery, rings, metric, 0),
    "nothing assumed, m = 8": (fr.Recovery, deep, None, None),
}


def cost(kind, data, assume, checks, size, seed):
    (X, y), trips = data, 0
    run = kind(X, assume, checks=checks, batch_size=size, seed=seed)
    while len(asked := run.ask()):
        run.tell(asked, y[asked] if kind is fr.Recovery else y[asked[:, 0]] == y[asked[:, 1]])
        trips += 1
    return run.n_queries, trips


for name, case in CASES.items():
    costs = [[cost(*case, size, seed) for seed in range(5)] for size in (1, 8, 64)]
    print(name, *(f"{asked:g} / {trips:g}" for asked, trips in np.median(costs, 1)), sep=" | ")
