"""The parts of the learner, each against something independent."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info

from fastrecover.learning import linear, members
from fastrecover.learning.calibration import Calibration
from fastrecover.learning.graph import nearest_neighbours
from fastrecover.learning.learner import Learner
from fastrecover.learning.model import Guess, History, Scaler
from fastrecover.points import as_points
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


def test_the_posterior_has_the_mode_of_scikit_learn_and_the_curvature_of_the_loss():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(200, 3))
    codes = (A + rng.normal(size=A.shape)).argmax(axis=1)
    mode, covariance = linear._posterior(A, codes, 5.0, np.zeros((3, 3)))
    theirs = LogisticRegression(C=5.0, fit_intercept=False, tol=1e-8).fit(A, codes).coef_
    np.testing.assert_allclose(mode, theirs, atol=0.03)
    slopes = [linear._loss(A, codes, 5.0, mode.ravel() + step)[1] for step in 1e-6 * np.eye(9)]
    hessian = (slopes - linear._loss(A, codes, 5.0, mode.ravel())[1]) / 1e-6
    np.testing.assert_allclose(hessian @ covariance.reshape(9, 9), np.eye(9), atol=1e-3)


def test_a_border_is_in_doubt_where_no_answer_pins_it_down():
    near = np.random.default_rng(0).normal(size=(200, 2))
    pool = rows_of(np.vstack([near, [[0.5, 0], [0.5, 40]]]))
    codes = (near[:, 0] > 0).astype(np.int32)
    scorer = linear.Linear(pool).fit(pool, pool.at(slice(200)), codes, 2).scorer
    beside_answers, far_along_it = Guess.of(scorer(pool)).margins[-2:]
    assert far_along_it < beside_answers / 2


def test_a_sweep_gives_the_models_own_labels_where_classes_touch():
    X = np.random.default_rng(0).normal(size=(40_000, 6))
    y, learner = (
        X.argmax(axis=1),
        Learner(as_points(X), None, None, False, np.random.default_rng(0)),
    )
    learner.hear(np.arange(400), y[:400].tolist())
    learner.update(eager=True)
    own = learner.labelling()
    learner.sweep()
    outside = learner.pool.find(np.arange(len(X))) < 0
    assert np.mean((learner.labelling() != own)[outside]) < 0.001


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
