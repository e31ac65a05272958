"""Draw the picture in the README: python picture.py result.png."""

import sys

import fastrecover as fr

X, y = fr.datasets.make_clusters(1_000_000, 2, 5, gamma=0.25, seed=3, condition=1)
result = fr.recover(
    X, lambda rows: [f"cluster {label}" for label in y[rows]], fr.HullMargin(0.25), checks=0, seed=0
)
result.plot().savefig(sys.argv[1], dpi=110)
