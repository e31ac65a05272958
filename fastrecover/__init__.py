"""Label a whole data set exactly by asking a costly oracle about very few points."""

from typing import TYPE_CHECKING, Any

from fastrecover import datasets, theory
from fastrecover.assumptions.concepts.boxes import Boxes
from fastrecover.assumptions.concepts.finite_class import FiniteClass
from fastrecover.assumptions.hull.margin import HullMargin
from fastrecover.assumptions.metric.margin import MetricMargin
from fastrecover.assumptions.separable.assumption import Separable
from fastrecover.assumptions.separable.separability import Separability, separability
from fastrecover.errors import AssumptionError, AssumptionWarning, CostWarning
from fastrecover.geometry.highs import SolverError
from fastrecover.geometry.hull import Certificate, Hull
from fastrecover.geometry.hull_margin import hull_margin
from fastrecover.geometry.hull_trick import hull_trick
from fastrecover.geometry.margin import Margin
from fastrecover.geometry.mvee import Ellipsoid, mvee
from fastrecover.geometry.sampling import Walk, hit_and_run
from fastrecover.learning.prior import Prior
from fastrecover.metrics.distances import diameter, set_distance
from fastrecover.metrics.margin import metric_margin
from fastrecover.metrics.pseudometrics import Mahalanobis, Projection
from fastrecover.results.result import Explanation, Result, Violation
from fastrecover.run.pairs import PairRecovery, SameClusterOracle
from fastrecover.run.paper import cheatrec, concept_rec, mrec
from fastrecover.run.recover import Recovery, recover
from fastrecover.storage.journal import JournalError
from fastrecover.strategies.strategy import Forecast, Source

__version__ = "0.2.0"
__all__ = [
    "AssumptionError",
    "AssumptionWarning",
    "Boxes",
    "Certificate",
    "CostWarning",
    "Ellipsoid",
    "Explanation",
    "FiniteClass",
    "Forecast",
    "Hull",
    "HullMargin",
    "JournalError",
    "Mahalanobis",
    "Margin",
    "MetricMargin",
    "PairRecovery",
    "Prior",
    "Projection",
    "Recovery",
    "Result",
    "SameClusterOracle",
    "Separability",
    "Separable",
    "SolverError",
    "Source",
    "Violation",
    "Walk",
    "cheatrec",
    "concept_rec",
    "datasets",
    "diameter",
    "hit_and_run",
    "hull_margin",
    "hull_trick",
    "metric_margin",
    "mrec",
    "mvee",
    "recover",
    "separability",
    "set_distance",
    "theory",
]

if TYPE_CHECKING:
    from fastrecover.estimator import ClusterRecovery as ClusterRecovery
else:

    def __getattr__(name: str) -> Any:
        if name != "ClusterRecovery":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fastrecover.estimator import ClusterRecovery  # scikit-learn is slow to load.

        return ClusterRecovery
