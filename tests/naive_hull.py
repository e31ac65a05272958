"""Slow, obvious twins of the hull kernels, straight from the definitions."""

import numpy as np
from scipy.optimize import linprog


def level(vertices, point):
    """The least gamma with point = (1 + gamma) p - gamma q for p and q in the hull."""
    V = np.asarray(vertices, float)
    ones = np.ones(len(V))
    equalities = np.block([[V.T, -V.T], [ones, -ones]])
    solved = linprog(np.r_[0 * ones, ones], A_eq=equalities, b_eq=np.r_[point, 1])
    assert solved.status in (0, 2)
    return solved.fun if solved.status == 0 else np.inf


def margins(X, y):
    return {c: min(level(X[y == c], x) for x in X[y != c]) for c in np.unique(y).tolist()}


def closure(X, seeds, gamma):
    members = set(seeds)
    while True:
        V = X[sorted(members)]
        joined = {i for i in range(len(X)) if i not in members and level(V, X[i]) <= gamma}
        if not joined:
            return members
        members |= joined
