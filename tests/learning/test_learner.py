"""The parts of the learner, each against something independent."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info

from fastrecover.learning import members
from fastrecover.learning.calibration import Calibration
from fastrecover.learning.graph import nearest_neighbours
from fastrecover.learning.model import Guess, History, Scaler
from fastrecover.threads import serial_blas


def rows_of(X):
    return Scaler(X, False, np.random.default_rng(0))(np.arange(len(X)), X)


def test_a_guess_is_the_best_column_and_its_lead():
    scores = np.random.default_rng(0).normal(size=(500, 7)).astype(np.float32)
    guess, ordered = Guess.of(scores), np.sort(scores)
    assert (guess.codes == scores.argmax(axis=1)).all()
    np.testing.assert_allclose(guess.margins, ordered[:, -1] - ordered[:, -2], atol=1e-6)


@pytest.mark.parametrize(("m", "recall"), [(2, 0.99), (12, 0.8)])
def test_most_true_neighbours_are_found(m, recall):
    Z = np.random.default_rng(0).normal(size=(3000, m)).astype(np.float32)
    found = nearest_neighbours(Z, np.random.default_rng(0))[0]
    true = KDTree(Z).query(Z, found.shape[1])[1]
    assert (true[:, :, None] == found[:, None]).any(axis=2).mean() > recall


@pytest.mark.parametrize("landmarks", [1024, 100])
def test_kernel_ridge_agrees_with_one_solve_as_answers_arrive(landmarks, monkeypatch):
    monkeypatch.setattr(members, "_MOST_LANDMARKS", landmarks)
    pool = rows_of(np.random.default_rng(0).normal(size=(400, 2)))
    codes, member = (pool.Z > 0).sum(axis=1), members.KernelRidge(pool)
    for size in (30, 120, 200):
        fit = member.fit(pool, pool.at(slice(size)), codes[:size], 3)
    kernel = rbf_kernel(pool.Z.astype(float), gamma=1 / members._BANDWIDTH)[
        :, : min(200, landmarks)
    ]
    K, targets = kernel[: kernel.shape[1]], np.eye(3)[codes[:200]]
    if landmarks > 200:
        weights = np.linalg.solve(K + members._RIDGE * np.eye(200), targets)
    else:
        penalty = members._RIDGE * K + members._JITTER * np.eye(landmarks)
        weights = np.linalg.solve(kernel[:200].T @ kernel[:200] + penalty, kernel[:200].T @ targets)
    for scores in fit.scorer(pool), fit.on_pool(slice(None)):
        np.testing.assert_allclose(scores, kernel @ weights, atol=2e-3)


def test_every_tree_gives_a_training_row_its_own_code():
    rng = np.random.default_rng(0)
    Z, codes = rng.random((300, 4), np.float32), rng.integers(5, size=300)
    assert (members.Forest(Z, codes, 5, 8, rng)(Z) == 8 * np.eye(5)[codes]).all()


def test_calibration_recovers_a_curve_a_floor_and_a_class_effect():
    rng, calibration = np.random.default_rng(0), None
    guess = Guess(rng.integers(2, size=40_000), rng.uniform(0, 10, 40_000))
    true = 0.02 + 0.98 * expit(0.5 - 1.5 * guess.margins + 0.8 * guess.codes - 0.4)
    history = History(guess, rng.random(40_000) < true, np.ones(40_000))
    for _ in range(3):
        calibration = Calibration(history, 10**6, 2, calibration)
    np.testing.assert_allclose(calibration(guess), true, rtol=0.25)


def test_blas_gets_its_threads_back():
    before = threadpool_info()
    with serial_blas(), serial_blas():
        assert {
            each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
        } == {1}
    assert threadpool_info() == before
