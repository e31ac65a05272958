"""Generated data whose margin is guaranteed, and the paper's hard instances."""

from fastrecover.datasets.clusters import SHAPES, make_clusters, make_embeddings, make_rings

__all__ = ["SHAPES", "make_clusters", "make_embeddings", "make_rings"]
