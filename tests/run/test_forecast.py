"""The estimate of what is left, on request, on the progress bar, and as a warning."""

import re
import warnings

import numpy as np
import pytest

import fastrecover as fr
from fastrecover.errors import CostWarning
from fastrecover.run import progress
from oracles import X, answer, finish, y

HULL = fr.HullMargin(0.5)


@pytest.mark.parametrize("kind", [fr.Recovery, fr.PairRecovery])
@pytest.mark.parametrize("assume", [None, HULL])
def test_the_forecast_starts_at_all_rows_and_ends_at_nothing(kind, assume):
    run = kind(X, assume, max_error=0.05, seed=0)
    assert run.forecast().error == 1
    assert run.forecast().questions > 0
    finish(run, count=8)
    assert run.forecast().error < 0.02
    assert run.forecast().questions == 0


@pytest.mark.parametrize("assume", [None, HULL])
def test_the_forecast_is_within_a_factor_of_two_and_changes_no_question(assume):
    run, totals = fr.Recovery(X, assume, max_error=0.01, seed=0), []
    while len(rows := run.ask(8)):
        totals.append(run.n_queries + run.forecast().questions)
        run.tell(rows, answer(rows))
    ratios = np.array(totals[len(totals) // 4 :]) / run.n_queries
    assert 0.5 < ratios.min() <= ratios.max() < 2
    quiet = fr.recover(X, y.take, assume, max_error=0.01, batch_size=8, seed=0)
    assert quiet.queried.tolist() == run.result().queried.tolist()


def test_the_progress_bar_shows_the_questions_asked_and_to_go(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    monkeypatch.setattr("tqdm.std.time", iter(range(10**6)).__next__)
    result = fr.recover(X, y.take, progress=True, batch_size=32, seed=0)
    shown = re.findall(
        r"(\d+)% of rows.*?, ([\d,]+) questions, about ([\d,]+) to go", capsys.readouterr().err
    )
    percent, asked, left = (int(number.replace(",", "")) for number in shown[-1])
    assert percent >= 99
    assert abs(asked + left - result.n_queries) <= 64
    assert asked >= result.n_queries - 32


def cost_warnings(points, truth, most, **options):
    """Those of a run that is left after `most` answers."""
    run = fr.Recovery(points, seed=0, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        while run.n_queries < most and len(rows := run.ask(64)):
            run.tell(rows, truth[rows])
    return [str(warning.message) for warning in caught if warning.category is CostWarning]


def test_a_noisy_oracle_gets_one_early_warning_with_the_cost_of_a_looser_bound():
    points, truth = fr.datasets.make_clusters(20_000, 2, 3, 0.5, seed=0)
    slips = np.random.default_rng(0).random(len(truth)) < 0.01
    (text,) = cost_warnings(points, (truth + slips) % 3, 3000, max_error=0.005)
    asked, heading, _, cheaper = (
        int(x.replace(",", "")) for x in re.findall(r" (\d[\d,]*\d)\b", text)
    )
    assert "max_error=0.015" in text
    assert asked < 2500
    assert cheaper < heading - asked


def test_a_margin_so_small_that_most_rows_are_asked_gets_one_early_warning():
    points = np.random.default_rng(0).random((4000, 6))
    (text,) = cost_warnings(points, points[:, 0] < 0.5, 1200, assume=fr.MetricMargin(1e-3))
    assert text.startswith("After 256 answers")


@pytest.mark.parametrize("options", [{}, {"assume": HULL, "max_error": 0.005}, {"budget": 600}])
def test_there_is_no_warning_on_easy_data_or_within_a_small_budget(options):
    points, truth = fr.datasets.make_clusters(5000, 2, 3, 0.5, seed=0)
    if "budget" in options:
        truth = np.random.default_rng(0).permutation(truth)
    assert not cost_warnings(points, truth, 5000, **options)


def test_a_slow_start_gives_no_warning():
    points = np.random.default_rng(0).random((30_000, 8))
    assert not cost_warnings(points, points.sum(axis=1) > 4, 30_000)
    scores = points[:5000, 0]
    assert not cost_warnings(None, scores < 0.05, 5000, prior=fr.Prior([False] * 5000, scores))


def test_a_first_sample_of_the_papers_is_warned_of_only_if_it_is_large():
    points, truth = fr.datasets.make_clusters(20_000, 2, 3, 0.5, seed=0)
    with warnings.catch_warnings(action="error", category=CostWarning):
        fr.concept_rec(points, truth.take, HULL, sample_size=1000, seed=0)
    with pytest.warns(CostWarning):
        fr.concept_rec(points, truth.take, HULL, sample_size=10_000, seed=0)
