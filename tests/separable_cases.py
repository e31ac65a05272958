"""Separable data, runs on it, and an independent LP to judge them by."""

import numpy as np
from scipy.optimize import linprog

import fastrecover as fr


def cells(n, m, k, seed):
    """Uniform rows, labelled by the nearest of k of them."""
    X = np.random.default_rng(seed).random((n, m))
    return X, ((X[:k] ** 2).sum(axis=1) - 2 * X @ X[:k].T).argmin(axis=1)


def run(X, y, k="all", **options):
    assume = fr.Separable(len(np.unique(y)) if k == "all" else k)
    return fr.recover(X, lambda rows: y[rows], assume, **{"checks": 0, "seed": 0, **options})


def exact(X, y, k="all", **options):
    result = run(X, y, k, **options)
    assert (result.labels == y).all()
    assert not result.violations
    return result


def could_be(X, answers, point, label):
    """Whether some hyperplane still splits `label` from each other cluster, with `point` in it."""
    rows, labels = np.array(list(answers)), np.array(list(answers.values()))
    own = np.vstack([X[rows[labels == label]], point])
    for other in set(labels.tolist()) - {label}:
        both = np.vstack([own, X[rows[labels == other]]])
        signs = np.where(np.arange(len(both)) < len(own), -1.0, 1.0)
        A = np.column_stack([both, np.ones(len(both))]) * signs[:, None]
        if linprog(np.zeros(A.shape[1]), A, -np.ones(len(A)), bounds=(None, None)).status == 2:
            return False
    return True
