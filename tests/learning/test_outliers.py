"""The outlier search finds small unseen classes, on any input and wherever the blocks are cut."""

import pickle
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform

from bench import outliers as inputs
from bench import overstated
from fastrecover.learning import outlier_scores
from fastrecover.learning.embedding import spanning_tree
from fastrecover.learning.outliers import OutlierSearch, find_outliers
from fastrecover.metrics.forms import Metrics
from fastrecover.points import as_points
from fastrecover.points.source import merge

pytestmark = pytest.mark.filterwarnings("error")


def ranked(X, codes, answered=(), metric=None, k=None, **options):
    points = as_points(X)
    if metric:
        metrics, points = Metrics(metric).bind(X)
        metric = metrics.of(None)
    codes, answered = np.array(codes, np.int32), np.array(answered, np.int64)
    metrics, rng = [metric] * (k or codes.max() + 1), np.random.default_rng(0)
    rows = find_outliers(points, codes, answered, metrics, rng, **options)
    assert len(set(rows)) == len(rows)
    assert set(rows).isdisjoint(answered.tolist())
    return rows


@pytest.mark.parametrize(("n", "m"), [(2, 1), (16, 3), (101, 2), (250, 40)])
def test_the_trees_order_gives_scipys_single_linkage(n, m):
    Y = np.random.default_rng(n).normal(size=(n, m)).astype(np.float32)
    order, steps = spanning_tree(Y)
    expected = squareform(cophenet(linkage(Y, "single")))[np.ix_(order, order)]
    for place in range(n):
        widest = np.maximum.accumulate(steps[place + 1 :])
        np.testing.assert_allclose(widest, expected[place, place + 1 :], rtol=1e-5)


def test_a_forest_grows_from_every_root():
    order, steps = spanning_tree(np.array([[0.0], [10], [1], [13]]), np.array([0, 1, 1, 0], bool))
    assert dict(zip(order.tolist(), steps.tolist(), strict=True)) == {1: 0, 2: 0, 0: 1, 3: 3}


@pytest.mark.parametrize("seed", range(3))
def test_three_rows_among_many_stretched_ones(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (150_000, 3))
    X[:3] = [0, 0, 2] + 0.05 * rng.normal(size=(3, 3))
    X = X * [1000, 30, 1] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    assert min(ranked(X, np.zeros(len(X)), [9])[:4]) < 3


@pytest.mark.parametrize("n", [2000, 200_000])
def test_three_rows_at_the_centre_of_a_ring(n):
    X, y, _ = overstated.ring_centre(1, n)
    assert y[ranked(X, np.zeros(n), [np.argmin(y)])[:4]].any()


def test_each_score_finds_what_it_is_for():
    rng = np.random.default_rng(0)
    ball, huddled = rng.normal(size=(2, 2000, 12))
    ball[0] *= 7 / np.linalg.norm(ball[0])
    huddled[:3] = huddled[0] + 0.05 * rng.normal(size=(3, 12))
    for score, X, size in [
        (outlier_scores.mahalanobis_distance, ball * np.geomspace(1, 1e6, 12), 1),
        (outlier_scores.single_linkage_gap, inputs.in_a_hole(2000, 2, 30, rng)[0], 30),
        (outlier_scores.micro_cluster, huddled, 3),
        (outlier_scores.column_gap, inputs.off_a_grid(2000, 6, 2, rng)[0], 2),
    ]:
        assert ranked(X, np.zeros(2000), [99], scores=[score])[0] < size, score.__name__


def test_a_group_or_a_direction_with_an_answer_takes_no_more_questions():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[:20] = X[:20] / 10 + [30, 0, 0]
    X[20] = 0, 9, 0
    scores = [outlier_scores.single_linkage_gap, outlier_scores.mahalanobis_distance]
    assert sum(row < 20 for row in ranked(X, np.zeros(3000), [99], scores=scores)[:10]) <= 2
    assert ranked(X, np.zeros(3000), [99, 0], scores=scores)[0] == 20


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "canberra", "precomputed", None])
@pytest.mark.parametrize("m", [5, 300])
def test_distances_are_those_of_the_metric(metric, m):
    rng = np.random.default_rng(m)
    X = 10 + rng.normal(size=(600, m))
    X[317, ::2] += 12
    X = cdist(X, X) if metric == "precomputed" else X
    assert 317 in ranked(X, np.arange(600) % 2, [0, 1], metric)[:4]


def test_under_hamming_distance_the_size_of_a_value_does_not_count():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((2000, 40)) < 0.1, rng.integers(1, 1000, (2000, 40)), 0.0)
    X[317] = 1
    assert 317 in ranked(X, np.zeros(2000), [0], "hamming")[:2]


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
@pytest.mark.parametrize("m", [1, 4, 80])
def test_classes_of_no_row_one_row_or_one_value_in_any_units(scale, m):
    X, codes = np.random.default_rng(0).normal(size=(9000, m)), np.zeros(9000)
    X[1], X[100:200] = 20, 3
    codes[5], codes[100:200], codes[200:300] = 2, 3, -1
    rows = ranked(X * scale, codes, [0, 5, 100], k=6)
    assert 1 in rows[:4]
    assert (codes[rows] >= 0).all()


def test_with_no_label_there_is_no_outlier():
    assert ranked(np.eye(3), [-1, -1, -1], k=1) == []
    assert ranked([[1.0]], [0], [0]) == []


@pytest.mark.parametrize("m", [3, 70])
def test_the_shortlists_do_not_depend_on_the_blocks(m):
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(9000, m)), rng.integers(3, size=9000).astype(np.int32)
    search = OutlierSearch(np.arange(900), X[:900], codes[:900], [None] * 3, len(X))
    copy = pickle.loads(pickle.dumps(search))
    parts = (copy(X[at : at + 701], at, codes[at : at + 701]) for at in range(0, len(X), 701))
    for whole, merged in zip(search(X, 0, codes), reduce(merge, parts), strict=True):
        assert len(whole.rows) == whole.keep
        np.testing.assert_array_equal(whole.rows, merged.rows)


def test_very_wide_rows_are_not_all_held_at_once():
    X = np.random.default_rng(0).random((1000, 60_000), np.float32)
    ranked(X[:50, :100], np.zeros(50))  # Compiling is not measured.
    tracemalloc.start()
    ranked(X, np.arange(1000) % 2, range(600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
