"""What a user would run instead, with nothing assumed. Each returns its questions and labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import beta
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

MODELS: dict[str, Callable[[int], Any]] = {
    "text": lambda seed: LogisticRegression(C=30, max_iter=200),
    "trees": lambda seed: ExtraTreesClassifier(100, random_state=seed, n_jobs=-1),
    "linear": lambda seed: make_pipeline(StandardScaler(), LogisticRegression(C=1e3, max_iter=500)),
}


@threadpool_limits.wrap(1, "blas")  # On two cores, a threaded BLAS makes it many times slower.
def margin_sampling(X: Any, y: Any, kind: str, max_error: float, seed: int) -> tuple[int, Any]:
    """Batches that grow by a sixth, until a held-out sample lets the surest rows be trusted.

    The sample sets the threshold by a Clopper-Pearson bound at 95%. It is reused in every round,
    so this breaks its bound a little more often than that.
    """
    n, order = len(y), np.random.default_rng(seed).permutation(len(y))
    held, asked = order[: int(min(8 / max_error, n / 4))], np.zeros(n, bool)
    training = order[len(held) : len(held) + 32]
    while True:
        asked[held] = asked[training] = True
        left, batch = np.flatnonzero(~asked), max(32, len(training) // 6)
        labels, margins = np.full(n, y[training[0]]), np.zeros(n)
        if len(set(y[training])) > 1:
            model = MODELS[kind](seed).fit(X[training], y[training])
            shares = model.predict_proba(X)
            labels = model.classes_[shares.argmax(axis=1)]
            margins = np.diff(np.partition(shares, -2)[:, -2:])[:, 0]
        left = left[np.argsort(margins[left], kind="stable")]
        # The most held-out errors that leave the trusted rows within the bound.
        errors = np.sort(margins[held][labels[held] != y[held]])[::-1]
        counts = np.arange(len(held))
        bounds = beta.ppf(0.95, counts + 1, len(held) - counts) * len(left)
        spare = np.count_nonzero(bounds <= max_error * n) - 1
        threshold = np.inf if spare < 0 else errors[spare] if spare < len(errors) else -np.inf
        doubted = left[margins[left] <= threshold]
        if len(doubted) <= batch:
            asked[doubted] = True
            return int(asked.sum()), np.where(asked, y, labels)
        training = np.append(training, left[:batch])


def bargain(guess: Any, score: Any, y: Any, max_error: float, seed: int) -> tuple[int, Any]:
    """BARGAIN's accuracy target, from its authors' package."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    class Cheap(Proxy):
        def proxy_func(self, row: Any) -> tuple[Any, float]:
            return guess[int(row)], score[int(row)]

    class Costly(Oracle):
        def oracle_func(self, row: Any, cheap: Any) -> tuple[bool, Any]:
            return y[int(row)] == cheap, y[int(row)]

    cascade = BARGAIN_A(Cheap(False), Costly(False), 1 - max_error, 0.05, verbose=False, seed=seed)
    labels, asked = cascade.process([*range(len(y))], return_oracle_usage=True)
    return sum(asked), np.array(labels)
