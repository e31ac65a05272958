from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrecover as fr
from fastrecover.assumptions.concepts import partitions
from fastrecover.errors import AssumptionError, AssumptionWarning


def trusting(X, y, assume, **options):
    return fr.recover(X, lambda rows: y[rows], assume, checks=0, seed=0, **options)


def tree_leaves(n, m, k, inset=0.0, seed=0):
    """Uniform rows in the leaves of a random decision tree, each inset by a share of its sides."""
    rng, leaves = np.random.default_rng(seed), [(np.zeros(m), np.ones(m))]
    while len(leaves) < k:
        low, high = leaves.pop(0)
        axis, cut = np.arange(m) == rng.integers(m), low + (high - low) * rng.uniform(0.3, 0.7)
        leaves += [(low, np.where(axis, cut, high)), (np.where(axis, cut, low), high)]
    y = rng.integers(k, size=n)
    low, high = np.array(leaves)[y].transpose(1, 0, 2)
    return low + (high - low) * rng.uniform(inset, 1 - inset, (n, m)), y


def extreme_rows(X, y):
    clusters = [np.flatnonzero(y == label) for label in np.unique(y)]
    return {row for rows in clusters for row in rows[[*X[rows].argmin(0), *X[rows].argmax(0)]]}


def intervals(n):
    line = np.arange(n)
    return np.array([(a <= line) & (line < b) for a, b in combinations(range(n + 1), 2)])


def in_bounding_box(members, candidates):
    return ((members.min(axis=0) <= candidates) & (candidates <= members.max(axis=0))).all(axis=1)


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 400),
    m=st.integers(1, 10),
    k=st.integers(1, 12),
    batch=st.sampled_from([1, 7]),
    scale=st.sampled_from([1, 1e-310, 1.7e308]),
)
def test_boxes_are_recovered_with_repeats_and_any_units(seed, n, m, k, batch, scale):
    X, y = tree_leaves(n, m, k, seed=seed)
    rows = np.random.default_rng(seed).integers(n, size=n)
    X = np.column_stack([(2 * X[rows] - 1) * scale, np.ones(n)])
    assert np.array_equal(trusting(X, y[rows], fr.Boxes(), batch_size=batch).labels, y[rows])


def test_boxes_that_stand_apart_cost_only_their_extreme_rows():
    X, y = tree_leaves(10_000, 3, 12, inset=0.15)
    assert set(trusting(X, y, fr.Boxes()).queried) == extreme_rows(X, y)


def test_touching_boxes_cost_less_than_random_questions():
    X, y = tree_leaves(10_000, 3, 12)
    assert trusting(X, y, fr.Boxes()).n_queries < 0.8 * trusting(X, y, in_bounding_box).n_queries


@pytest.mark.parametrize(("inset", "most"), [(0.1, 2.2), (0, 7)])
def test_many_boxes_in_more_rows_than_the_pool_holds(inset, most):
    X, y = tree_leaves(500_000, 2, 60, inset)
    result = trusting(X.astype(np.float32) if inset else X, y, fr.Boxes())
    assert np.array_equal(result.labels, y)
    assert result.n_queries < most * 4 * 60


def test_clusters_that_are_not_boxes():
    X, y = fr.datasets.make_rings(600, 2, 0.1, seed=0)
    known = {row: y[row] for row in range(30)}
    with pytest.raises(AssumptionError, match=r"no concept of Boxes\(\) fits"):
        trusting(X, y, fr.Boxes(), known=known)
    with pytest.warns(AssumptionWarning):
        result = fr.recover(X, lambda rows: y[rows], fr.Boxes(), seed=0, max_error=0)
    assert np.array_equal(result.labels, y)


def test_two_boxes_may_not_share_a_row():
    cross = np.array([[-1, 0], [1, 0], [0, -1], [0, 1], [0, 0]])
    with pytest.raises(AssumptionError):
        trusting(cross, np.array([0, 0, 1, 1, 0]), fr.Boxes(), known={0: 0, 1: 0, 2: 1, 3: 1})


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(0, 40), st.booleans())
def test_a_finite_class_proves_what_its_concepts_share(seed, n, extra, paper):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    concepts = np.vstack([y == np.arange(3)[:, None], rng.random((extra, n)) < 0.7])
    options = {"oracle": lambda rows: y[rows], "budget": 4, "checks": 0, "seed": 0}
    if paper:
        result = fr.concept_rec(np.zeros((n, 1)), concepts=concepts, sample_size=4, **options)
    else:
        result = fr.recover(np.zeros((n, 1)), assume=fr.FiniteClass(concepts), **options)
    expected = np.full(n, None)
    for label in set(y[result.queried]):
        own = y[result.queried] == label
        agree = concepts[:, result.queried] == own
        fits = (agree[:, own] if paper else agree).all(axis=1)
        expected[concepts[fits].all(axis=0)] = label
    assert result.labels.tolist() == expected.tolist()


def test_a_finite_class_over_more_rows_than_the_pool_holds():
    line = np.arange(50_000)
    below = line < np.arange(0, 50_001, 250)[:, None]
    result = trusting(line[:, None], line < 20_250, fr.FiniteClass(np.vstack([below, ~below])))
    assert np.array_equal(result.labels, line < 20_250)
    assert result.n_queries < 14


@given(st.integers(0, 2**32), st.integers(1, 3))
def test_k_keeps_exactly_the_concepts_in_a_partition(seed, k):
    rng = np.random.default_rng(seed)
    y = rng.permutation(6) % k
    concepts = np.vstack([y == np.arange(k)[:, None], rng.random((14, 6)) < 1 / (k + 0.1)])
    groups = map(list, combinations(np.flatnonzero(concepts.any(axis=1)), k))
    expected = {c for group in groups if (concepts[group].sum(axis=0) == 1).all() for c in group}
    assert set(fr.FiniteClass(concepts, k).kept) == expected


def test_k_saves_questions():
    X, y = np.arange(20)[:, None], np.arange(20) < 7
    ends = {6: True, 7: False}
    assert trusting(X, y, fr.FiniteClass(intervals(20), k=2), known=ends).n_queries == 0
    assert trusting(X, y, fr.FiniteClass(intervals(20)), known=ends).n_queries >= 2


def test_undecided_concepts_are_kept(monkeypatch):
    monkeypatch.setattr(partitions, "_ENTRIES", 1)
    assert len(fr.FiniteClass(intervals(6), k=2).kept) == 21


@pytest.mark.parametrize("known", [{0: "a", 3: "a"}, {0: "a", 1: "b"}])
def test_answers_that_no_concept_fits(known):
    concepts = fr.FiniteClass([[1, 1, 0, 0], [0, 0, 1, 1]])
    with pytest.raises(ValueError, match="no concept of FiniteClass"):
        trusting(np.zeros((4, 1)), np.zeros(4), concepts, known=known)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([True, False],), "shape"),
        (([[0, 2, 1]],), "concept 0 has 2 for row 1"),
        (([[1, 1]],), "one column for each of the 3 rows"),
        (([[1, 1, 0], [0, 1, 1]], 2), "no 2 of the concepts partition"),
        ((np.ones((5001, 3), bool), 2), "leave k out"),
        ((np.broadcast_to(True, (2**17, 2**16)),), "the limit is"),
    ],
)
def test_bad_concepts(arguments, message):
    with pytest.raises(ValueError, match=message):
        fr.Recovery(np.zeros((3, 1)), fr.FiniteClass(*arguments))


def test_a_rule_is_iterated_to_a_fixed_point():
    def next_door(members, candidates):
        return np.abs(candidates - members.T).min(axis=1) <= 1

    X = np.r_[0:50, 60:90][:, None]
    result = trusting(X, X[:, 0] < 55, next_door)
    assert result.n_queries == 2
    assert np.array_equal(result.labels, X[:, 0] < 55)


def test_a_rule_reaches_rows_outside_the_pool():
    X, y = tree_leaves(60_000, 2, 3, inset=0.1)
    assert np.array_equal(trusting(X, y, in_bounding_box).labels, y)


@pytest.mark.parametrize(
    ("assume", "error", "message"),
    [
        (0.5, TypeError, "assume must be HullMargin"),
        (fr.Boxes, TypeError, r"write Boxes\(\.\.\.\)"),
        (lambda members, candidates: np.arange(len(candidates)), ValueError, "one bool for each"),
        (lambda members, candidates: members.fill(0), ValueError, "read-only"),
    ],
)
def test_a_bad_assumption_fails_before_any_question(assume, error, message):
    with pytest.raises(error, match=message):
        fr.Recovery(np.eye(3), assume)


@pytest.mark.filterwarnings("error")
def test_boxes_with_a_constant_column():
    y = np.arange(1000) % 3
    X = np.c_[np.random.default_rng(0).random((1000, 2)) + 3 * y[:, None], np.full(1000, 2024.0)]
    np.testing.assert_array_equal(fr.recover(X, y.__getitem__, fr.Boxes(), seed=0).labels, y)


def test_no_explanation_rests_on_a_row_that_was_not_known():
    rng = np.random.default_rng(3)
    y = rng.integers(3, size=60)
    true = y == np.arange(3)[:, None]
    concepts = np.vstack([true, rng.random((20, 60)) < 0.5, true ^ (rng.random((3, 60)) < 0.03)])
    told = np.where(rng.random(60) < 0.2, None, y)
    result = fr.recover(
        np.zeros((60, 1)), told.__getitem__, fr.FiniteClass(concepts), checks=0, seed=3
    )
    for row in np.flatnonzero(result.source == fr.Source.PROVED):
        known = set(np.flatnonzero(result.source == fr.Source.ASKED))
        for step in result.explain(row).steps:
            assert set(step.because) <= known
            known.add(step.row)
