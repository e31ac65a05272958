"""Each thing that a result claims, against the truth."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import fastrecover as fr
from fastrecover.errors import AssumptionWarning
from oracles import Oracle, X, finish, y

HULL = fr.HullMargin(0.5)
METRIC = fr.MetricMargin(0.9 * fr.metric_margin(X, y).gamma)
N = len(y)
NAMES = np.array(["oak", "ash", "elm"], object)


def printed_bound(result):
    return float(re.search(r"at most ([\d.]+)% of the rows", str(result))[1]) / 100


@pytest.mark.parametrize("assume", [HULL, None])
def test_with_no_answer_nothing_is_promised(assume):
    result = fr.recover(X, y.take, assume, budget=0)
    assert (result.n_unresolved, result.error_bound, result.finished) == (N, 1, False)
    assert not result.probability.any()
    assert "The budget ran out." in str(result)


@pytest.mark.parametrize("checks", [0, None])
def test_the_bound_covers_unresolved_rows(checks):
    result = fr.recover(X, y.take, HULL, budget=4, checks=checks, seed=0)
    assert 0 < result.n_unresolved / N <= result.error_bound == (N - 4) / N
    assert result.probability.tolist() == (result.codes >= 0).tolist()


@pytest.mark.parametrize("assume", [HULL, None])
def test_the_bound_is_zero_when_every_row_has_an_answer(assume):
    result = fr.recover(X[:20], y.take, assume, seed=0)
    assert (result.n_queries, result.error_bound) == (20, 0)
    assert "Every label is the oracle's own answer." in str(result)


def test_the_bound_is_never_above_the_share_not_asked():
    result = fr.recover(X, y.take, known=dict(enumerate(y[:-3])), max_error=0.1, seed=0)
    assert result.error_bound == 3 / N
    run = fr.Recovery(X, HULL, max_error=0.5, seed=0)
    finish(run)
    run.tell(range(1400), y[:1400])
    assert run.result().error_bound == (N - len(run.answers)) / N


def test_an_audit_that_was_unlucky_cannot_hide_unresolved_rows():
    result = fr.recover(X, y.take, HULL, budget=4, seed=0)
    unlucky = replace(result, _outcome=replace(result._outcome, bound=1))
    assert unlucky.error_bound == result.n_unresolved / N > 0.1


def test_a_check_that_the_oracle_cannot_answer_does_not_agree():
    run = fr.Recovery(X, HULL, checks=20, seed=0)
    rows = finish(run).queried[-20:]
    run.tell(rows[:5], [None] * 5)
    assert "15 checks agreed." in str(run.result())
    run.tell(rows, [None] * 20)
    assert "It was not tested." in str(run.result())
    assert run.result().error_bound > 0.5


def test_a_trusted_margin_bounds_nothing_on_other_data():
    result = fr.recover(X, y.take, HULL, checks=0, seed=0)
    assert result.error_bound == (N - result.n_queries) / N
    assert "It was not tested." in str(result)
    assert "confidence" not in str(result)


def test_the_bound_of_the_spot_checks_is_printed_and_is_what_so_few_can_show():
    result = fr.recover(X, y.take, HULL, checks=60, seed=0)
    assert result.n_checks == 60
    assert "60 checks agreed." in str(result)
    assert 1 - 0.05 ** (1 / 60) < result.error_bound < 0.4
    assert result.error_bound <= printed_bound(result) < 1.01 * result.error_bound


@pytest.mark.parametrize("checks", [0, None])
@pytest.mark.parametrize("assume", [HULL, METRIC, fr.Separable(3)])
def test_max_error_is_honoured_under_a_stated_assumption(assume, checks):
    result = fr.recover(X, y.take, assume, max_error=0.02, checks=checks, seed=0)
    assert (result.error_bound, result.finished) == (0.02, True)
    assert 100 < result.n_checks < 230  # About 3 / 0.02.
    assert set(result.source) == {fr.Source.ASKED, fr.Source.PROVED}


def test_an_audit_that_the_budget_cut_short_is_not_finished():
    result = fr.recover(X, y.take, HULL, max_error=0.01, budget=120, seed=0)
    assert (result.finished, result.out_of_budget) == (False, True)
    assert result.error_bound > 0.02


@pytest.mark.parametrize("confidence", [0.95, 0.999])
def test_after_a_refutation_nothing_is_proved_and_the_text_has_the_runs_confidence(confidence):
    with pytest.warns(AssumptionWarning):
        result = fr.recover(X, y.take, fr.HullMargin(50), confidence=confidence, seed=0)
    assert set(result.source) == {fr.Source.ASKED, fr.Source.GUESSED}
    assert (result.confidence, result.error_bound) == (confidence, 0.01)
    assert re.findall(r"([\d.]+)% confidence", str(result)) == [f"{100 * confidence:g}"]
    assert "refuted" in str(result)
    assert "exact if" not in str(result)


def test_too_many_clusters_refute_separable_in_words_that_suit_it():
    with pytest.warns(AssumptionWarning) as caught:
        result = fr.recover(X, y.take, fr.Separable(2), max_error=0.1, seed=0)
    assert not re.search("concept|margin", f"{result} {caught[0].message}")


def test_a_row_that_the_oracle_does_not_know_is_never_called_answered():
    truth = np.where(np.arange(N) % 7 == 0, None, y)
    proved = fr.recover(X, truth.take, HULL, seed=0)
    guessed = fr.recover(X, truth.take, max_error=0.3, seed=0)
    for result, source in (proved, fr.Source.PROVED), (guessed, fr.Source.UNRESOLVED):
        blank = [row for row, label in result.answers.items() if label is None]
        assert source in result.source[blank]
        assert set(result.source[blank]) <= {source, fr.Source.UNRESOLVED}
        assert [result.explain(row).source for row in blank] == result.source[blank].tolist()
        assert (result.labels != y).mean() <= result.error_bound


def test_with_nothing_assumed_no_row_is_proved_and_answers_beat_guesses():
    truth = np.where(np.arange(N) % 50 == 0, (y + 1) % 3, y)
    result = fr.recover(X, truth.take, max_error=0.08, seed=0)
    asked = result.source == fr.Source.ASKED
    assert np.flatnonzero(asked).tolist() == sorted(result.answers)
    assert (result.source[~asked] == fr.Source.GUESSED).all()
    assert (result.labels[asked] == truth[asked]).all()
    assert (result.labels[asked] != y[asked]).any()
    assert (result.probability[asked] == 1).all()
    assert 0.9 < result.probability[~asked].mean() < 1
    assert result.gamma is None


def everything(result):
    rows = np.flatnonzero(result.source > fr.Source.ASKED)[::200]
    new = X[::5] * 1.05
    return [
        str(result),
        result.labels.tolist(),
        result.source.tolist(),
        result.probability.tolist(),
        result.predictor(new).tolist(),
        result.predictor.probabilities(new).round(5).tolist(),
        [str(result.explain(row)) for row in rows],
        (result.classes, dict(result.answers), result.n_checks, result.gamma),
    ]


@pytest.mark.filterwarnings("ignore::fastrecover.errors.AssumptionWarning")
@pytest.mark.parametrize("budget", [2, 14, 90])
@pytest.mark.parametrize("assume", [HULL, METRIC, fr.Separable(3), None])
def test_an_earlier_result_is_a_snapshot(assume, budget):
    run, twin = (fr.Recovery(X, assume, budget=budget, max_error=0.03, seed=0) for _ in range(2))
    earlier = finish(run)
    run.budget = None
    finish(run)
    run.tell([N - 1], ["yew"])
    run.tell(earlier.queried[:1], ["fir"])
    finish(run, count=64)
    assert everything(earlier) == everything(finish(twin))
    assert not any(a.flags.writeable for a in (earlier.labels, earlier.codes, earlier.source))


def test_an_earlier_result_keeps_its_checks_when_the_labels_change():
    run = fr.Recovery(X, HULL, checks=30, seed=0)
    earlier = finish(run)
    run.tell(earlier.queried, NAMES[y][earlier.queried])
    finish(run, NAMES[y])
    assert earlier.n_checks == 30


@pytest.mark.parametrize("algorithm", [fr.cheatrec, fr.mrec])
def test_the_papers_algorithms_label_new_points(algorithm):
    result = algorithm(X, NAMES[y].take, gamma=METRIC.gamma, seed=0)
    codes = result.predictor(X)
    assert (codes >= 0).mean() > 0.9
    assert (codes == result.codes)[codes >= 0].all()


@pytest.mark.parametrize("assume", [HULL, None])
def test_the_predictor_refuses_columns_in_another_order(assume):
    frame = pd.DataFrame(X, columns=["a", "b"])
    result = fr.recover(frame, y.take, assume, max_error=0.1, seed=0)
    assert (result.predictor(frame) == result.codes).all()
    with pytest.raises(ValueError, match="column"):
        result.predictor(frame[["b", "a"]])


def shuffled_blobs():
    """Row numbers say nothing of these. Row 77 is a cluster of its own, near the first."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    points = rng.random((600, 2)) + 10 * truth[:, None]
    points[77], truth[77] = (2.0, 2.0), 2
    return cdist(points, points), truth


def test_spot_checks_and_guesses_read_a_precomputed_matrix_as_distances():
    distances, truth = shuffled_blobs()
    recover = partial(fr.recover, distances, truth.take, seed=0)
    assert (recover(fr.MetricMargin(0.5, "precomputed")).labels == truth).all()
    with pytest.warns(AssumptionWarning, match="row 77"):
        result = recover(fr.MetricMargin(3, "precomputed"), max_error=0.05)
    assert (result.labels == truth).all()
    assert result.n_queries < 150
    assert result.probability.mean() > 0.9


def with_gaps():
    """Row 5 lacks a cell, and is a cluster of its own."""
    frame, truth, gaps = pd.DataFrame(X.copy(), columns=["a", "b"]), NAMES[y], [0, 5, 700, N - 1]
    frame.loc[gaps, "b"], truth[5] = np.nan, "yew"
    return frame, truth, gaps


@pytest.mark.parametrize("checks", [0, None])
@pytest.mark.parametrize("assume", [HULL, METRIC, fr.Separable(3)])
def test_a_row_with_a_missing_cell_is_asked_and_proves_nothing(assume, checks):
    frame, truth, gaps = with_gaps()
    result = fr.recover(frame, truth.take, assume, checks=checks, known={5: "yew"}, seed=0)
    assert (result.labels == truth).all()
    assert (result.source[gaps] == fr.Source.ASKED).all()
    assert not result.violations
    for row in np.flatnonzero(result.source == fr.Source.PROVED)[::300]:
        assert not {source for step in result.explain(row).steps for source in step.because} & {
            *gaps
        }
    codes = result.predictor(frame)
    assert np.flatnonzero(codes != result.codes).tolist() == gaps
    assert (codes[gaps] == -1).all()
    assert result.predictor.probabilities(frame).shape == (N, 4)


def test_a_row_with_a_missing_cell_and_no_answer_is_unresolved():
    frame, truth, gaps = with_gaps()
    truth[gaps] = None
    result = fr.recover(frame, truth.take, HULL, seed=0)
    assert np.flatnonzero(result.codes < 0).tolist() == gaps
    assert None not in result.guess().tolist()


@pytest.mark.filterwarnings("ignore::fastrecover.errors.AssumptionWarning")
@pytest.mark.parametrize("assume", [None, fr.HullMargin(50)])
def test_missing_cells_are_guessed_from_when_no_assumption_stands(assume):
    frame, truth, _ = with_gaps()
    oracle = Oracle(truth)
    result = fr.recover(frame, oracle, assume, max_error=0.05, seed=0)
    assert (result.labels != truth).mean() <= result.error_bound == 0.05
    assert len(oracle.asked) < 250
    assert (result.predictor(frame) == result.codes).mean() > 0.99
    assert result.probability.mean() > 0.9
