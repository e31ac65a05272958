"""scikit-learn's nearest equivalent of each member of the stack, with the same settings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading

from fastrecover.learning import linear, members
from fastrecover.learning.graph import Propagation
from fastrecover.learning.members import LEAST_SHARE, Fit, Member
from fastrecover.learning.model import Rows


def _fit(score: Callable[[Any], Any], codes: Any, k: int) -> Fit:
    """`score` has a column for each code that was seen, or for two codes, only their difference."""

    def scorer(rows: Rows) -> Any:
        table = np.zeros((len(rows.Z), k), np.float32)
        if len(table):
            scores = score(rows.Z)
            table[:, np.unique(codes)] = scores if scores.ndim == 2 else np.outer(scores, [0, 1])
        return table

    return Fit(scorer)


class _Library(Member):
    def __init__(self, *unused: Any) -> None:
        pass


class Logistic(_Library):
    weight = linear.Linear.weight

    def fit(self, pool: Rows, training: Rows, codes: Any, k: int) -> Fit:
        model = LogisticRegression(C=linear._SHARP * pool.Z.shape[1], solver="newton-cholesky")
        return _fit(model.fit(training.Z, codes).decision_function, codes, k)


class NystroemRidge(_Library):
    weight = members.KernelRidge.weight / 2  # Its targets are -1 and 1.

    def fit(self, pool: Rows, training: Rows, codes: Any, k: int) -> Fit:
        size = min(len(codes), members._MOST_LANDMARKS)
        features = Nystroem(gamma=1 / members._BANDWIDTH, n_components=size, random_state=0)
        model = make_pipeline(features, RidgeClassifier(members._RIDGE))
        return _fit(model.fit(training.Z, codes).decision_function, codes, k)


class Spreading(_Library):
    weight = Propagation.weight

    def fit(self, pool: Rows, training: Rows, codes: Any, k: int) -> Fit:
        known, positions = np.full(len(pool.Z), -1), pool.find(training.numbers)
        known[positions[positions >= 0]] = codes[positions >= 0]
        model = LabelSpreading("knn", n_neighbors=10, alpha=0.9).fit(pool.Z, known)
        return _fit(lambda Z: np.log(np.nan_to_num(model.predict_proba(Z)) + LEAST_SHARE), codes, k)


class Trees(_Library):
    weight, most_columns = members.ExtraTrees.weight, members.ExtraTrees.most_columns

    def fit(self, pool: Rows, training: Rows, codes: Any, k: int) -> Fit:
        tries = min(1.0, 2 / np.sqrt(pool.Z.shape[1]))
        model = ExtraTreesClassifier(members._TREES, max_features=tries, random_state=len(codes))
        model.fit(training.Z, codes)
        return _fit(lambda Z: np.log(model.predict_proba(Z) + LEAST_SHARE), codes, k)
