"""Recovery as a scikit-learn classifier."""

import traceback
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fastrecover import parallel
from fastrecover.points import Points, as_points
from fastrecover.points.labels import read_column
from fastrecover.results.result import decode
from fastrecover.run.options import SharedOptions
from fastrecover.run.recover import recover
from fastrecover_kernels.jit import Floats


@dataclass(eq=False, repr=False)
class ClusterRecovery(SharedOptions, ClassifierMixin, BaseEstimator):
    """Label X by asking an oracle, and then label new points.

    The parameters are those of `recover`, with `random_state` for `seed`.

    Attributes
    ----------
    labels_ : array
        Each row's label.
    classes_ : array
        The labels in sorted order, or as first met if they cannot be sorted.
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

    assume: Any = None
    oracle: Any = None
    _: KW_ONLY
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, *, oracle: Any = None) -> Self:
        """Recover the labels of X. With no oracle here or in the constructor, look them up in y."""
        options = self.get_params(deep=False)
        own, options["seed"] = options.pop("oracle"), options.pop("random_state")
        oracle = own if oracle is None else oracle
        points = _read(X, "encode" if self.assume is None else "stand_in")
        if oracle is None and y is None:
            raise ValueError(
                "ClusterRecovery needs an oracle. Without one it requires y to be passed, but the "
                "target y is None"
            )
        if oracle is None:
            y = column_or_1d(y, warn=True) if isinstance(y, np.ndarray) and y.ndim == 2 else y
            oracle = read_column(y, points, "y").take
        elif y is not None or _in_cross_validation():
            raise ValueError(
                "an oracle is asked by position in the X given to fit, so it cannot serve a part "
                "of your data, as in cross-validation: give y or an oracle, and not both"
            )
        self.result_ = recover(points, oracle, **options)
        validate_data(self, X, skip_check_array=True)
        self.labels_, classes = self.result_.labels, self.result_.classes
        try:
            self._order = np.array(sorted(range(len(classes)), key=classes.__getitem__))  # type: ignore[arg-type]
        except TypeError:
            self._order = np.arange(len(classes))
        self.classes_ = decode(self._order.astype(np.int64), classes)
        return self

    def fit_predict(self, X: Any, y: Any = None, *, oracle: Any = None) -> NDArray[Any]:
        """`fit`, and return `labels_`."""
        return self.fit(X, y, oracle=oracle).labels_

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each point: under an assumption that stands, the proved one or None."""
        self._check(X)
        with parallel.limit(self.n_jobs):
            return decode(np.asarray(self.result_.predictor(X)), self.result_.classes)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, for each point. A proved label has 1."""
        self._check(X)
        with parallel.limit(self.n_jobs):
            return self.result_.predictor.probabilities(X)[:, self._order]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of points whose label is given, and right."""
        labels = self.predict(X).tolist()
        truth = read_column(y, len(labels), "y").tolist()
        right = [a is not None and a == b for a, b in zip(labels, truth, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def _check(self, X: Any) -> None:
        check_is_fitted(self)
        _read(X, "encode")  # Its errors name the cause better than a count of columns.
        validate_data(self, X, skip_check_array=True, reset=False)


def _read(X: Any, cells: Any) -> Points:
    try:
        return as_points(X, cells=cells)
    except (TypeError, ValueError):
        if isinstance(X, np.ndarray):  # scikit-learn prescribes the errors for a bad array.
            check_array(X, ensure_all_finite=False)
        raise


def _in_cross_validation() -> bool:
    """Whether scikit-learn is fitting us to a fold. With no y, nothing else shows it."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(name.startswith("sklearn.model_selection") for name in modules)
