"""Each kernel per dimension m and per size of the cluster's sample, |S_i|."""

import numpy as np

import fastrecover as fr

from .workloads import cloud, half_inside


class _PerSample:
    params = ([2, 8, 16], [100, 1000])
    param_names = ("m", "sample_size")


class Hulls(_PerSample):
    def setup(self, m: int, size: int) -> None:
        self.vertices = cloud(size, m)
        self.hull, self.points = fr.Hull(self.vertices), half_inside(self.vertices, 20_000)

    def time_contains(self, *_: int) -> None:
        self.hull.contains(self.points)

    def time_level(self, *_: int) -> None:
        self.hull.level(self.points[:5000])

    def time_sample(self, *_: int) -> None:
        self.hull.sample(1000, thin=10, seed=0)

    def time_mvee(self, *_: int) -> None:
        fr.mvee(self.vertices)

    def time_hull_trick(self, *_: int) -> None:
        fr.hull_trick(self.vertices, 0.5, seed=0)


class Margins:
    params = ([2, 8, 32], [1000, 10_000])
    param_names = ("m", "cluster_size")

    def setup(self, m: int, size: int) -> None:
        self.X, self.y = fr.datasets.make_clusters(3 * size, m, 3, 0.2, seed=0)
        self.halves = self.X[self.y == 0], self.X[self.y != 0]

    def time_hull_margin(self, *_: int) -> None:
        fr.hull_margin(self.X, self.y)

    def time_metric_margin(self, *_: int) -> None:
        fr.metric_margin(self.X, self.y)

    def time_diameter(self, *_: int) -> None:
        fr.diameter(self.halves[0])

    def time_set_distance(self, *_: int) -> None:
        fr.set_distance(*self.halves)


class Paper:
    params = ([2, 4], [100, 1000])
    param_names = ("m", "sample_size")

    def setup(self, m: int, size: int) -> None:
        self.X, self.y = fr.datasets.make_clusters(20_000, m, 3, 0.5, seed=0, condition=1)
        self.options = {"sample_size": size, "checks": 0, "seed": 0}

    def time_cheatrec(self, *_: int) -> None:
        fr.cheatrec(self.X, self.y.__getitem__, 0.5, **self.options)

    def time_mrec(self, *_: int) -> None:
        fr.mrec(self.X, self.y.__getitem__, 0.2, **self.options)


def track_level_error() -> float:
    """The kernel's largest difference from HiGHS."""
    vertices, points = cloud(200, 8), 2 * cloud(50, 8, seed=1)
    by_highs = fr.Hull(vertices, solver="highs").level(points)
    return max(1e-12, float(np.abs(fr.Hull(vertices).level(points) - by_highs).max()))


def timeraw_import() -> str:
    return "import fastrecover"
