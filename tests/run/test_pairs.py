"""One wrong same-cluster answer is outvoted, and the clusters follow from the answers."""

import warnings
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrecover as fr
from bench import slips
from fastrecover.run.partition import Partition
from oracles import X, finish, same_partition, y

HULL = fr.HullMargin(0.5)


def partition_of(answers):
    partition = Partition()
    for (i, j), same in answers.items():
        partition.add(i, j, same)
    return partition


@pytest.mark.parametrize("batch_size", [1, 8])
def test_a_slip_anywhere_under_a_stated_margin_is_outvoted(batch_size):
    options = {"seed": 0, "batch_size": batch_size}
    for slip in range(0, slips.run(X, y, HULL, **options).n_queries, 1 + batch_size // 8):
        result = slips.run(X, y, HULL, slip, **options)
        assert slips.share_wrong(result.codes, y) <= 1 / len(y), slip
        assert result.classes == [0, 1, 2]
        assert result.n_queries == len(result.answers)


@pytest.mark.parametrize("slip", [0, 1, 2, 3, 5, 8, 30, 90])
def test_a_slip_with_nothing_assumed_makes_no_phantom_cluster(slip):
    result = slips.run(X, y, None, slip, seed=0, max_error=0.03, checks=0)
    assert slips.share_wrong(result.codes, y) <= 0.01
    assert result.classes == [0, 1, 2]


def test_confirming_costs_a_few_questions_a_cluster():
    points, truth = fr.datasets.make_clusters(5000, 2, 12, 0.5, seed=0)
    trusting, confirmed = (slips.run(points, truth, HULL, checks=c, seed=0) for c in (0, 1))
    assert same_partition(confirmed.codes, truth)
    assert 12 <= confirmed.n_queries - trusting.n_queries <= 6 * 12


def test_an_oracle_that_often_slips_is_never_asked_a_pair_twice():
    rng, asked = np.random.default_rng(0), []

    def same(i, j):
        asked.append((i, j))
        return None if rng.random() < 0.05 else (y[i] == y[j]) != (rng.random() < 0.05)

    with warnings.catch_warnings(action="ignore"):
        result = fr.recover(X[:150], fr.SameClusterOracle(same), HULL, batch_size=4, seed=0)
    assert result.finished
    assert len(asked) == len(set(asked))
    assert result.classes == list(range(len(result.classes)))
    assert slips.share_wrong(result.codes, y[:150]) < 0.15


@pytest.mark.parametrize("slip", [None, 0, 4, 9])
@pytest.mark.parametrize("seed", range(3))
def test_the_answers_alone_give_the_same_labels(slip, seed):
    result = slips.run(X, y, HULL, slip, seed=seed)
    with warnings.catch_warnings(action="ignore"):
        again = fr.PairRecovery(X, HULL, known=result.answers, seed=seed + 1).result()
    np.testing.assert_array_equal(again.codes[result.queried], result.codes[result.queried])


def test_a_phantom_merges_and_the_earlier_labels_stay():
    answers = {(0, 1): False, (0, 2): True, (0, 3): True, (0, 4): False, (1, 4): False}
    assert partition_of(answers).members == [[0, 2, 3], [1], [4]]
    assert partition_of({**answers, (3, 4): True}).members == [[0, 2, 3], [1], [4]]  # A tie.
    partition = partition_of({**answers, (3, 4): True, (2, 4): True})
    assert partition.members == [[0, 2, 3, 4], [1]]
    assert list(partition.contradicted) == [(0, 4)]


def test_a_row_that_joined_wrongly_leaves():
    answers = {(0, 1): True, (0, 2): True, (0, 3): True, (2, 3): False, (1, 3): False}
    partition = partition_of(answers)
    assert partition.members == [[0, 1, 2], [3]]
    assert list(partition.contradicted) == [(0, 3)]


@given(
    st.permutations(list(combinations(range(7), 2))),
    st.lists(st.sampled_from([True, False, False, None]), max_size=21),
)
def test_any_answers_leave_a_consistent_partition(pairs, replies):
    answers = dict(zip(pairs, replies, strict=False))
    partition = partition_of(answers)
    labels = {row: label for label, rows in enumerate(partition.members) for row in rows}
    assert all(partition.members)
    assert labels == {row: label for row, label in partition.label_of.items() if label is not None}
    assert sorted([*partition.label_of, *partition.unplaced]) == sorted(set(np.ravel([*answers])))
    assert all(any(partition.partners(row).values()) for row in partition.unplaced)
    assert set(partition.contradicted) == {
        (i, j)
        for (i, j), same in answers.items()
        if same is not None and i in labels and j in labels and same != (labels[i] == labels[j])
    }


def test_a_volunteered_contradiction_is_put_to_the_vote_even_with_no_checks():
    run = fr.PairRecovery(X, HULL, checks=0, seed=0)
    before = finish(run)
    i, j = next(
        rows
        for rows in combinations(sorted(before.queried.tolist()), 2)
        if y[rows[0]] != y[rows[1]] and rows not in before.answers
    )
    with pytest.warns(UserWarning, match=rf"rows \({i}, {j}\) contradicts"):
        run.tell([(i, j)], [True])
    after = finish(run)
    assert after.n_queries > before.n_queries
    np.testing.assert_array_equal(after.codes, before.codes)


def test_an_answer_may_be_an_array_of_no_dimensions_or_nan():
    run = fr.PairRecovery(X, HULL, seed=0)
    run.tell([(0, 1), (0, 2), (0, 3)], [np.array(True), np.nan, 0.0])
    assert run.answers == {(0, 1): True, (0, 2): None, (0, 3): False}
    with pytest.raises(TypeError, match="True, False or None"):
        run.tell([(0, 4)], [0.5])


def test_where_clusters_touch_the_nearest_answer_is_tried_first():
    points = np.random.default_rng(0).random((2000, 2))
    cells, k = (4 * points).astype(int) @ [1, 4], 16
    oracle = fr.SameClusterOracle(lambda i, j: cells[i] == cells[j])
    result = fr.concept_rec(points, oracle, fr.Boxes(), checks=0, seed=0)
    assert same_partition(result.labels, cells)
    assert result.n_queries < 2 * len(result.queried) + k * (k - 1) / 2
