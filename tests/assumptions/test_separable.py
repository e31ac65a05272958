"""Recovery under `Separable`, against the true labels and an independent LP."""

import itertools
import pickle
import runpy
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import fastrecover as fr


def cells(n, m, k, seed):
    """Uniform rows, labelled by the nearest of k of them."""
    X = np.random.default_rng(seed).random((n, m))
    return X, ((X[:k] ** 2).sum(axis=1) - 2 * X @ X[:k].T).argmin(axis=1)


def run(X, y, k="all", **options):
    assume = fr.Separable(len(np.unique(y)) if k == "all" else k)
    return fr.recover(X, lambda rows: y[rows], assume, **{"checks": 0, "seed": 0, **options})


def exact(X, y, k="all", **options):
    result = run(X, y, k, **options)
    assert (result.labels == y).all()
    assert not result.violations
    return result


def could_be(X, answers, point, label):
    """Whether some hyperplane still splits `label` from each other cluster, with `point` in it."""
    rows, labels = np.array(list(answers)), np.array(list(answers.values()))
    own = np.vstack([X[rows[labels == label]], point])
    for other in set(labels.tolist()) - {label}:
        both = np.vstack([own, X[rows[labels == other]]])
        signs = np.where(np.arange(len(both)) < len(own), -1.0, 1.0)
        A = np.column_stack([both, np.ones(len(both))]) * signs[:, None]
        if linprog(np.zeros(A.shape[1]), A, -np.ones(len(A)), bounds=(None, None)).status == 2:
            return False
    return True


@pytest.mark.parametrize("seed", range(24))
def test_no_affine_map_or_precision_gives_a_wrong_label(seed):
    rng = np.random.default_rng(seed)
    rank, k = int(rng.integers(1, 5)), int(rng.integers(1, 7))
    X, y = cells(1500, rank, k, seed)
    m = rank + int(rng.integers(3))
    X = X @ np.linalg.qr(rng.normal(size=(m, rank)))[0].T
    single = seed % 3 == 0
    X += rng.normal(size=m) * 10.0 ** rng.integers(0, 2 if single else 4)
    X *= 10.0 ** (rng.integers(-30, 30, m) * (1 if single else 9))
    result = exact(X.astype(np.float32) if single else X, y, batch_size=1 + seed % 2 * 4)
    assert result.n_queries < 500


@pytest.mark.parametrize("budget", [6, 15, 30, 60])
def test_every_proved_row_is_forced_according_to_an_independent_lp(budget):
    X, y = cells(400, 2, 4, budget)
    result = run(X, y, budget=budget)
    proved = np.flatnonzero(result.source == fr.Source.PROVED)
    assert (result.labels[proved] == y[proved]).all()
    assert len(proved) or budget < 15
    for row in proved[:: 1 + len(proved) // 15]:
        assert not any(could_be(X, result.answers, X[row], j) for j in set(y.tolist()) - {y[row]})


@pytest.mark.parametrize(("m", "k", "most"), [(1, 2, 25), (8, 2, 140), (3, 6, 330)])
def test_few_questions(m, k, most):
    X, y = cells(20_000, m, k, 1)
    assert exact(X, y).n_queries <= most


def test_a_hundred_clusters():
    X, y = cells(3000, 2, 100, 1)
    assert exact(X, y, batch_size=8).n_queries < 1500


def test_one_cluster_takes_one_question():
    X, y = cells(30_000, 5, 1, 0)
    result = exact(X, y)
    assert result.n_queries == 1
    assert (result.predictor(X + 5) == 0).all()


@pytest.mark.parametrize("normal", [(1, 0, 0), (1, 1, 0), (1, -2, 3)])
@pytest.mark.parametrize("scale", [1, 0.125])
def test_rows_exactly_on_a_border_are_not_all_asked(normal, scale):
    X = np.array(list(itertools.product(range(-10, 11), repeat=3)))
    assert exact(X * scale, (X @ normal > 0) + 0).n_queries < 90


def test_a_border_that_rounding_decides():
    X = np.array(list(itertools.product(np.linspace(0.1, 0.9, 41), repeat=2)))
    y = np.array([sum(map(Fraction, row)) > 1 for row in X.tolist()])
    assert 0 < y[np.isclose(X.sum(axis=1), 1)].mean() < 1
    for seed in range(3):
        exact(X, y, seed=seed)


def test_a_cluster_that_needs_a_flag():
    X, y = cells(6000, 3, 2, 0)
    flag = np.arange(len(X)) % 2
    assert exact(np.column_stack([X, flag]), y * flag).n_queries < 150


def test_flat_clusters_at_an_angle():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = rng.normal(size=(3, 4))[y] + rng.random((3000, 1)) * rng.normal(size=(3, 4))[y]
    assert exact(X, y).n_queries < 60


def test_duplicates_are_asked_once():
    X, y = cells(60, 6, 4, 0)
    rows = np.random.default_rng(0).integers(60, size=40_000)
    result = exact(X[rows], y[rows], batch_size=4)
    assert len(set(rows[result.queried])) == result.n_queries


@pytest.mark.parametrize("gap", [1e-6, 1e-12, 2e-16])
def test_a_tiny_gap_is_no_refutation(gap):
    X = np.random.default_rng(0).random((3000, 2))
    X[:6] = [[x, height] for x in (0.5, 0.5 + gap) for height in (0.1, 0.3, 0.9)]
    y = X[:, 0] > 0.5
    assert exact(X, y, known=dict(enumerate(y[:6].tolist()))).n_queries < 60


def test_a_column_that_only_one_row_uses():
    X, y = cells(40_000, 2, 3, 0)
    X = np.column_stack([X, np.zeros(len(X))])
    X[31_234, 2], y[31_234] = 1e-3, 3
    assert exact(X, y).n_queries < 250


def with_a_lone_corner(n, seed):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    y = (X[:, 0] > 0) + 0
    y[(X @ [1, 1, -1]).argmax()] = 2
    return X, y


def test_nothing_is_ruled_out_before_all_clusters_are_met():
    X, y = with_a_lone_corner(3000, 0)
    with fr.Recovery(X, fr.Separable(3), checks=0, seed=0) as live:
        while len(rows := live.ask()):
            codes = (result := live.result()).codes
            assert (result.labels[codes >= 0] == y[codes >= 0]).all()
            live.tell(rows, y[rows])
        assert live.result().queried.tolist() == exact(X, y).queried.tolist()


def test_a_lone_row_is_found_outside_the_pool():
    X, y = with_a_lone_corner(1_000_000, 1)
    assert exact(X, y).n_queries < 300


def test_fewer_clusters_than_stated():
    X, y = cells(20_000, 2, 3, 0)
    with pytest.warns(fr.CostWarning, match="Only 3 of the 4 clusters") as caught:
        result = exact(X, y, 4)
    assert len(caught) == 1
    assert "Only 3 of the 4" in str(result)
    assert result.n_queries < 250
    assert result.explain(int(np.argmax(result.source == fr.Source.PROVED))).steps
    assert result.predictor([[2.0, 2.0]])[0] == -1


@pytest.mark.parametrize("seed", range(4))
def test_without_k_the_search_finds_a_lone_row(seed):
    X, y = with_a_lone_corner(20_000, seed)
    assert exact(X, y, None, seed=seed).n_queries < 550


def test_without_k_rows_are_guessed_and_audited():
    X, y = cells(20_000, 2, 4, 0)
    result = exact(X, y, None)
    assert set(result.source.tolist()) == {fr.Source.ASKED, fr.Source.GUESSED}
    assert result.error_bound <= 0.01
    assert "never met" in str(result)
    again = exact(X, y, None, known=result.answers, seed=1)
    assert again.n_queries - again.n_checks <= 10


def test_a_cluster_that_turns_up_late_is_no_refutation():
    X, y = cells(5000, 8, 2, 0)
    with fr.Recovery(X, fr.Separable(), checks=0, seed=0) as live:
        while len(rows := live.ask(8)):
            live.tell(rows, y[rows])
        directions = np.random.default_rng(0).normal(size=(8, 50))
        corner = next(row for row in (X @ directions).argmax(axis=0) if row not in live.answers)
        y[corner] = 2
        live.tell([corner], [2])
        while len(rows := live.ask(8)):
            live.tell(rows, y[rows])
        assert (live.result().labels == y).all()
        assert not live.result().violations


def test_more_clusters_than_stated_refute_it():
    X, y = cells(600, 2, 4, 0)
    with pytest.warns(fr.AssumptionWarning, match="Separable"):
        assert run(X, y, 3).violations


@pytest.mark.parametrize(
    "given",
    [
        [[0, 0], [1, 1], [0, 1], [1, 0]],
        [[0, 0], [1, 1], [0.25, 0.25], [1, 0]],
        [[0, 0], [1, 1], [1, 1], [1, 0]],
    ],
)
def test_answers_that_no_hyperplane_splits_refute_it(given):
    X, y = cells(300, 2, 2, 0)
    X[:4], y[:4] = given, [0, 0, 1, 1]
    with pytest.warns(fr.AssumptionWarning, match="Separable"):
        assert run(X, y, known=dict(enumerate(y[:4].tolist()))).violations


def test_a_correction_withdraws_what_followed():
    X, y = cells(5000, 2, 3, 0)
    with fr.Recovery(X, fr.Separable(3), checks=0, seed=0) as live, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        live.tell([7], [(y[7] + 1) % 3])
        for _ in range(10):
            live.tell(rows := live.ask(), y[rows])
        live.tell([7], [y[7]])
        live = pickle.loads(pickle.dumps(live))
        while len(rows := live.ask()):
            live.tell(rows, y[rows])
        assert (live.result().labels == y).all()
        assert not live.result().violations


def test_dont_know_leaves_only_such_rows_open():
    X, y = cells(5000, 2, 3, 0)
    result = fr.recover(
        X, lambda rows: [y[r] if r % 4 else None for r in rows], fr.Separable(3), checks=0, seed=0
    )
    done = result.codes >= 0
    assert (result.labels[done] == y[done]).all()
    assert not (np.flatnonzero(~done) % 4).any()


def test_a_same_cluster_oracle():
    X, y = cells(5000, 2, 8, 0)
    oracle = fr.SameClusterOracle(lambda i, j: y[i] == y[j])
    result = fr.recover(X, oracle, fr.Separable(8), checks=0, seed=0)
    assert len(set(zip(result.codes, y, strict=True))) == len(result.classes) == 8
    assert result.n_queries < 2 * len(result.queried) + 100


def test_a_certificate_checks_with_numpy():
    X, y = cells(3000, 3, 5, 0)
    result, kinds = exact(X, y), set()
    for row in np.flatnonzero(result.source == fr.Source.PROVED)[::40].tolist():
        (step,) = result.explain(row).steps
        because, weights = list(step.because), np.array(step.numbers["weights"])
        assert set(because) <= set(result.answers)
        assert np.allclose(weights @ X[because], X[row])
        assert np.allclose(weights.sum(axis=1), 1)
        kinds.add(bool(excluded := step.numbers["excluded"]))
        if not excluded:
            assert (weights >= 0).all()
            assert (y[because] == y[row]).all()
            continue
        assert set(excluded) == set(y.tolist()) - {y[row]}
        for line, label in zip(weights, excluded, strict=True):
            assert set(y[because][line < 0]) <= {label}
            assert len(set(y[because][line > 0]) - {label}) == len(set(y[because][line > 0])) == 1
    assert kinds == {False, True}


def test_the_predictor_is_right_on_new_points():
    X, y = cells(30_000, 3, 4, 0)
    result = exact(X[:10_000], y[:10_000])
    codes = pickle.loads(pickle.dumps(result.predictor))(X)
    assert (np.array(result.classes)[codes] == y)[codes >= 0].all()
    assert (codes[:10_000] >= 0).all()
    assert (codes >= 0).mean() > 0.98


def test_dask_and_memory_maps_give_the_same_run(tmp_path):
    array = pytest.importorskip("dask.array")
    X, y = cells(400_000, 2, 3, 0)
    np.save(tmp_path / "X.npy", X)
    mapped = exact(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert exact(array.from_array(X, (70_000, 2)), y).answers == mapped.answers


@pytest.mark.parametrize(("k", "error"), [(0, ValueError), (2.0, TypeError), (True, TypeError)])
def test_k_is_a_positive_whole_number(k, error):
    with pytest.raises(error, match="k must"):
        fr.Separable(k)


def test_wide_data_is_warned_of():
    with pytest.warns(fr.CostWarning, match="64 columns"):
        fr.Recovery(cells(200, 64, 2, 0)[0], fr.Separable(2))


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


@pytest.mark.parametrize("size", [10**6, 10**15])
def test_whole_numbers_that_differ_by_one(size):
    rng = np.random.default_rng(0)
    start, y = rng.integers(size, size=300), rng.integers(2, size=300)
    exact(np.column_stack([start, start + y]), y)


def test_one_wild_row_costs_little():
    X = cells(2000, 3, 1, 0)[0]
    X[0] *= 1e9
    assert exact(X, X[:, 0] > X[:, 1]).n_queries < 60


def crowded_border(seed):
    """Rows at every distance from a border down to rounding, labelled in exact arithmetic."""
    rng = np.random.default_rng(seed)
    m, k = int(rng.integers(1, 5)), int(rng.integers(2, 4))
    X, W = rng.normal(size=(300, m)), rng.normal(size=(m, k))
    X = X.round() if seed % 3 == 0 else X
    normal = W[:, 0] - W[:, 1]
    shrink = 1 - 10.0 ** -rng.integers(0, 19, 200)
    X[:200] -= np.outer(shrink * (X[:200] @ normal), normal / (normal @ normal))
    offset = rng.normal(size=m) * 10.0 ** rng.integers(-1, 6)
    X = (X + offset).astype(np.float32 if seed % 4 == 0 else np.float64)
    rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    return X, ((rational(X) - rational(offset)) @ rational(W)).argmax(axis=1)


@pytest.mark.parametrize("seed", range(578, 590))
def test_rows_at_every_distance_from_a_border(seed):
    exact(*crowded_border(seed), seed=seed, batch_size=1 + seed % 3)


def test_answers_along_a_border_do_not_make_a_cluster_flat():
    X = np.array(list(itertools.product(np.linspace(0.1, 0.9, 41), repeat=2)))
    y = np.array([sum(map(Fraction, row)) > 1 for row in X.tolist()])
    border = np.flatnonzero(np.isclose(X.sum(axis=1), 1) & y)
    known = {0: False, int(border[0]): True, int(border[-1]): True}
    early = run(X, y, known=known, budget=0)
    assert (early.labels == y)[early.codes >= 0].all()
    exact(X, y, known=known)


def test_flat_clusters_and_one_row_off_their_plane():
    Z, y = cells(5000, 2, 3, 0)
    X = Z @ np.random.default_rng(0).normal(size=(2, 3))
    X[7], y[7] = 5.0, 3
    assert exact(X, y).n_queries < 250


def test_the_milp_example_agrees_with_enumeration(monkeypatch, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "milp_scenarios.py"))
    monkeypatch.setattr(sys, "argv", ["milp_scenarios.py", "--scenarios", "60", "--all"])
    result = example["main"]()
    assert "Plans that differ: 0." in capsys.readouterr().out
    plans = np.array(list(itertools.product(range(8), repeat=6)))
    plans = plans[(plans @ example["HOURS"].T <= example["CAPACITY"]).all(axis=1)]
    profits = example["PROFIT"] + example["scenarios"](60) @ example["EXPOSURE"]
    best = plans[(profits @ plans.T).argmax(axis=1)]
    assert result.labels.tolist() == [" ".join(map(str, plan)) for plan in best]


def test_separability_reads_a_frame_as_a_run_does():
    frame = pd.DataFrame({"x": [0.0, 1.5, 2.5, 4.0]}, index=[*"pqrs"])
    assert fr.separability(frame, pd.Series([*"abab"], index=[*"prqs"]))
    assert not fr.separability(frame, [*"abab"])
