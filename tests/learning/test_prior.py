import numpy as np
import pandas as pd
import pytest

import fastrecover as fr

rng = np.random.default_rng(0)
N = 4000
NAMES = np.array(["oak", "ash", "elm"])
truth, scores = NAMES[rng.integers(3, size=N)], rng.random(N)
cheap = np.where(rng.random(N) < 0.6 * (1 - scores) ** 8, NAMES[rng.integers(3, size=N)], truth)


def run(X, prior, y=truth, **options):
    return fr.recover(X, y.take, prior=prior, **{"seed": 0, "batch_size": 32, **options})


def test_a_prior_alone_is_calibrated_and_mended():
    result = run(None, fr.Prior(cheap, scores), max_error=0.02)
    wrong, guessed = result.labels != truth, result.source == fr.Source.GUESSED
    assert wrong.mean() <= result.error_bound == 0.02 < (cheap != truth).mean()
    assert result.n_queries < N / 3
    assert wrong.sum() / 3 < (1 - result.probability[guessed]).sum() < 3 * wrong.sum()
    assert result.gamma is None
    with pytest.raises(ValueError, match="no X"):
        result.predictor([[0.0]])


def test_only_the_order_of_the_scores_matters():
    first, second = (
        run(None, fr.Prior(cheap, s), max_error=0.05) for s in (scores, np.exp(scores))
    )
    assert first.queried.tolist() == second.queried.tolist()


def test_scores_that_mislead_cost_questions_and_not_the_promise():
    result = run(None, fr.Prior(cheap, -scores), max_error=0.02, batch_size=256)
    assert (result.labels != truth).mean() <= 0.02


def test_a_prior_makes_up_for_features_that_say_nothing():
    result = run(rng.random((N, 3)), fr.Prior(cheap, scores), max_error=0.05)
    assert (result.labels != truth).mean() <= 0.05
    assert result.n_queries < N / 3


@pytest.mark.parametrize("labels", [rng.integers(3, size=N), truth], ids=["useless", "foreign"])
def test_a_bad_prior_beside_good_features_costs_few_questions(labels):
    X, y = fr.datasets.make_clusters(N, 3, 3, 0.5, seed=0)
    result = run(X, fr.Prior(labels, scores), y)
    assert (result.labels == y).all()
    assert sorted(result.classes) == [0, 1, 2]
    assert result.n_queries < 550
    assert (np.take(result.classes, result.predictor(X + 1e-3)) == y).all()


def test_probabilities_name_their_classes_and_series_are_aligned():
    P = pd.DataFrame((truth[:, None] == NAMES) * 0.7 + 0.1, columns=NAMES, index=np.arange(N) + 7)
    X = pd.DataFrame({"noise": scores}, P.index)
    result = run(X, fr.Prior.from_probabilities(P[::-1]), max_error=0.05)
    assert (result.labels == truth).mean() > 0.95
    assert result.n_queries < 500


def test_rows_that_the_prior_lacks_are_asked():
    result = run(None, fr.Prior(np.where(np.arange(N) < 300, None, truth)))
    assert (result.source[:300] == fr.Source.ASKED).mean() > 0.85
    assert (result.labels != truth).mean() <= 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.recover(None, truth.take), "only with a prior"),
        (lambda: run(None, cheap), "must be a Prior"),
        (lambda: run(np.ones((5, 1)), fr.Prior(cheap)), "one label for each"),
        (lambda: run(None, fr.Prior(cheap, cheap)), "scores must be numbers"),
        (lambda: fr.Prior.from_probabilities(np.eye(3), "ab"), "2 labels for 3 columns"),
        (lambda: fr.PairRecovery(None, prior=fr.Prior(cheap)), "names labels"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
