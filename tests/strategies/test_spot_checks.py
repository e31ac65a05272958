"""A stated assumption is tested by default, and a refuted one does not end the run."""

import numpy as np
import pytest

import fastrecover as fr
from bench import overstated

H, M = fr.HullMargin, fr.MetricMargin
OVERSTATED = {
    "three by a hull": lambda seed: overstated.neighbour(H, seed, 2000),
    "three by a metric": lambda seed: overstated.neighbour(M, seed, 2000),
    "three in six dimensions": lambda seed: overstated.neighbour(H, seed, 2000, m=6),
    "many": lambda seed: overstated.neighbour(M, seed, 2000, size=300),
    "centre of a ring": lambda seed: overstated.ring_centre(seed, 100_000),
    "by a grid": lambda seed: overstated.grid_side(M, seed),
    "rings": overstated.rings,
}


@pytest.mark.filterwarnings("ignore::fastrecover.AssumptionWarning")
@pytest.mark.parametrize("case", OVERSTATED)
def test_an_overstated_margin_ends_with_no_wrong_label(case):
    for seed in range(5):
        X, y, assume = OVERSTATED[case](seed)
        result = fr.recover(X, y.__getitem__, assume, seed=seed)
        np.testing.assert_array_equal(result.labels, y)


def test_a_refutation_warns_once_and_keeps_every_answer():
    X, y, assume = overstated.ring_centre(0)
    trusting = fr.recover(X, y.__getitem__, assume, checks=0, seed=0)
    assert (trusting.labels != y).sum() == 3
    with pytest.warns(fr.AssumptionWarning) as warned:
        result = fr.recover(X, y.__getitem__, assume, seed=0)
    (violation,) = result.violations
    assert len(warned) == 1
    assert (y[violation.row], violation.label, violation.inferred) == (1, 1, 0)
    assert fr.hull_margin(X, y).gamma <= violation.max_gamma < assume.gamma
    assert len(set(result.queried)) == result.n_queries
    assert (result.source[trusting.queried] == fr.Source.ASKED).all()
    assert result.error_bound <= 0.01
    assert "refuted" in str(result)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("checks", [None, 1, 500])
@pytest.mark.parametrize("assume", [H(0.5), M(0.05)], ids=repr)
def test_a_true_assumption_costs_just_its_checks(assume, checks):
    X, y = fr.datasets.make_clusters(20_000, 2, 4, 0.5, seed=0, condition=1)
    trusting = fr.recover(X, y.__getitem__, assume, checks=0, seed=0)
    result = fr.recover(X, y.__getitem__, assume, checks=checks, seed=0)
    assert result.n_queries - trusting.n_queries == result.n_checks == (checks or 24 + 4 * 4)
    assert result.gamma == assume.gamma
    assert result.error_bound < trusting.error_bound
    np.testing.assert_array_equal(result.labels, y)


def test_one_closure_reaching_another_answer_refutes_without_checks():
    X, y = np.arange(10.0)[:, None], np.array([0, 0, 0, 0, 1, 1, 0, 0, 0, 0])
    with pytest.warns(fr.AssumptionWarning):
        result = fr.recover(X, y.__getitem__, H(0.1), checks=0, known={4: 1}, seed=0)
    np.testing.assert_array_equal(result.labels, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("assume", [H(0.5), M(0.05)], ids=repr)
def test_checks_in_extreme_units_with_duplicates_and_a_single_row(assume, scale):
    X, y = fr.datasets.make_clusters(300, 2, 2, 0.5, seed=0, condition=1)
    X = np.vstack([X, X, [50 * X.max(axis=0)], np.tile(-50 * X.max(axis=0), (99, 1))]) * scale
    y = np.r_[y, y, 2, np.full(99, 3)]
    np.testing.assert_array_equal(fr.recover(X, y.__getitem__, assume, seed=0).labels, y)


def test_with_nothing_assumed_a_proof_is_checked_too():
    for seed in range(4):
        X, y, _ = overstated.grid_side(M, seed, 3000)
        np.testing.assert_array_equal(fr.recover(X, y.__getitem__, seed=seed).labels, y)


@pytest.mark.parametrize("assume", [H(0.5), M(0.05)], ids=repr)
def test_checks_take_no_pass_of_their_own(assume):
    X, y = fr.datasets.make_clusters(100_000, 2, 4, 0.5, seed=0, condition=1)
    trusting = fr.recover(X, y.__getitem__, assume, checks=0, seed=0)
    checked = fr.recover(X, y.__getitem__, assume, seed=0)
    assert checked.n_checks > 0
    assert checked.points.passes == trusting.points.passes == 1


@pytest.mark.filterwarnings("ignore::fastrecover.CostWarning")
def test_blanks_at_half_the_error_allowed_do_not_ruin_the_audit():
    X, y = fr.datasets.make_clusters(20_000, 2, 3, 0.5, seed=0)
    for seed in range(7):
        answers = np.where(np.random.default_rng(100 + seed).random(len(y)) < 0.005, None, y)
        result = fr.recover(X, answers.take, H(0.5), max_error=0.01, batch_size=8, seed=seed)
        assert result.error_bound <= 0.01
        assert result.n_queries < 8000
