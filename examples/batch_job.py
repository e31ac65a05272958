"""Label a memory-mapped file: python batch_job.py FOLDER. If it is killed, run it again."""

import sys
from pathlib import Path

import numpy as np

import fastrecover as fr

folder = Path(sys.argv[1])
points, truth = fr.datasets.make_clusters(200_000, 4, 5, gamma=0.5, seed=0)
np.save(folder / "points.npy", points)


def oracle(rows):  # A real one would run a model or a lab test.
    print("asking about", rows.tolist())
    return [f"kind {label}" for label in truth[rows]]


result = fr.recover(
    np.load(folder / "points.npy", mmap_mode="r"),
    oracle,
    fr.HullMargin(0.5),
    batch_size=8,
    journal=folder / "answers.journal",
    out=folder / "codes.npy",
)
print(result)
print("Row 0 is", result.classes[np.load(folder / "codes.npy", mmap_mode="r")[0]])
