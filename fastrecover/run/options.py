"""The options of a run: each is declared here, with its default, and validated once."""

import os
from dataclasses import dataclass, fields
from typing import Any, Self

from fastrecover.learning.prior import Prior
from fastrecover.validation import as_count, as_n_jobs, as_number


@dataclass(kw_only=True, eq=False, repr=False)
class SharedOptions:
    """Those that the estimator takes too. It stores them unchecked, as scikit-learn requires."""

    checks: int | None = None
    max_error: float | None = None
    confidence: float = 0.95
    budget: int | None = None
    batch_size: int = 1
    journal: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    classifier: Any = None
    prior: Prior | None = None


@dataclass(kw_only=True, eq=False)
class Options(SharedOptions):
    """All of them. `fastrecover.recover` says what each means."""

    seed: Any = None
    known: Any = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        names = [field.name for field in fields(cls)]
        for name in given.keys() - names:
            raise TypeError(f"there is no option {name!r}, only {', '.join(names)}")
        return cls(**given)

    def __post_init__(self) -> None:
        self.checks = None if self.checks is None else as_count(self.checks, "checks")
        if self.max_error is not None:
            self.max_error = as_number(self.max_error, "max_error", 0, 1)
        self.confidence = as_number(self.confidence, "confidence", 0, 1)
        if self.confidence in (0, 1):
            raise ValueError(f"confidence must lie strictly between 0 and 1, not {self.confidence}")
        self.batch_size = as_count(self.batch_size, "batch_size", 1)
        self.n_jobs = as_n_jobs(self.n_jobs)
        model = self.classifier
        if not (model is None or (hasattr(model, "fit") and hasattr(model, "predict"))):
            raise TypeError(f"classifier must have fit and predict methods, unlike {model!r}")
        if not (self.prior is None or isinstance(self.prior, Prior)):
            raise TypeError(
                f"prior must be a Prior(labels, scores), not {type(self.prior).__name__}"
            )
