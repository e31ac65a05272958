import datetime as dt
import enum
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import pytest

import fastrecover as fr
from fastrecover.points import as_points
from fastrecover.storage.fingerprint import fingerprint
from fastrecover.storage.journal import JournalError
from oracles import Oracle, X, answer, finish, same_partition, y

HULL = fr.HullMargin(0.5)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and limits")


class Animal(enum.Enum):
    CAT = 1


class Spot(NamedTuple):
    name: str
    animal: Animal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers ?#%.journal"


def python(code, *arguments):
    preamble = "import sys, os, fastrecover as fr\nfrom oracles import X, y\n"
    command = [sys.executable, "-c", preamble + code, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)


@pytest.mark.parametrize("kind", ["rows", "pairs"])
@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("assume", [HULL, None])
def test_an_interrupted_run_asks_just_what_a_whole_one_does(path, kind, batch_size, assume):
    options = {"assume": assume, "batch_size": batch_size, "max_error": 0.1}
    whole, asked, seed = Oracle(), [], 5
    expected = fr.recover(X, whole.of(kind), seed=seed, **options)
    for fail_at in (3, whole.calls // 2, whole.calls // 3):
        oracle = Oracle(fail_at=fail_at)
        with pytest.raises(RuntimeError):
            fr.recover(X, oracle.of(kind), journal=path, seed=seed, **options)
        asked, seed = asked + oracle.asked, None
    for _ in range(2):
        oracle = Oracle()
        result = fr.recover(X, oracle.of(kind), journal=path, **options)
        asked += oracle.asked
        assert asked == whole.asked
        assert (result.n_queries, result.error_bound) == (len(asked), expected.error_bound)
        assert (result.codes == expected.codes).all()


@pytest.mark.parametrize("kind", ["rows", "pairs"])
def test_another_assumption_uses_the_answers_and_then_resumes_too(path, kind):
    oracle = Oracle()
    fr.recover(X, oracle.of(kind), HULL, journal=path, budget=7, seed=0)
    fr.recover(X, oracle.of(kind), max_error=0.1, journal=path, budget=30)
    assert len(oracle.asked) == 30
    result = fr.recover(X, oracle.of(kind), max_error=0.1, journal=path)
    assert result.n_queries == len(oracle.asked) == len(set(oracle.asked))
    assert same_partition(result.codes, y)
    assert fr.recover(X, Oracle(fail_at=1).of(kind), max_error=0.1, journal=path).finished


def test_a_budget_below_what_the_journal_holds_keeps_every_answer(path):
    with fr.Recovery(X, HULL, journal=path) as run:
        rows = run.ask(8)[:5]
        run.tell(rows, y[rows])
    assert fr.recover(X, Oracle(fail_at=1), HULL, journal=path, budget=2).n_queries == 5


@pytest.mark.parametrize("kind", [fr.Recovery, fr.PairRecovery])
def test_corrections_retractions_and_pending_questions_are_kept(path, kind):
    with kind(X, HULL, journal=path) as run:
        five = run.ask(5)
        run.tell(five[:4], [None] * 4)
        run.tell(five[:3], answer(five[:3]))
        run.retract(five[2:4])
    with kind(X, HULL, journal=path) as resumed:
        assert resumed.answers == run.answers
        assert resumed.n_queries == 2
        assert resumed.ask(3).tolist() == five[[4, 2, 3]].tolist()
        assert same_partition(finish(resumed).codes, y)


def test_known_answers_are_not_questions_and_do_not_undo_a_correction(path):
    with fr.Recovery(X, HULL, journal=path, known={0: "slip", 1: "b"}) as run:
        run.tell([0], ["a"])
    with fr.Recovery(X, HULL, journal=path, known={0: "slip", 1: "c"}) as run:
        assert (run.answers, run.n_queries) == ({0: "a", 1: "c"}, 0)


def test_labels_keep_their_type(path):
    labels = [
        *(None, True, 0, -(2**80), 0.1, float("inf"), "0", "", "a\0\ud800é", b"\xff", 1 + 2j),
        *((1, ("a", None)), frozenset({1, (2.5,)}), Animal.CAT, Spot("a", Animal.CAT)),
        *(dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3, tzinfo=dt.UTC), dt.time(1, 2)),
        *(dt.timedelta(1, 2, 3), np.datetime64("2020-01-02"), Decimal("1.50"), Fraction(1, 3)),
        *(uuid.UUID(int=5), Path("a/b")),
    ]
    with fr.Recovery(X, journal=path) as run:
        run.tell(range(len(labels)), labels)
    with fr.Recovery(X, journal=path) as run:
        assert repr(list(run.answers.values())) == repr(labels)


def test_a_label_that_cannot_be_stored_stays_in_memory(path):
    odd = object()
    with fr.Recovery(X, HULL, journal=path) as run:
        with pytest.raises(TypeError, match=r"cannot store the label <object.* of row 1"):
            run.tell([0, 1], ["a", odd])
        assert run.answers == {0: "a", 1: odd}
    assert repr(odd).encode() in path.read_bytes()
    with fr.Recovery(X, HULL, journal=path) as run:
        assert run.answers == {0: "a"}


def test_a_label_whose_class_is_gone_is_named(path, monkeypatch):
    fr.Recovery(X, journal=path, known={0: Animal.CAT}).close()
    monkeypatch.delitem(globals(), "Animal")
    with pytest.raises(JournalError, match=r"needs .*Animal"):
        fr.Recovery(X, journal=path)


@posix
def test_kill_9_loses_no_answer(path):
    killed = python(
        "def oracle(rows, left=[*range(6)]):\n"
        "    left.pop() or os.kill(os.getpid(), 9)\n"
        "    print(*rows, flush=True)\n"
        "    return y[rows]\n"
        "fr.recover(X, oracle, fr.HullMargin(0.5), journal=sys.argv[1])",
        path,
    )
    assert killed.returncode == -signal.SIGKILL
    oracle = Oracle()
    result = fr.recover(X, oracle, HULL, journal=path)
    assert result.queried.tolist() == [*map(int, killed.stdout.split()), *oracle.asked]
    assert result.n_queries == 5 + len(oracle.asked)
    assert (result.labels == y).all()


@contextmanager
def full_disk():
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@posix
def test_an_answer_that_a_full_disk_refuses_is_kept_and_written_later(path):
    with fr.Recovery(X, HULL, journal=path) as run:
        rows = run.ask(2)
        run.tell(rows[:1], y[rows[:1]])
        with full_disk():
            with pytest.raises(OSError, match="could not be written"):
                run.tell(rows[1:], y[rows[1:]])
            with pytest.raises(OSError, match="could not be written"):
                run.ask()
        assert list(run.answers) == rows.tolist()
        run.ask()
    with fr.Recovery(X, HULL, journal=path) as resumed:
        assert (resumed.answers, resumed.n_queries) == (run.answers, 2)


@contextmanager
def refused(path, message):
    before = path.read_bytes()
    with pytest.raises(JournalError, match=message):
        yield
    assert path.read_bytes() == before


def test_other_data_and_the_other_kind_of_question_are_refused(path):
    fr.recover(X, y.take, HULL, journal=path, budget=3)
    changed = X.copy()
    changed[700, 1] = np.nextafter(changed[700, 1], 9)
    for other in (changed, X[::-1], X[:-1], X.reshape(-1, 4)):
        with refused(path, "belongs to other data"):
            fr.Recovery(other, HULL, journal=path)
    with refused(path, "answers about rows, not pairs"):
        fr.PairRecovery(X, HULL, journal=path)
    assert list(path.parent.iterdir()) == [path]


def test_precomputed_distances_are_told_apart_by_their_values(path):
    distances, assume = np.abs(X[:50, :1] - X[:50, 0]), fr.MetricMargin(0.1, "precomputed")
    fr.Recovery(distances, assume, journal=path).close()
    with refused(path, "belongs to other data"):
        fr.Recovery(2 * distances, assume, journal=path)


def test_the_fingerprint_depends_on_the_values_alone():
    whole = np.random.default_rng(0).integers(-9, 9, (300_000, 2))
    forms = [whole, np.asfortranarray(whole, np.float32), -(-1.0 * whole + 0.0)]
    forms.append(da.from_array(whole, chunks=(70_001, 1)))
    assert len({fingerprint(as_points(form)) for form in forms}) == 1
    assert fingerprint(as_points(whole[:, ::-1])) != fingerprint(as_points(whole))


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "one byte left": lambda data: data[:1],
    "zeroed page": lambda data: data[:-4096] + bytes(4096),
    "changed label": lambda data: data.replace(b'"cat"', b'"cot"'),
    "broken text": lambda data: data.replace(b'"cat"', b'"c\xfft"'),
    "other file": lambda data: b"x,y\n1,2\n" * 100,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused(path, damage):
    fr.Recovery(X, journal=path, known={0: "cat"}).close()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with refused(path, r"is damaged|is not a fastrecover journal"):
        fr.Recovery(X, journal=path)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 3", "has format 3"),
        ("PRAGMA application_id = 0", "is not a fastrecover journal"),
        ("DELETE FROM answers", "checksum"),
    ],
)
def test_another_database_is_refused(path, statement, message):
    fr.Recovery(X, journal=path, known={0: "cat"}).close()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)
    with refused(path, message):
        fr.Recovery(X, journal=path)


def test_a_second_writer_is_refused_here_and_in_another_process(path):
    with fr.Recovery(X, HULL, journal=path) as run:
        with refused(path, "in use by another run"):
            fr.Recovery(X, HULL, journal=path)
        other = python("fr.Recovery(X, journal=sys.argv[1])", path)
        assert "in use by another run" in other.stderr
        assert (finish(run).labels == y).all()


def test_a_pickled_run_takes_the_journal_when_it_is_free_and_unchanged(path):
    with fr.Recovery(X, HULL, journal=path) as run:
        run.tell(rows := run.ask(2), y[rows])
        copy = pickle.loads(pickle.dumps(run))
        with refused(path, "in use by another run"):
            copy.ask()
    with copy:
        finish(copy)
    with refused(path, "changed by another run"):
        run.ask()
    assert fr.recover(X, Oracle(fail_at=1), HULL, journal=path).answers == copy.answers


def test_the_stored_sample_of_format_1_opens(path):
    shutil.copyfile(Path(__file__).parents[1] / "data" / "format-1.journal", path)
    points = [[0], [1], [2], [10], [11], [12]]
    with fr.Recovery(points, journal=path) as run:
        assert run.answers == {1: "low", 0: "low", 5: ("high", 2), 2: None, 3: ("high", 2)}
        assert run.n_queries == 4
