import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastrecover as fr
from oracles import Oracle, X, answer, finish, same_partition, y

HULL = fr.HullMargin(0.5)
KINDS = [fr.Recovery, fr.PairRecovery]


@pytest.mark.parametrize("kind", ["rows", "pairs"])
@pytest.mark.parametrize("batch_size", [1, 8, 64])
@pytest.mark.parametrize("assume", [HULL, None])
def test_nothing_is_asked_twice_and_the_count_is_the_oracles(kind, batch_size, assume):
    oracle = Oracle()
    result = fr.recover(X, oracle.of(kind), assume, batch_size=batch_size, max_error=0.05, seed=0)
    assert result.n_queries == len(oracle.asked) == len(set(oracle.asked))
    assert result.queried.tolist() == list(dict.fromkeys(np.ravel(oracle.asked).tolist()))
    assert same_partition(result.codes, y)


def test_a_budget_larger_than_the_data_is_a_normal_return():
    result = fr.recover(X[:9], Oracle(), HULL, budget=10**6, batch_size=100)
    assert result.finished
    assert result.labels.tolist() == y[:9].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_spent_budget_gives_a_partial_result_and_can_be_raised(kind):
    run = kind(X, HULL, budget=5, batch_size=3, checks=0, seed=0)
    partial = finish(run)
    assert (partial.n_queries, partial.finished, partial.out_of_budget) == (5, False, True)
    open_rows = partial.source == fr.Source.UNRESOLVED
    assert open_rows.sum() == partial.n_unresolved > 0
    assert set(partial.labels[open_rows]) == {None}
    codes, run.budget = partial.codes.copy(), None
    assert same_partition(finish(run).codes, y)
    assert (partial.codes == codes).all()


@pytest.mark.parametrize("kind", ["rows", "pairs"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_answers_survive_a_failure_on_the_third_call(kind, error):
    first, second = Oracle(fail_at=3, error=error), Oracle()
    with pytest.raises(error) as caught:
        fr.recover(X, first.of(kind), HULL, seed=0)
    kept = pickle.loads(pickle.dumps(caught.value)).answers
    assert list(kept) == first.asked
    assert len(kept) == 2
    result = fr.recover(X, second.of(kind), HULL, known=kept)
    assert set(first.asked).isdisjoint(second.asked)
    assert result.n_queries == len(second.asked)
    assert same_partition(result.codes, y)


def test_a_generator_that_fails_midway_keeps_what_it_gave():
    def oracle(rows):
        yield from y[rows[:3]]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        fr.recover(X, oracle, HULL, batch_size=8)
    assert [y[row] == label for row, label in caught.value.answers.items()] == [True] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_mistake_is_corrected_without_starting_over(kind):
    run = kind(X, HULL, checks=0, seed=0)
    first = run.ask()
    run.tell(first, ["oops"] if kind is fr.Recovery else ~answer(first))
    for _ in range(2):
        questions = run.ask()
        run.tell(questions, answer(questions))
    run.tell(first, answer(first))
    assert run.n_queries == 3
    result = finish(run)
    assert same_partition(result.codes, y)
    assert len(result.classes) == 3


def test_a_correction_withdraws_what_followed():
    run = fr.Recovery(X, HULL, checks=0, seed=0)
    finish(run)
    rows = [row for row, label in run.answers.items() if label == 0]
    run.tell(rows, ["zero"] * len(rows))
    assert set(finish(run, np.where(y == 0, "zero", y.astype(object))).labels[y == 0]) == {"zero"}
    run.retract(rows)
    assert (run.result().codes[y == 0] == -1).all()
    assert run.ask(100).tolist() == rows


@pytest.mark.parametrize("kind", KINDS)
def test_four_asked_and_two_answered_out_of_order(kind):
    run = kind(X, HULL, seed=0)
    four = run.ask(4)
    run.tell(four[[3, 1]], answer(four[[3, 1]]))
    assert run.pending.tolist() == four[[0, 2]].tolist()
    assert not run.done
    assert not any(question in four.tolist() for question in run.ask(2).tolist())
    assert same_partition(finish(run).codes, y)


@given(st.sampled_from(KINDS), st.lists(st.integers(0, 2**16), max_size=25))
def test_any_order_of_asking_telling_and_retracting_ends_in_the_truth(kind, moves):
    run = kind(X[:300], HULL, checks=0, seed=0)
    for move in moves:
        rng = np.random.default_rng(move)
        if move % 4 == 0:
            run.ask(int(rng.integers(1, 6)))
        elif move % 4 == 1 and run.answers:
            run.retract([list(run.answers)[rng.integers(len(run.answers))]])
        elif move % 4 == 2:
            unasked = rng.choice(300, (1,) if kind is fr.Recovery else (1, 2), replace=False)
            run.tell(unasked, answer(unasked))
        else:
            some = rng.permutation(run.pending)[:3]
            run.tell(some, answer(some))
    assert same_partition(finish(run).codes, y[:300])


@pytest.mark.parametrize(
    "names", [("cat", "dog", "owl"), (-1, 7, 0), (0, "0", (0,)), (2**63, -1, 1)]
)
def test_labels_come_back_unchanged(names):
    truth = [names[label] for label in y]
    labels = fr.recover(X, Oracle(truth), HULL, seed=0).labels.tolist()
    assert labels == truth
    assert list(map(type, labels)) == list(map(type, truth))


def test_dont_know_is_not_asked_again_and_is_proved_where_it_can_be():
    points = np.vstack([X, [[1e3, 1e3]]])
    truth = [None if row % 3 == 0 else label for row, label in enumerate(y)] + [None]
    oracle = Oracle(truth)
    result = fr.recover(points, oracle, HULL, seed=0)
    assert len(oracle.asked) == len(set(oracle.asked))
    assert result.labels.tolist() == [*y, None]
    assert result.source[-1] == fr.Source.UNRESOLVED
    assert result.finished


@pytest.mark.parametrize("seed", range(4))
def test_dont_know_about_a_pair_is_not_read_as_no(seed):
    def same(i, j):
        return None if i % 4 == 0 or j % 4 == 0 else y[i] == y[j]

    result = fr.recover(X, fr.SameClusterOracle(same), HULL, checks=0, seed=seed)
    assert same_partition(result.codes, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("points", [[[1.0]] * 3, [[1e-300, 0], [0, 0]], [[1e100] * 40, [0] * 40]])
def test_pairs_of_degenerate_rows(points):
    result = fr.recover(points, fr.SameClusterOracle(lambda i, j: True), fr.Boxes())
    assert result.labels.tolist() == [0] * len(points)


def test_pair_answers_that_contradict_each_other_are_reported():
    with pytest.warns(UserWarning, match=r"rows \(\d, \d\) contradicts"):
        fr.PairRecovery(X, HULL, known={(0, 1): True, (1, 2): True, (0, 2): False}).ask()


@pytest.mark.parametrize(("m", "k"), [(2, 5), (2, 20), (6, 10), ("rings", 6)])
def test_pairs_cost_little_more_than_labels(m, k):
    if m == "rings":
        (points, truth), assume = fr.datasets.make_rings(10_000, k, 0.05, 0), fr.MetricMargin(0.05)
    else:
        (points, truth), assume = fr.datasets.make_clusters(10_000, m, k, 0.5, 0), HULL
    labels = fr.recover(points, Oracle(truth), assume, checks=0, seed=0)
    pairs = fr.recover(points, Oracle(truth).pairs(), assume, checks=0, seed=0)
    assert same_partition(pairs.codes, truth)
    assert pairs.n_queries <= 1.5 * labels.n_queries + k * (k - 1) / 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("assume", [HULL, None])
def test_a_pickled_run_goes_on_as_the_original_does(kind, assume):
    run = kind(X, assume, max_error=0.05, seed=0)
    questions = run.ask(6)
    run.tell(questions[:4], answer(questions[:4]))
    copy = pickle.loads(pickle.dumps(run))
    ours, theirs = finish(run), pickle.loads(pickle.dumps(finish(copy)))
    assert list(ours.answers) == list(theirs.answers)
    assert (ours.codes == theirs.codes).all()


def test_looking_at_the_result_does_not_change_the_questions():
    watched = fr.Recovery(X, HULL, batch_size=4, seed=0)
    while len(rows := watched.ask()):
        watched.tell(rows, y[rows])
        watched.result()
    assert list(watched.answers) == list(fr.recover(X, y.take, HULL, batch_size=4, seed=0).answers)


WHOLE = np.round(X * 2**16)
FORMS = {
    "pandas": lambda: pd.DataFrame(WHOLE, index=np.resize([50, 40, 30, 20, 10, 10], len(X))),
    "polars": lambda: pl.DataFrame(WHOLE),
    "list": WHOLE.tolist,
    "fortran": lambda: np.asfortranarray(WHOLE),
    "strided": lambda: WHOLE.repeat(2, axis=1)[:, ::2],
    "integer": lambda: WHOLE.astype(np.int32),
    "big-endian": lambda: WHOLE.astype(">f8"),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_table_gives_the_arrays_result(form):
    expected, points = fr.recover(WHOLE, y.take, HULL, seed=0), FORMS[form]()
    result = fr.recover(points, y.take, HULL, seed=0)
    assert result.queried.tolist() == expected.queried.tolist()
    assert (result.labels == y).all()
    assert (np.asarray(points) == WHOLE).all()


@pytest.mark.parametrize("wrap", [tuple, iter, pd.Series, pl.Series, pa.array])
def test_answers_may_come_in_any_sequence(wrap):
    result = fr.recover(X, lambda rows: wrap(y[rows]), HULL, batch_size=3, seed=0)
    assert result.labels.tolist() == y.tolist()


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        (lambda rows: [1, 2, 3], "gave 3 for 1"),
        (lambda rows: "a", "as a sequence"),
        (lambda rows: y[rows[0]], "as a sequence"),
        (lambda rows: pd.DataFrame({"label": y[rows], "why": 1}), "not as a data frame"),
        (lambda rows: [[1, 2]], "must be hashable"),
        (fr.SameClusterOracle(lambda i, j: "no"), "True, False or None"),
        (y, "oracle must be a function"),
    ],
)
def test_a_bad_oracle_is_named(oracle, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.recover(X, oracle, HULL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": scipy.sparse.eye(3)}, "toarray"),
        ({"X": np.empty((0, 2))}, "no rows"),
        ({"X": [[0, 0], [0, np.nan]]}, "NaN in row 1"),
        ({"budget": -1}, "budget"),
        ({"batch_size": 0}, "batch_size"),
        ({"confidence": 1}, "confidence"),
        ({"known": [1, 2]}, "known must map"),
        ({"known": {1500: "a"}}, "row 1500 is not in X"),
        ({"journal": 3}, "journal must be a path"),
    ],
)
def test_a_bad_option_is_refused_before_the_first_question(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.recover(**{"X": X, "oracle": Oracle(fail_at=1), "assume": HULL, **options})


def test_one_invalid_answer_does_not_lose_the_rest_of_its_batch():
    run = fr.Recovery(X, HULL)
    rows = run.ask(3).tolist()
    with pytest.raises(TypeError, match=f"row {rows[1]}"):
        run.tell(rows, ["a", [], "b"])
    assert run.answers == {rows[0]: "a", rows[2]: "b"}
    assert run.pending.tolist() == [rows[1]]


def test_the_progress_bar_is_silent_off_a_terminal_unless_asked_for(capsys):
    fr.recover(X, y.take, HULL)
    assert capsys.readouterr() == ("", "")
    fr.recover(X, y.take, HULL, progress=True)
    assert "% of rows" in capsys.readouterr().err


@pytest.mark.parametrize("points", [X, da.from_array(X, chunks=(400, 2))])
def test_codes_are_written_to_a_file_that_a_later_run_replaces(tmp_path, points):
    for budget in (3, None):
        result = fr.recover(points, y.take, HULL, budget=budget, out=tmp_path / "codes.npy")
        assert (np.load(tmp_path / "codes.npy") == result.codes).all()
    assert [path.name for path in tmp_path.iterdir()] == ["codes.npy"]


@pytest.mark.parametrize(
    "out", ["X.npy", "link.npy", "y.npy", "no/codes.npy", "codes.csv", "j.npy"]
)
def test_a_bad_out_is_refused_before_the_first_question(tmp_path, out):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    (tmp_path / "link.npy").hardlink_to(tmp_path / "X.npy")
    for points in (X, np.asarray(np.load(tmp_path / "X.npy", mmap_mode="r"))[:, :2]):
        with pytest.raises(ValueError, match=r"^out "):
            fr.recover(points, Oracle(fail_at=1), out=tmp_path / out, journal=tmp_path / "j.npy")
    assert (np.load(tmp_path / "X.npy") == X).all()
