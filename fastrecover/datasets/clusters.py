"""Random clusters, pushed together until their margin is only just above the one asked for.

The margin holds by construction: a known plane or radius parts every two clusters.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrecover.validation import as_count, as_number, as_rng
from fastrecover_kernels.jit import Floats, Ints

_LIMIT = 1e6  # On gamma, condition and imbalance. Far past it, rounding would eat the margin.
_SLACK, _LEAST_MARGIN = 1.05, 0.001  # They keep the margin above gamma despite rounding, even at 0.
_HOLE, _LEAST_RADIUS = 0.9, 0.01  # A ring's inner radius over its outer, and the smallest ring's.


def _ball(rng: np.random.Generator, n: int, m: int) -> Floats:
    points = rng.standard_normal((n, m))
    points *= (rng.random(n) ** (1 / m) / np.sqrt(np.einsum("ij,ij->i", points, points)))[:, None]
    return points


def _simplex(rng: np.random.Generator, n: int, m: int) -> Floats:
    return 2 * rng.dirichlet(np.ones(m + 1), n)[:, :m]


def _flat(rng: np.random.Generator, n: int, m: int) -> Floats:
    rank = (m + 1) // 2
    return np.pad(_ball(rng, n, rank), ((0, 0), (0, m - rank)))


_DRAW: dict[str, Callable[[np.random.Generator, int, int], Floats]] = {
    "ellipsoid": _ball,
    "box": lambda rng, n, m: rng.uniform(-1, 1, (n, m)),
    "simplex": _simplex,
    "gaussian": lambda rng, n, m: rng.standard_normal((n, m)) / 3,
    "heavy": lambda rng, n, m: rng.standard_normal((n, m)) / np.sqrt(3 * rng.chisquare(3, (n, 1))),
    "flat": _flat,
}
SHAPES = tuple(_DRAW)


def make_clusters(
    n: int,
    m: int,
    k: int,
    gamma: float,
    seed: Any = None,
    *,
    shape: str = "ellipsoid",
    condition: float = 10.0,
    imbalance: float = 1.0,
) -> tuple[Floats, Ints]:
    """Convex clusters whose convex hull margin is just above `gamma`.

    The margin is ``1.05 * gamma + 0.001``, or more if some clusters have a single row.

    Parameters
    ----------
    n, m, k : int
        The numbers of rows, columns and clusters.
    gamma : float
        From 0 to 1e6.
    seed : int or numpy.random.Generator, optional
    shape : {"ellipsoid", "box", "simplex", "gaussian", "heavy", "flat"}
        The first three are filled uniformly. "heavy" is Student's t with three degrees of freedom,
        and "flat" an ellipsoid of half the dimension. Each cluster is turned at random and has
        axes of its own, the longest up to three times the shortest.
    condition : float
        The condition number, from 1 to 1e6, of a linear map that is then applied to all the data.
        It leaves the hull margin alone, and spoils Euclidean distances.
    imbalance : float
        The size of the largest cluster over that of the smallest, from 1 to 1e6. None is empty.

    Returns
    -------
    X : ndarray of shape (n, m)
        In random order.
    y : ndarray of shape (n,)
        Labels from 0 to k - 1.

    Examples
    --------
    >>> X, y = make_clusters(1000, 3, 4, gamma=0.5, seed=0)
    >>> X.shape, np.bincount(y).tolist()
    ((1000, 3), [250, 250, 250, 250])
    """
    sizes, m, rng = _sizes(n, k, imbalance), as_count(m, "m", 1), as_rng(seed)
    gap, condition = _just_above(gamma), as_number(condition, "condition", 1, _LIMIT)
    if shape not in SHAPES:
        raise ValueError(f"shape must be one of {', '.join(SHAPES)}, not {shape!r}")
    clouds: list[Floats] = [
        _DRAW[shape](rng, size, m) @ (3 ** -rng.random((m, 1)) * _rotation(rng, m))
        for size in sizes
    ]

    def clearance(cluster: int, normal: Floats, chord: Floats) -> Floats:
        # Past the end p of the chord from q, the point p + gap (p - q) has level exactly gap.
        return gap * (chord if sizes[cluster] > 1 else normal)

    _pack(clouds, 0, k, clearance, rng)
    stretch = (_rotation(rng, m) * np.geomspace(1, 1 / condition, m)) @ _rotation(rng, m)
    return _shuffle([cloud @ stretch for cloud in clouds], rng)


def make_embeddings(n: int, m: int, k: int, gamma: float, seed: Any = None) -> tuple[Floats, Ints]:
    """Wide float32 rows whose Euclidean one-versus-all margin is above `gamma`.

    Each cluster is Gaussian, with variance 1/j along the j-th of some axes that all share.
    Arguments and results are as in `make_clusters`.

    Examples
    --------
    >>> X, y = make_embeddings(500, 384, 5, gamma=0.5, seed=0)
    >>> X.shape, X.dtype.name
    ((500, 384), 'float32')
    """
    sizes, m, gap, rng = _sizes(n, k), as_count(m, "m", 1), _just_above(gamma), as_rng(seed)
    axes = (np.arange(1, m + 1)[:, None] ** -0.5 * _rotation(rng, m)).astype(np.float32)
    clouds: list[Floats] = [rng.standard_normal((size, m), np.float32) @ axes for size in sizes]
    diameters = [2 * math.sqrt(max(1, np.einsum("ij,ij->i", c, c).max())) for c in clouds]
    _pack(clouds, 0, k, lambda cluster, normal, _: gap * diameters[cluster] * normal, rng)
    return _shuffle(clouds, rng)


def make_rings(n: int, k: int, gamma: float, seed: Any = None) -> tuple[Floats, Ints]:
    """Rings in the plane whose Euclidean one-versus-all margin is just above `gamma`.

    Rings nest inside one another down to a hundredth of the outer radius, and the nests lie on a
    grid. From gamma = 0.43 on, no ring has room for another. Arguments and results are as in
    `make_clusters`.

    Examples
    --------
    >>> X, y = make_rings(900, 3, gamma=0.05, seed=0)
    >>> [round(float(np.hypot(*X[y == ring].T).max()), 1) for ring in range(3)]
    [1.0, 0.8, 0.6]
    """
    sizes, gap, rng = _sizes(n, k), 2 * _just_above(gamma), as_rng(seed)
    shrink = _HOLE - gap
    depth = 1 + int(math.log(_LEAST_RADIUS, shrink)) if shrink > 0 else 1
    side = math.ceil(math.sqrt(math.ceil(k / depth)))
    clouds = []
    for ring, size in enumerate(sizes):
        nest, level = divmod(ring, depth)
        radius = shrink**level * np.sqrt(rng.uniform(_HOLE**2, 1, (size, 1)))
        angle = rng.uniform(0, 2 * np.pi, size)
        center = (2 + gap) * np.array(divmod(nest, side))
        clouds.append(center + radius * np.column_stack([np.cos(angle), np.sin(angle)]))
    return _shuffle(clouds, rng)


def _just_above(gamma: float) -> float:
    return _SLACK * as_number(gamma, "gamma", 0, _LIMIT) + _LEAST_MARGIN


def _sizes(n: int, k: int, imbalance: float = 1.0) -> list[int]:
    n, k = as_count(n, "n", 1), as_count(k, "k", 1)
    if k > n:
        raise ValueError(f"k must be at most n, but {k:,} clusters do not fit in {n:,} rows")
    shares = np.geomspace(as_number(imbalance, "imbalance", 1, _LIMIT), 1, k).cumsum()
    ends = np.rint((n - k) * shares / shares[-1]).astype(int)
    return (1 + np.diff(ends, prepend=0)).tolist()


def _rotation(rng: np.random.Generator, m: int) -> Floats:
    q, r = np.linalg.qr(rng.standard_normal((m, m)))
    return q * np.sign(r.diagonal())


def _pack(
    clouds: list[Floats],
    start: int,
    stop: int,
    clearance: Callable[[int, Floats, Floats], Floats],
    rng: np.random.Generator,
) -> None:
    """Move these clouds in place: pack each half, then join the halves across a random plane.

    `clearance(cluster, normal, chord)` is the step from a cluster's extreme row to the nearest
    place for a foreign one, where `chord` joins its two extreme rows along `normal`. The plane
    certifies every pair across it, and the pair that needs the most room gets exactly that.
    """
    if stop - start < 2:
        return
    middle = (start + stop) // 2
    _pack(clouds, start, middle, clearance, rng)
    _pack(clouds, middle, stop, clearance, rng)
    normal = rng.standard_normal(clouds[0].shape[1])
    normal = (normal / np.linalg.norm(normal)).astype(clouds[0].dtype)

    def front(clusters: range, facing: Floats) -> tuple[Floats, Floats]:
        """The foremost row of these clusters, and the foremost end of a clearance."""
        tips, limits = [], []
        for cluster in clusters:
            heights = clouds[cluster] @ facing
            tip, tail = clouds[cluster][[heights.argmax(), heights.argmin()]]
            tips.append(tip)
            limits.append(tip + clearance(cluster, facing, tip - tail))
        return max(tips, key=facing.dot), max(limits, key=facing.dot)

    tip, limit = front(range(start, middle), normal)
    other_tip, other_limit = front(range(middle, stop), -normal)
    shift = max(limit - other_tip, tip - other_limit, key=normal.dot)
    for cloud in clouds[middle:stop]:
        cloud += shift


def _shuffle(clouds: list[Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    sizes = [len(cloud) for cloud in clouds]
    X = np.empty((sum(sizes), clouds[0].shape[1]), clouds[0].dtype)
    y = np.empty(len(X), np.int64)
    for label, rows in enumerate(np.split(rng.permutation(len(X)), np.cumsum(sizes)[:-1])):
        rows.sort()
        X[rows], y[rows] = clouds[label], label
    return X, y
