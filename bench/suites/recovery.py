"""Time, peak memory and questions of `recover`, as n, m, k and gamma each leave a base case."""

from typing import Any

import fastrecover as fr

from .workloads import exact, nearest_centre, recover


class _Recover:
    """asv leaves out the classes whose names start with an underscore."""

    def case(self, value: Any) -> tuple[Any, Any, Any]:
        raise NotImplementedError

    checks: int | None = 0

    def setup(self, value: Any) -> None:
        self.X, self.y, self.assume = self.case(value)

    def run(self) -> Any:
        return recover(self.X, self.y, self.assume, checks=self.checks)

    def time_recover(self, _: Any) -> None:
        self.run()

    def peakmem_recover(self, _: Any) -> None:
        self.run()

    def track_questions(self, _: Any) -> int:
        return int(exact(self.run(), self.y).n_queries)


def _hulls(n: int = 100_000, m: int = 4, k: int = 5, gamma: float = 0.5) -> tuple[Any, Any, Any]:
    return *fr.datasets.make_clusters(n, m, k, gamma, seed=0), fr.HullMargin(gamma)


class PerN(_Recover):
    params, param_names = (10_000, 100_000, 1_000_000), ("n",)

    def case(self, n: int) -> tuple[Any, Any, Any]:
        return _hulls(n=n)


class PerM(_Recover):
    params, param_names = (2, 8, 12), ("m",)

    def case(self, m: int) -> tuple[Any, Any, Any]:
        return _hulls(m=m)


class PerK(_Recover):
    params, param_names = (2, 20, 200), ("k",)

    def case(self, k: int) -> tuple[Any, Any, Any]:
        return _hulls(k=k)


class PerGamma(_Recover):
    params, param_names = (0.05, 0.25, 2.0), ("gamma",)

    def case(self, gamma: float) -> tuple[Any, Any, Any]:
        return _hulls(gamma=gamma)


class SmallMargins(_Recover):
    params, param_names = ("touching", "crawling", "barren"), ("case",)

    def case(self, name: str) -> tuple[Any, Any, Any]:
        if name == "touching":
            return *nearest_centre(100_000, 2, 5), fr.HullMargin(0)
        X, y, assume = _hulls(n=10_000, gamma=0.02)
        return X, y, assume if name == "crawling" else fr.MetricMargin(0.001)


class Defaults(_Recover):
    """With the default checks, or the audit."""

    params, param_names = ("hull", "metric", "nothing"), ("assume",)
    checks = None

    def case(self, name: str) -> tuple[Any, Any, Any]:
        if name == "metric":
            return *fr.datasets.make_rings(100_000, 3, 0.05, seed=0), fr.MetricMargin(0.05)
        X, y, assume = _hulls()
        return X, y, assume if name == "hull" else None
