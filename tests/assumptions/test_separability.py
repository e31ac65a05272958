"""`separability` and its witness, against an independent LP."""

import numpy as np
import pandas as pd
import pytest

import fastrecover as fr
from separable_cases import cells, could_be


@pytest.mark.parametrize("seed", range(30))
def test_separability_agrees_with_an_independent_lp(seed):
    rng = np.random.default_rng(seed)
    m = int(rng.integers(1, 5))
    X = rng.integers(3, size=(m + 4, m)) * 1.0 if seed % 2 else rng.normal(size=(m + 4, m))
    y = rng.integers(3, size=len(X))
    answers = dict(enumerate(y.tolist()))
    found = fr.separability(X * 2.0 ** rng.integers(-200, 200, m), y)
    assert bool(found) == all(could_be(X, answers, X[row], y[row]) for row in answers)
    means = [np.array(list(side.values())) @ X[list(side)] for side in found.witness.values()]
    assert not means or np.allclose(*means)
    for label, side in found.witness.items():
        assert (y[list(side)] == label).all()
        assert min(side.values()) > 0


def test_separability_at_narrow_gaps():
    X, y = cells(20_000, 4, 3, 0)
    assert fr.separability(X, y)
    line = np.array([[0, 0], [1, 3], [5, 0], [-4, 1], [0.5, 1.5]])
    for gap in (1e-6, 1e-11, 0, -1e-6):
        line[4, 0] = 0.5 - gap
        assert bool(fr.separability(line, [0, 0, 0, 1, 1])) == (gap > 0)
    line[4, 0] = np.nextafter(0.5, 0)
    with pytest.raises(fr.SolverError, match="rounding"):
        fr.separability(line, [0, 0, 0, 1, 1])


def test_separability_reads_a_frame_as_a_run_does():
    frame = pd.DataFrame({"x": [0.0, 1.5, 2.5, 4.0]}, index=[*"pqrs"])
    assert fr.separability(frame, pd.Series([*"abab"], index=[*"prqs"]))
    assert not fr.separability(frame, [*"abab"])
