import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

import fastrecover as fr
from fastrecover import parallel
from fastrecover.metrics import closest_pair, forms
from fastrecover.metrics.farthest_first import farthest_first
from fastrecover.metrics.pseudometrics import EUCLIDEAN
from naive_metric import FORMS, blobs, form, margins


def check_margin(X, y, metric, reference):
    D = reference(X.astype(float), X.astype(float))
    np.fill_diagonal(D, 0)
    margin = fr.metric_margin(X, y, metric)
    assert margin.per_cluster == pytest.approx(margins(lambda _: D, y), rel=1e-7)
    for label, (foreign, member, a, b) in margin.witnesses.items():
        assert y[foreign] != label == y[member] == y[a] == y[b]
        if D[a, b]:
            assert D[foreign, member] / D[a, b] == pytest.approx(margin.per_cluster[label])
    assert fr.diameter(X, metric) == pytest.approx(D.max(), rel=1e-9)
    expected = D[np.ix_(y == y[0], y != y[0])].min()
    assert fr.set_distance(X[y == y[0]], X[y != y[0]], metric) == pytest.approx(expected)


@pytest.mark.parametrize("m", [3, 27])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_agrees_with_scipy(name, m):
    X, y = blobs(name, 150 if name == "python" else 700, m, 3, seed=m, spread=2)
    check_margin(X, y, *form(name, X.shape[1]))


@pytest.mark.parametrize("name", ["euclidean", "cityblock", "cosine", "mahalanobis", "sqeuclidean"])
@pytest.mark.parametrize("spread", [0, 8])
def test_rows_read_in_pieces_give_the_same(monkeypatch, name, spread):
    monkeypatch.setattr(closest_pair, "_PIECE_BYTES", 200 * 56)
    monkeypatch.setattr(closest_pair, "_SAMPLE", 16)
    X, y = blobs(name, 1200, 3, 4, seed=1, spread=spread)
    check_margin(X, y, *form(name, 3))


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(2, 40), st.integers(2, 60))
def test_lattices_with_ties_and_duplicates(seed, m, k, side):
    rng = np.random.default_rng(seed)
    X = rng.integers(side, size=(400, m)).astype(float)
    y = cdist(X, rng.random((k, m)) * side).argmin(axis=1)
    y[0] = k
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(closest_pair, "_SAMPLE", 32)
        check_margin(X, y, "euclidean", cdist)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [2, 8, 70])
def test_spheres_where_every_row_is_on_the_rim(m, dtype):
    X = np.random.default_rng(m).normal(size=(4500, m))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True) + 100).astype(dtype)
    assert fr.diameter(X) == pytest.approx(pdist(X.astype(float)).max(), rel=1e-13)
    expected = cdist(X[:2000].astype(float), X[2000:].astype(float)).min()
    assert fr.set_distance(X[:2000], X[2000:]) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("name", ["euclidean", "chebyshev", "cosine", "mahalanobis"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("m", [2, 40])
def test_units_do_not_matter(name, unit, m):
    X, y = blobs(name, 900, m, 3, seed=2, spread=1)
    metric = form(name, m)[0]
    expected = fr.metric_margin(X, y, metric).per_cluster
    assert fr.metric_margin(X * unit, y, metric).per_cluster == pytest.approx(expected, rel=1e-6)


def test_one_table_may_mix_extreme_units():
    X = np.array([[0, 0], [3e-200, 4e-200], [1e200, 0], [1e200, 1e199]])
    assert fr.metric_margin(X, [0, 0, 1, 1]).per_cluster[1] == pytest.approx(10)
    assert fr.set_distance(X[[0, 2]], X[[1, 3]]) == pytest.approx(5e-200, abs=0)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", fr.Mahalanobis(np.eye(2)), fr.Projection([1, 0.3])]
)
def test_an_offset_cancels_nothing(metric):
    assert fr.diameter([[1e9, 0], [1e9 + 1, 0]], metric) == 1
    assert fr.set_distance([[1e9, 0], [0, 0]], [[1e9 + 1, 0]], metric) == 1


def test_mahalanobis_keeps_columns_of_any_scale():
    W = np.array([[1e-24, 0.5], [0.5, 1e24]])
    assert fr.diameter([[0, 0], [1e12, 1e-12]], fr.Mahalanobis(W)) == pytest.approx(3**0.5)
    assert fr.diameter([[0, 0], [1, 2]], fr.Mahalanobis(np.zeros((2, 2)))) == 0


def test_a_long_line_takes_linear_memory():
    X = np.c_[np.arange(100_000), np.zeros(100_000)]
    fr.diameter(X[:1000])
    tracemalloc.start()
    width, peak = fr.diameter(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert width == 99_999
    assert peak < 10 * X.nbytes


def test_a_memory_map_is_not_read_whole(tmp_path, monkeypatch):
    X, y = blobs("euclidean", 100_000, 2, 3, seed=0)
    X = np.tile(X, 16)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = fr.metric_margin(mapped, y)
    monkeypatch.setattr(closest_pair, "_PIECE_BYTES", 2**20)
    tracemalloc.start()
    margin, peak = fr.metric_margin(mapped, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert margin == expected
    assert peak < mapped.nbytes / 2


def test_a_metric_for_each_label():
    X, y = blobs("euclidean", 500, 3, 4, seed=3)
    forms = [form(name, 3) for name in ("cosine", "projection", "numba", "cityblock")]
    margin = fr.metric_margin(X, y, {label: each[0] for label, each in enumerate(forms)})
    assert margin.per_cluster == pytest.approx(margins(lambda label: forms[label][1](X, X), y))


def test_precomputed_distances():
    X, y = blobs("euclidean", 400, 3, 3, seed=4)
    margin = fr.metric_margin(cdist(X, X), y, "precomputed")
    assert margin.per_cluster == pytest.approx(fr.metric_margin(X, y).per_cluster)
    assert fr.diameter(cdist(X, X), "precomputed") == pdist(X).max()


def test_degenerate_labellings():
    assert fr.diameter([[1, 2]]) == 0
    assert fr.diameter(np.ones((50_000, 3))) == 0
    alone = fr.metric_margin([[0], [1]], ["a", "a"])
    assert (alone.gamma, alone.witness) == (np.inf, ())
    assert fr.metric_margin([[0], [0], [1]], list("aab")).gamma == np.inf
    assert fr.metric_margin([[0], [0]], list("ab")).gamma == 0


def test_threads_change_nothing():
    X, y = blobs("euclidean", 6000, 20, 5, seed=5, spread=0.5)
    with parallel.limit(1):
        serial = fr.metric_margin(X, y)
    assert fr.metric_margin(X, y) == serial


@pytest.mark.parametrize("m", [2, 50])
def test_an_index_skips_a_code_and_survives_pickling(m):
    X, y = blobs("euclidean", 1500, m, 6, seed=6, spread=0.3)
    index = EUCLIDEAN.index(X)
    index.tag(np.arange(len(X)), y)
    found = pickle.loads(pickle.dumps(index)).nearest(X, codes=y)
    D = np.where(y[:, None] == y, np.inf, cdist(X, X))
    assert (found.positions == D.argmin(axis=1)).all()
    assert found.distances == pytest.approx(D.min(axis=1))


@pytest.mark.parametrize("apart", [0, 1e6])
def test_brute_force_is_exact_where_float32_cannot_tell_rows_apart(apart):
    X, Q = np.random.default_rng(0).normal(size=(2, 2500, 30))
    X[::2] += apart
    Q[::2] += apart
    index, D = EUCLIDEAN.index(X), cdist(Q, X)
    assert (index.nearest(Q, 1e300).positions == D.argmin(axis=1)).all()
    assert (index.farthest(Q).positions == D.argmax(axis=1)).all()


def test_farthest_first_passes_over_negative_gaps_and_repeats_no_item():
    x = np.array([0.0, 1, 4, 4, 10, 50])
    gaps = np.append(x[:-1], -1)
    assert farthest_first(gaps, 9, lambda item: abs(x - x[item])) == [4, 2, 1, 0, 3]


POINTS = [[1.0, 0], [0, 0], [2, 2]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fr.diameter(POINTS, "manhattan"), ValueError, "'manhattan' is unknown.*cityblock"),
        (lambda: fr.diameter(POINTS, "seuclidean"), ValueError, "depends on the data"),
        (lambda: fr.diameter(POINTS, 3), TypeError, "metric must be a name"),
        (lambda: fr.diameter(POINTS, {0: "cosine"}), TypeError, "cannot be a mapping"),
        (lambda: fr.diameter(POINTS, "cosine"), ValueError, "row 1 of X is all zeros"),
        (lambda: fr.set_distance([[1, 1]], POINTS, "cosine"), ValueError, "row 1 of B"),
        (lambda: fr.diameter(POINTS, "braycurtis"), ValueError, "gave nan"),
        (lambda: fr.diameter(POINTS, lambda a, b: -1.0), ValueError, "gave -1.0"),
        (lambda: fr.diameter(POINTS, lambda a, b: a - b), TypeError, "one number"),
        (lambda: fr.diameter(POINTS, fr.Projection([1])), ValueError, "for 1 columns"),
        (lambda: fr.diameter([[0], [np.nan]]), ValueError, "NaN in row 1"),
        (lambda: fr.diameter(np.empty((0, 2))), ValueError, "X has no rows"),
        (lambda: fr.set_distance(POINTS, [[1]]), ValueError, "same number of columns"),
        (lambda: fr.set_distance(POINTS, POINTS, "precomputed"), ValueError, "are points"),
        (lambda: fr.Mahalanobis([[1, 2], [2, 1]]), ValueError, "positive semidefinite"),
        (lambda: fr.Mahalanobis([[1, 1], [0, 1]]), ValueError, "symmetric"),
        (lambda: fr.Mahalanobis(POINTS), ValueError, "square"),
        (lambda: fr.Projection(POINTS), ValueError, "u must be 1-D"),
        (lambda: fr.diameter(POINTS, "precomputed"), ValueError, "square"),
        (lambda: fr.diameter([[0, 1], [2, 0]], "precomputed"), ValueError, "row 0, column 1"),
        (lambda: fr.diameter([[0, -1], [-1, 0]], "precomputed"), ValueError, "row 0, column 1"),
        (lambda: fr.diameter([[1, 0], [0, 1]], "precomputed"), ValueError, "from itself"),
        (
            lambda: fr.metric_margin(POINTS, list("aab"), {"a": "cityblock"}),
            ValueError,
            "label 'b'",
        ),
        (lambda: fr.metric_margin(POINTS, list("ab")), ValueError, "each of 3 rows"),
        (lambda: fr.MetricMargin(1, {0: "precomputed", 1: "cosine"}), ValueError, "mixes"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_too_many_precomputed_rows_are_refused_unread():
    n = forms.MAX_PRECOMPUTED + 1
    with pytest.raises(ValueError, match="at most 200,000 rows"):
        fr.diameter(np.broadcast_to(0.0, (n, n)), "precomputed")
