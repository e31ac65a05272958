import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastrecover as fr
from oracles import Oracle, X, same_partition, y

HULL = fr.HullMargin(0.5)


def near(members, candidates):
    return np.abs(candidates - members.T).min(axis=1) <= 2


def test_it_clones_pickles_and_works_in_a_pipeline():
    pipeline = clone(make_pipeline(StandardScaler(), fr.ClusterRecovery(HULL, y.take)))
    assert (pipeline.fit_predict(X) == y).all()
    assert (pickle.loads(pickle.dumps(pipeline)).predict(X) == y).all()
    oracle = Oracle()
    pipeline.fit(X, clusterrecovery__oracle=oracle.pairs())
    assert same_partition(pipeline[-1].labels_, y)
    assert pipeline[-1].result_.n_queries == len(oracle.asked)


def test_labels_stand_in_for_the_oracle_by_position():
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(len(X))[::-1])
    names = pd.Series(np.array(["oak", "ash", "elm"])[y], frame.index)
    model = fr.ClusterRecovery(HULL, random_state=0)
    assert cross_val_score(model, frame, names, cv=2).tolist() == [1, 1]
    assert sorted(model.fit(frame, names).classes_) == ["ash", "elm", "oak"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


@pytest.mark.parametrize("assume", [fr.HullMargin(1), fr.MetricMargin(1), near])
def test_a_point_that_no_cluster_or_two_clusters_reach_has_no_label(assume):
    model = fr.ClusterRecovery(assume).fit([[0], [1], [2], [5], [6], [7]], [*"aaabbb"])
    assert model.predict([[-9], [-1], [2.5], [3.5], [8]]).tolist() == [None, "a", "a", None, "b"]


def test_predictions_follow_the_definition_of_the_closure():
    new = np.random.default_rng(0).uniform(X.min(axis=0) - 1, X.max(axis=0) + 1, (2000, 2))
    levels = np.array([fr.Hull(X[y == label], "highs").level(new[:300]) for label in range(3)])
    alone = (levels <= 0.5).sum(axis=0) == 1
    expected = np.where(alone, levels.argmin(axis=0), None)
    clear = (np.abs(levels - 0.5) > 0.02).all(axis=0)
    predicted = fr.ClusterRecovery(HULL, random_state=0).fit(X, y).predict(new)[:300]
    assert predicted[clear].tolist() == expected[clear].tolist()
    assert 0 < alone.sum() < 300


def test_a_point_with_no_cosine_distance_is_refused():
    model = fr.ClusterRecovery(fr.MetricMargin(5, "cosine")).fit([[1, 0], [1, 1]], [0, 0])
    with pytest.raises(ValueError, match="row 1 of X is all zeros"):
        model.predict([[2, 1], [0, 0]])


def test_with_nothing_assumed_the_learner_labels_new_points():
    names = np.array(["oak", "ash", "elm"])[y]
    model = fr.ClusterRecovery(max_error=0.1, random_state=0).fit(X[::2], names[::2])
    assert model.predict(X[1::2]).tolist() == names[1::2].tolist()
    shares = model.predict_proba(X[1::2])
    assert model.classes_[shares.argmax(axis=1)].tolist() == names[1::2].tolist()
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_after_a_refutation_the_learner_labels_new_points():
    with pytest.warns(UserWarning, match="does not hold"):
        model = fr.ClusterRecovery(fr.HullMargin(50), max_error=0.1, random_state=0).fit(X, y)
    assert model.score(X + 1e-3, y) == 1


def test_a_proved_point_has_probability_one():
    model = fr.ClusterRecovery(fr.HullMargin(1)).fit([[0], [1], [2], [5], [6], [7]], [*"bbbaaa"])
    near, far = model.predict_proba([[1.5], [40]])
    assert (model.classes_.tolist(), near.tolist()) == (["a", "b"], [0, 1])
    assert 0 < far[1] < 1


@pytest.mark.parametrize("labels", [y, None])
def test_an_oracle_is_refused_under_cross_validation(labels):
    with pytest.raises(ValueError, match="cross-validation"):
        cross_val_predict(fr.ClusterRecovery(HULL, y.take), X, labels, cv=2)


def test_mistakes_are_named():
    with pytest.raises(NotFittedError):
        fr.ClusterRecovery(HULL).predict(X)
    with pytest.raises(ValueError, match="needs an oracle"):
        fr.ClusterRecovery(HULL).fit(X)
    with pytest.raises(ValueError, match="one label for each"):
        fr.ClusterRecovery(HULL).fit(X, y[1:])
    with pytest.raises(ValueError, match="NaN in row 0"):
        fr.ClusterRecovery(HULL).fit(X, y).predict([[0, np.nan]])
    model = fr.ClusterRecovery(fr.FiniteClass(np.eye(2, dtype=bool))).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="not of new points"):
        model.predict([[0]])


NOT_APPLICABLE = {
    "check_classifiers_regression_target": "any hashable is a label, fractions too",
    "check_supervised_y_no_nan": 'NaN in y means "don\'t know", and infinity is a label',
}


@parametrize_with_checks(
    [fr.ClusterRecovery(max_error=0.1, batch_size=32)],
    expected_failed_checks=lambda _: NOT_APPLICABLE,
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)
