"""Algorithm 1 of the paper: a hull, enlarged about an estimate of its centre of mass."""

from typing import Any

from fastrecover.geometry.frame import unit_scale
from fastrecover.geometry.hull import Hull
from fastrecover.geometry.sampling import hit_and_run
from fastrecover.validation import as_count, as_number

_SAMPLES = 2048  # Any centre in the hull is safe, so a rough one will do.


def hull_trick(
    vertices: Any, gamma: float, seed: Any = None, *, samples: int | None = None
) -> Hull:
    """z + (1 + gamma) (K - z), for K the hull of `vertices` and z the mean of random points of K.

    If the vertices belong to a cluster with convex hull margin `gamma`, so does every point of the
    data in the result, wherever in K the centre z falls. A central z only makes it hold more.

    Parameters
    ----------
    vertices : array-like of shape (N, m), or Hull
    gamma : float
    seed : int or numpy.random.Generator, optional
    samples : int, optional
        How many nearly independent points to average. By default it averages 2,048 + rank^2 points
        that are only `rank` steps apart, which is cheaper in high dimension.

    Returns
    -------
    Hull
        Its `vertices` are the given ones, moved, in the same order.

    Examples
    --------
    >>> hull_trick([[0], [10]], gamma=1, seed=0).vertices.round().ravel().tolist()
    [-5.0, 15.0]
    """
    gamma = as_number(gamma, "gamma", 0, 1e100)
    hull = vertices if isinstance(vertices, Hull) else Hull(vertices)
    if samples is None:
        walk = hit_and_run(hull, _SAMPLES + hull.rank**2, max(1, hull.rank), seed)
    else:
        walk = hit_and_run(hull, as_count(samples, "samples", 1), None, seed)
    scale = unit_scale(hull.vertices.min(axis=0), hull.vertices.max(axis=0))
    V = hull.vertices * scale
    center = (walk.points * scale - V[0]).mean(axis=0)  # About a vertex, to keep its digits.
    return Hull((V + gamma * (V - V[0] - center)) / scale, hull.solver, n_jobs=hull.n_jobs)
