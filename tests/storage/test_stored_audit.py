"""An audit in a journal: stored samples of each format, and resuming with other options."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import fastrecover as fr
from fastrecover.run import audit_log
from fastrecover.storage.journal import JournalError
from oracles import Oracle, X, finish, y

HULL = fr.HullMargin(0.5)
# The data of the stored samples.
POINTS = [[row % 3 * 100 + row * 37 % 11, row * 53 % 17] for row in range(300)]
TREES = np.array(["oak", "ash", "elm"])[np.arange(300) % 3]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.journal"


def copy_sample(name, path):
    shutil.copyfile(Path(__file__).parents[1] / "data" / f"{name}.journal", path)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def record(result):
    audit = result.answers.audit
    return audit.entries, audit.exposure, audit.attempt, audit.first, list(audit.checks)


@pytest.mark.parametrize("seed", [None, 1])
def test_the_stored_sample_of_format_2_opens_with_its_audit(path, seed):
    copy_sample("format-2", path)
    result = fr.recover(POINTS, Oracle(fail_at=1), journal=path, max_error=0.05, seed=seed)
    assert (result.labels == TREES).all()
    assert (result.error_bound, result.finished) == (0.05, True)
    assert 40 < result.n_checks < result.n_queries < 150


def test_an_unfinished_run_of_format_1_goes_on_and_is_migrated_at_the_first_write(path):
    copy_sample("format-1-unfinished", path)
    before = path.read_bytes()
    with fr.Recovery(POINTS, journal=path, max_error=0.05) as run:
        old = run.answers
        assert old == {row: TREES[row] for row in old}
        assert run.n_queries == len(old) == 48
        rows = run.ask()
        assert path.read_bytes() == before
        run.tell(rows, TREES[rows])
    assert execute(path, "PRAGMA user_version") == [(2,)]
    oracle = Oracle(TREES)
    result = fr.recover(POINTS, oracle, journal=path, max_error=0.05)
    assert not {*old, *rows} & {*oracle.asked}
    assert (result.n_queries, result.error_bound) == (49 + len(oracle.asked), 0.05)
    again = fr.recover(POINTS, Oracle(fail_at=1), journal=path, max_error=0.05, seed=7)
    assert record(again) == record(result)


def test_the_small_sample_of_format_1_keeps_its_answers_through_the_migration(path):
    copy_sample("format-1", path)
    points, oracle = [[0], [1], [2], [10], [11], [12]], Oracle(["low"] * 6)
    result = fr.recover(points, oracle, journal=path)
    assert oracle.asked == [4]
    assert execute(path, "PRAGMA user_version") == [(2,)]
    assert fr.recover(points, Oracle(fail_at=1), journal=path).answers == result.answers


CHANGES = [{"seed": 1}, {"max_error": 0.05}, {"budget": 10}, {"batch_size": 7}, {"checks": 0}]


@pytest.mark.parametrize(
    ("assume", "change"),
    [(assume, change) for assume in (None, HULL) for change in CHANGES]
    + [(HULL, {"assume": None}), (HULL, {"assume": fr.HullMargin(0.45)})],
)
def test_a_passed_audit_stands_under_other_options(path, assume, change):
    options = {"assume": assume, "journal": path, "seed": 0, "max_error": 0.04, "batch_size": 16}
    first = fr.recover(X, y.take, **options)
    again = fr.recover(X, Oracle(fail_at=1), **options | change)
    assert again.answers.audit.drawn() == first.answers.audit.drawn()
    assert again.answers.audit.exposure == first.answers.audit.exposure
    assert (again.error_bound, again.finished) == (change.get("max_error", 0.04), True)


@pytest.mark.parametrize("change", [{}, {"seed": 1}, {"max_error": 0.01}, {"assume": None}])
def test_an_unfinished_audit_goes_on_under_other_options(path, change):
    options = {"assume": HULL, "journal": path, "seed": 0, "max_error": 0.02, "batch_size": 16}
    first = fr.recover(X, y.take, budget=130, **options)
    again = fr.recover(X, y.take, **options | change)
    before, after = first.answers.audit, again.answers.audit
    assert len(before.drawn()) > 50
    assert after.drawn()[: len(before.drawn())] == before.drawn()
    assert (after.attempt, again.error_bound) == (0, change.get("max_error", 0.02))
    assert again.n_checks < 3.9 / again.error_bound


@pytest.mark.filterwarnings("ignore::fastrecover.errors.CostWarning")
def test_a_new_seed_does_not_renew_the_risk_of_a_prior_with_no_points(path):
    prior, truth = fr.Prior(np.full(2000, "ham")), np.full(2000, "ham", object)
    options = {"prior": prior, "journal": path, "max_error": 0.02, "batch_size": 32}
    with fr.Recovery(None, seed=0, **options) as run:
        rows = np.flatnonzero(finish(run, truth).source == fr.Source.GUESSED)[:50]
        truth[rows] = "spam"
        run.tell(rows, truth[rows])
    with fr.Recovery(None, seed=1, **options) as run:
        assert not run.done
        last = finish(run, truth)
    again = fr.recover(None, Oracle(fail_at=1), seed=2, **options)
    assert record(again) == record(last)
    assert again.answers.audit.attempt == 1
    assert (again.labels == truth).all()
    with pytest.raises(JournalError, match="other data"):
        fr.Recovery(None, prior=fr.Prior(truth), journal=path)


@pytest.mark.parametrize("assume", [None, HULL])
def test_an_audit_passes_between_dask_and_numpy(path, assume):
    options = {"assume": assume, "journal": path, "max_error": 0.05, "batch_size": 32}
    chunked = da.from_array(X, chunks=(800, 2))
    first = fr.recover(chunked, y.take, seed=0, **options)
    for seed, points in enumerate([X, chunked], 1):
        again = fr.recover(points, Oracle(fail_at=1), seed=seed, **options)
        assert isinstance(again.codes, type(points))
        assert (again.labels == y).all()
        assert record(again) == record(first)


def test_labels_too_many_to_store_come_back_by_replay_or_cost_a_new_attempt(path, monkeypatch):
    monkeypatch.setattr(audit_log, "MAX_STORED_LABELS", 10)
    options = {"journal": path, "max_error": 0.05, "batch_size": 32}
    first = fr.recover(X, y.take, seed=0, **options)
    assert record(fr.recover(X, Oracle(fail_at=1), seed=0, **options)) == record(first)
    again = fr.recover(X, y.take, seed=1, **options)
    assert (again.error_bound, again.answers.audit.attempt) == (0.05, 1)
    assert again.n_queries > first.n_queries + 60


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE audits",
        "DELETE FROM audits",
        "DELETE FROM audits WHERE step = (SELECT max(step) FROM audits)",
        "UPDATE audits SET change = replace(change, '\"exposure\": 0', '\"exposure\": 9')",
        "UPDATE audits SET labels = x'00' WHERE labels IS NOT NULL",
        "PRAGMA user_version = 1",
    ],
)
def test_a_damaged_audit_is_refused(path, statement):
    copy_sample("format-2", path)
    execute(path, statement)
    with pytest.raises(JournalError, match="is damaged"):
        fr.Recovery(POINTS, journal=path)


def test_every_write_goes_past_the_drives_cache(path):
    with fr.Recovery(POINTS, journal=path) as run:
        assert run._journal._db.execute("PRAGMA fullfsync").fetchone() == (1,)
        assert run._journal._db.execute("PRAGMA synchronous").fetchone() == (3,)
