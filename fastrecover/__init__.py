"""Label a whole data set exactly by asking a costly oracle about very few points."""

from typing import TYPE_CHECKING, Any

from fastrecover import datasets, theory
from fastrecover.assumptions.boxes import Boxes
from fastrecover.assumptions.finite_class import FiniteClass
from fastrecover.assumptions.hull import CostWarning, HullMargin
from fastrecover.assumptions.metric import MetricMargin
from fastrecover.geometry.distances import diameter, set_distance
from fastrecover.geometry.highs import SolverError
from fastrecover.geometry.hull import Certificate, Hull
from fastrecover.geometry.hull_margin import hull_margin
from fastrecover.geometry.hull_trick import hull_trick
from fastrecover.geometry.margin import Margin
from fastrecover.geometry.metric_margin import metric_margin
from fastrecover.geometry.metrics import Mahalanobis, Projection
from fastrecover.geometry.mvee import Ellipsoid, mvee
from fastrecover.geometry.sampling import Walk, hit_and_run
from fastrecover.recovery.engine import AssumptionError, AssumptionWarning, Violation
from fastrecover.recovery.journal import JournalError
from fastrecover.recovery.pairs import PairRecovery, SameClusterOracle
from fastrecover.recovery.paper import cheatrec, concept_rec, mrec
from fastrecover.recovery.recover import recover
from fastrecover.recovery.result import Explanation, Result
from fastrecover.recovery.run import Recovery
from fastrecover.recovery.strategy import Source

__version__ = "0.1.0"
__all__ = [
    "AssumptionError",
    "AssumptionWarning",
    "Boxes",
    "Certificate",
    "CostWarning",
    "Ellipsoid",
    "Explanation",
    "FiniteClass",
    "Hull",
    "HullMargin",
    "JournalError",
    "Mahalanobis",
    "Margin",
    "MetricMargin",
    "PairRecovery",
    "Projection",
    "Recovery",
    "Result",
    "SameClusterOracle",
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
    "set_distance",
    "theory",
]

if TYPE_CHECKING:
    from fastrecover.estimator import ClusterRecovery as ClusterRecovery
else:

    def __getattr__(name: str) -> Any:
        if name != "ClusterRecovery":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fastrecover.estimator import ClusterRecovery  # It needs scikit-learn.

        return ClusterRecovery
