"""Generated data whose margin is guaranteed, and the paper's hard instances."""

from fastrecover.datasets.clusters import SHAPES, make_clusters, make_embeddings, make_rings
from fastrecover.datasets.hard import make_cosliced, make_four_points, make_packing, make_sphere

__all__ = [
    "SHAPES",
    "make_clusters",
    "make_cosliced",
    "make_embeddings",
    "make_four_points",
    "make_packing",
    "make_rings",
    "make_sphere",
]
