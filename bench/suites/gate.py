"""A few steady timings of the main paths, short enough to compare on every commit."""

import fastrecover as fr

from .workloads import cloud, half_inside, recover


class Gate:
    number, repeat, rounds, warmup_time = 1, 11, 1, 0.2

    def setup_cache(self) -> dict[str, tuple[object, ...]]:
        vertices = cloud(300, 8)
        return {
            "contains": (vertices, half_inside(vertices, 100_000)),
            "hull": fr.datasets.make_clusters(300_000, 6, 5, 0.5, seed=0),
            "metric": fr.datasets.make_rings(300_000, 3, 0.05, seed=0),
        }

    def time_contains(self, data: dict[str, tuple[object, ...]]) -> None:
        vertices, points = data["contains"]
        fr.Hull(vertices, n_jobs=1).contains(points)

    def time_hull_recovery(self, data: dict[str, tuple[object, ...]]) -> None:
        X, y = data["hull"]
        recover(X, y, fr.HullMargin(0.5), checks=0, n_jobs=1)

    def time_metric_recovery(self, data: dict[str, tuple[object, ...]]) -> None:
        X, y = data["metric"]
        recover(X, y, fr.MetricMargin(0.05), checks=0, n_jobs=1)
