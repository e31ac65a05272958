"""Recovery under `Separable`, against the true labels and an independent LP."""

import itertools
import pickle
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import fastrecover as fr
from separable_cases import cells, could_be, exact, run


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


def test_duplicates_are_asked_once():
    X, y = cells(60, 6, 4, 0)
    rows = np.random.default_rng(0).integers(60, size=40_000)
    result = exact(X[rows], y[rows], batch_size=4)
    assert len(set(rows[result.queried])) == result.n_queries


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


@pytest.mark.filterwarnings("error::fastrecover.CostWarning")
@pytest.mark.parametrize(("k", "seed"), [(None, 1), (4, 9)])
def test_a_loose_border_in_the_first_round_gives_no_cost_warning(k, seed):
    X, y = cells(20_000, 10, 3, seed)
    heights, members = X @ np.random.default_rng(seed).normal(size=10), np.flatnonzero(y == 0)
    y[members[heights[members].argsort()[-15:]]] = 3
    assert run(X, y, k, seed=seed).n_queries < 1000


def test_wide_data_is_warned_of():
    with pytest.warns(fr.CostWarning, match="64 columns"):
        fr.Recovery(cells(200, 64, 2, 0)[0], fr.Separable(2))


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
