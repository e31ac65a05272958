"""Label a whole data set exactly by asking a costly oracle about very few points."""

from importlib import import_module
from typing import Any

_HOMES = {
    "geometry.hull": ["Hull"],
    "geometry.hull_margin": ["hull_margin"],
    "geometry.margin": ["Margin"],
    "geometry.mvee": ["mvee", "Ellipsoid"],
    "geometry.hull_trick": ["hull_trick"],
    "geometry.metrics": ["Mahalanobis", "Projection"],
    "geometry.distances": ["diameter", "set_distance"],
    "geometry.metric_margin": ["metric_margin"],
    "assumptions.hull": ["HullMargin"],
    "assumptions.metric": ["MetricMargin"],
    "assumptions.boxes": ["Boxes"],
    "assumptions.finite_class": ["FiniteClass"],
    "recovery.strategy": ["Source"],
    "recovery.result": ["Result"],
    "recovery.run": ["Recovery"],
    "recovery.pairs": ["PairRecovery", "SameClusterOracle"],
    "recovery.recover": ["recover"],
    "recovery.paper": ["cheatrec", "mrec", "concept_rec"],
    "estimator": ["ClusterRecovery"],
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "theory"):
        return import_module(f"fastrecover.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"fastrecover.{home}"), name)
    raise AttributeError(name)
