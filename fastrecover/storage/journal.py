"""The answers of a run in an SQLite file. docs/journal.md describes the format.

It is an append-only log. Each step is one transaction, which also extends a checksum chained over
all the steps. So the file holds whole steps only, and damage or another writer's step shows.
"""

import json
import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from fastrecover.storage.files import as_path, check_writable
from fastrecover.storage.label_codec import label_from_json, label_to_json

APPLICATION_ID = int.from_bytes(b"FRec")
VERSION = 2
_AUDITS = "CREATE TABLE audits (step INTEGER PRIMARY KEY, change TEXT, labels BLOB)"
_CREATE = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE run (data TEXT, questions TEXT, checksum INTEGER)",
    "CREATE TABLE steps (step INTEGER PRIMARY KEY, seed INTEGER, draws TEXT)",
    "CREATE TABLE answers (step INTEGER, event TEXT, i INTEGER, j INTEGER, answer TEXT)",
    _AUDITS,
)
_UNSTORABLE = "unstorable"  # The event of an answer that JSON cannot hold. It reads as retracted.
_READER_WAIT = 30  # Seconds that a write waits for another program to finish reading.


class JournalError(ValueError):
    """The file cannot serve as this run's journal, and was left as it was."""


class Event(StrEnum):
    """How an answer came or went."""

    ASKED = "asked"
    TOLD = "told"
    KNOWN = "known"
    RETRACTED = "retracted"


class LogEntry(NamedTuple):
    """What happened to one question, which is a row or a pair of rows."""

    event: Event
    question: Any
    answer: Any = None


class AuditChange(NamedTuple):
    """What a step added to the audit: JSON, and its packed labels if those changed."""

    text: str
    labels: bytes | None


class Transaction(NamedTuple):
    """Answers that came together, with what it takes to choose their questions again.

    `choices` has (how many were wanted, how many were handed out, the budget's room) for each
    choice of questions since the step before. `seed` is set where a run began, from all the earlier
    answers at once.
    """

    entries: Sequence[LogEntry]
    choices: Sequence[Sequence[Any]] = ()
    seed: int | None = None
    audit: AuditChange | None = None


class Journal:
    """One writer's hold on a journal. After `close` or pickling, `save` takes hold again."""

    def __init__(self, path: Any, data: str, questions: str) -> None:
        self.path = as_path(path, "journal")
        self._lock_path = self.path.with_name(self.path.name + "-lock")
        self._subject = (data, questions)
        self._count, self._checksum = 0, _chain(0, self._subject)
        self._unsaved: list[tuple[Any, ...]] = []
        self._lock: sqlite3.Connection | None = None
        self._db: sqlite3.Connection | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_db": None}

    @property
    def held(self) -> bool:
        return self._db is not None

    def open(self) -> list[Transaction]:
        """Take hold of the file, or create it. Returns its steps."""
        with self._opening() as (stored, checksum):
            self._count, self._checksum = len(stored), checksum
            return [self._step(*row) for row in stored]

    def append(self, step: Transaction) -> None:
        """Put a step on disk. If that fails, the next `save` tries again."""
        rows, unstorable = [], []
        for event, question, answer in step.entries:
            pair = question if isinstance(question, tuple) else (question, None)
            text = label_to_json(answer)
            if text is None:
                unstorable.append((question, answer))
            rows.append((event.value if text else _UNSTORABLE, *pair, text or ascii(answer)))
        self._count += 1
        record = (self._count, step.seed, json.dumps(step.choices), rows, *(step.audit or ()))
        self._unsaved.append(record)
        self.save()
        for question, answer in unstorable:
            raise TypeError(
                f"the journal cannot store the label {answer!r} of row {question}, and keeps only "
                "its repr. Use text, numbers, tuples or a module's Enum as labels"
            )

    def save(self) -> None:
        """Hold the file, and see that every step is in it."""
        if self._db is None:
            with self._opening() as (_, checksum):
                if checksum != self._checksum:
                    raise self._overtaken()
        if not self._unsaved:
            return
        try:
            self._write()
        except sqlite3.Error as error:
            raise OSError(f"the journal {self.path} could not be written: {error}") from error

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
        if self._lock is not None:
            with suppress(OSError):  # Windows does not remove an open file, and need not.
                self._lock_path.unlink()
            self._lock.close()
        self._db = self._lock = None

    def _write(self) -> None:
        db, records = self._db, self._unsaved
        assert db is not None
        with db:
            db.execute("BEGIN IMMEDIATE")
            (stored,) = db.execute("SELECT checksum FROM run").fetchone()
            sums = list(accumulate(records, _chain, initial=self._checksum))
            if stored not in sums:  # It is past the first if Ctrl-C came just after a commit.
                raise self._overtaken()
            if db.execute("PRAGMA user_version").fetchone() == (1,):  # It lacks only this table.
                db.execute(_AUDITS)
                db.execute(f"PRAGMA user_version = {VERSION}")
            for number, seed, draws, rows, *audit in records[sums.index(stored) :]:
                if audit:
                    db.execute("INSERT INTO audits VALUES (?, ?, ?)", (number, *audit))
                db.execute("INSERT INTO steps VALUES (?, ?, ?)", (number, seed, draws))
                db.executemany(
                    "INSERT INTO answers VALUES (?, ?, ?, ?, ?)", [(number, *row) for row in rows]
                )
            db.execute("UPDATE run SET checksum = ?", (sums[-1],))
        self._checksum, self._unsaved = sums[-1], []

    @contextmanager
    def _opening(self) -> Iterator[tuple[list[tuple[Any, ...]], int]]:
        """Yields the stored steps and their checksum, and lets go again if anything is wrong."""
        check_writable(self.path, "journal")
        try:
            self._take_lock()
            self._db = _connect(self.path, timeout=_READER_WAIT)
            yield self._read(self._db)
        except BaseException as error:
            self.close()
            if not isinstance(error, sqlite3.Error | UnicodeDecodeError):
                raise
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith("SQLITE_BUSY"):
                raise self._refusal("is in use by another run; close or stop that one") from None
            if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
                raise OSError(f"the journal {self.path} could not be opened: {error}") from error
            raise self._refusal(f"is damaged, or is not a journal ({error})") from error

    def _take_lock(self) -> None:
        # On a file of its own, so that others may read the journal. And POSIX drops a process's
        # locks on a file when any part of that process closes it, as after making a copy.
        lock = _connect(self._lock_path, timeout=0)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except BaseException:
            lock.close()
            raise
        self._lock = lock

    def _read(self, db: sqlite3.Connection) -> tuple[list[tuple[Any, ...]], int]:
        db.execute("PRAGMA synchronous = EXTRA")
        db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        db.execute("SELECT count(*) FROM sqlite_master").fetchall()  # Undoes an unfinished write.
        if not self.path.stat().st_size:
            with db:
                for statement in ("BEGIN IMMEDIATE", *_CREATE):
                    db.execute(statement)
                first = (*self._subject, _chain(0, self._subject))
                db.execute("INSERT INTO run VALUES (?, ?, ?)", first)
        if db.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise self._refusal("is not a fastrecover journal")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) not in (1, VERSION):
            raise self._refusal(f"has format {version}, and this fastrecover reads up to {VERSION}")
        run = db.execute("SELECT data, questions, checksum FROM run").fetchall()
        if db.execute("PRAGMA quick_check").fetchall() != [("ok",)] or len(run) != 1:
            raise self._refusal("is damaged")
        rows = defaultdict(list)
        for number, *row in db.execute("SELECT * FROM answers ORDER BY rowid"):
            rows[number].append(row)
        changes = db.execute("SELECT * FROM audits") if version > 1 else ()
        audits = {number: change for number, *change in changes}
        steps = db.execute("SELECT * FROM steps ORDER BY step")
        stored = [(*step, rows[step[0]], *audits.get(step[0], ())) for step in steps]
        checksum = reduce(_chain, [run[0][:2], *stored], 0)
        if checksum != run[0][2]:
            raise self._refusal("is damaged: its checksum does not match")
        self._check_subject(*run[0][:2])
        return stored, checksum

    def _check_subject(self, data: str, questions: str) -> None:
        """Refuse a journal about other data, or about the other kind of question."""
        if data != self._subject[0]:
            theirs, ours = data.partition(":")[0], self._subject[0].partition(":")[0]
            how = "values or row order differ" if theirs == ours else f"it was {theirs}, not {ours}"
            raise self._refusal(f"belongs to other data ({how}); give this run another journal")
        if questions != self._subject[1]:
            raise self._refusal(f"holds answers about {questions}, not {self._subject[1]}")

    def _step(
        self, number: int, seed: int | None, draws: str, rows: Sequence[Any], *audit: Any
    ) -> Transaction:
        try:
            entries = [
                LogEntry(Event.RETRACTED, i)
                if event == _UNSTORABLE
                else LogEntry(Event(event), i if j is None else (i, j), label_from_json(text))
                for event, i, j, text in rows
            ]
        except LookupError as missing:
            problem = f"has a label that needs {missing}: import or define that first"
            raise self._refusal(problem) from None
        choices = [[*draw, None][:3] for draw in json.loads(draws)]  # Format 1 has no budget.
        return Transaction(entries, choices, seed, AuditChange(*audit) if audit else None)

    def _overtaken(self) -> JournalError:
        return self._refusal("was changed by another run; start a new run from it")

    def _refusal(self, problem: str) -> JournalError:
        return JournalError(f"the journal {self.path} {problem}")


def _connect(path: os.PathLike[str], timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)


def _chain(checksum: int, record: Any) -> int:
    """The checksum after one more record."""
    return zlib.crc32(json.dumps(record, default=_digest).encode(), checksum)


def _digest(value: Any) -> Any:
    return zlib.crc32(value) if isinstance(value, bytes) else repr(value)
