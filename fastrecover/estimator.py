"""Recovery as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastrecover import parallel
from fastrecover.points import as_points
from fastrecover.results.result import decode
from fastrecover.run.recover import recover

try:
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    message = "ClusterRecovery needs scikit-learn: pip install 'fastrecover[sklearn]'"
    raise ImportError(message) from error


class ClusterRecovery(BaseEstimator):
    """Label X by asking an oracle, and predict only what the answers prove.

    The parameters are those of `recover`, with `random_state` for `seed`.

    Attributes
    ----------
    labels_, classes_ : array
        Each row's label, and the labels in order of first appearance.
    result_ : Result

    Examples
    --------
    >>> import fastrecover as fr
    >>> X = [[0], [1], [2], [20], [21], [22]]
    >>> model = ClusterRecovery(fr.HullMargin(1.0))
    >>> model.fit(X, oracle=lambda rows: ["low" if row < 3 else "high" for row in rows]).labels_
    array(['low', 'low', 'low', 'high', 'high', 'high'], dtype=object)
    >>> model.predict([[3], [11], [19]]).tolist()
    ['low', None, 'high']
    """

    def __init__(
        self,
        assume: Any = None,
        oracle: Any = None,
        *,
        checks: int | None = None,
        max_error: float = 0.01,
        confidence: float = 0.95,
        budget: int | None = None,
        batch_size: int = 1,
        journal: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        classifier: Any = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any = None, *, oracle: Any = None) -> Self:
        """Recover the labels of X. With no oracle here or in the constructor, look them up in y."""
        options = self.get_params(deep=False)
        own, options["seed"] = options.pop("oracle"), options.pop("random_state")
        oracle = own if oracle is None else oracle
        if oracle is None:
            oracle = _reader(y, as_points(X).n)
        self.result_ = recover(X, oracle, **options)
        validate_data(self, X, skip_check_array=True)
        self.labels_ = self.result_.labels
        self.classes_ = decode(np.arange(len(self.result_.classes)), self.result_.classes)
        return self

    def fit_predict(self, X: Any, y: Any = None, *, oracle: Any = None) -> NDArray[Any]:
        """`fit`, and return `labels_`."""
        return self.fit(X, y, oracle=oracle).labels_

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each point that exactly one cluster's closure holds, and None elsewhere.

        With no stated assumption, or a refuted one, nothing is proved and every label is None.
        """
        check_is_fitted(self)
        points = as_points(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        with parallel.limit(self.n_jobs):
            return decode(np.asarray(self.result_.predictor(points)), self.result_.classes)

    def score(self, X: Any, y: Any) -> float:
        """The share of points whose label is both proved and right."""
        labels = self.predict(X).tolist()
        return float(np.mean([a is not None and a == b for a, b in zip(labels, y, strict=True)]))


def _reader(y: Any, n: int) -> Any:
    if y is None:
        raise ValueError("ClusterRecovery needs an oracle, or the labels y to stand in for one")
    labels = np.asarray(y) if hasattr(y, "__array__") else np.fromiter(y, object)
    if labels.shape != (n,):
        raise ValueError(f"y must have one label for each of {n} rows, not shape {labels.shape}")
    return labels.take
