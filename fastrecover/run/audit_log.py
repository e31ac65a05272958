"""Carrying an audit from one run to the next: in a journal, or beside the answers.

An audit that started again with each run would spend its risk again. A journal holds it as a list
of changes, which `restore` adds up.
"""

import json
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastrecover.points import Points
from fastrecover.storage.journal import AuditChange
from fastrecover.storage.label_codec import label_from_json, label_to_json
from fastrecover.strategies.answers import Labelling
from fastrecover.strategies.audit import Audit, Entry

MAX_STORED_LABELS = 2**24  # Rows. Past it, only a replay of the run brings the labels back.
_FIELDS = ("exposure", "attempt", "first", "relabelled", "checks")  # Stored whole on a change.


class KeptAnswers(dict[Any, Any]):
    """Answers by question, with the audit that drew some of them. As `known`, it goes on."""

    audit: Audit | None = None


def adopt(known: Any, points: Points) -> Audit:
    """The audit that came with these answers, if it is about these rows, or else a new one."""
    audit = known.audit if isinstance(known, KeptAnswers) else None
    if audit is None or audit.labelling is None or len(audit.labelling.codes) != points.n:
        return Audit()
    labelling = audit.labelling._replace(codes=_placed(audit.labelling.codes, points))
    return replace(audit.copy(), labelling=labelling)


class AuditLog:
    """Remembers how much of an audit is in the journal, so that each step adds only the rest."""

    def __init__(self, stored: Audit) -> None:
        self._mark(stored)

    def _mark(self, audit: Audit) -> None:
        self._state = {name: getattr(audit, name) for name in _FIELDS}
        self._count, self._labelling = len(audit.entries), audit.labelling

    def change(self, audit: Audit) -> AuditChange | None:
        """What has happened to the audit since the last call, if anything."""
        new = {name: getattr(audit, name) for name in _FIELDS}
        news = {name: value for name, value in new.items() if value != self._state[name]}
        if entries := audit.entries[self._count :]:
            news["entries"] = [(e.row, _text(e.label), e.exposure, e.stake) for e in entries]
        packed, labelling = None, audit.labelling
        if labelling is not None and labelling is not self._labelling:
            news["classes"] = [*map(_text, labelling.classes)]
            if len(labelling.codes) <= MAX_STORED_LABELS:
                codes = np.asarray(labelling.codes).astype(_code_type(len(labelling.classes)))
                packed = zlib.compress(codes.data, 1)
        self._mark(audit)
        return AuditChange(json.dumps(news), packed) if news else None


def restore(changes: Iterable[AuditChange | None], points: Points) -> Audit:
    """The audit that these changes add up to."""
    state: dict[str, Any] = {}
    entries, packed = [], None
    for change in filter(None, changes):
        news = json.loads(change.text)
        entries += [Entry(i, label_from_json(x), *rest) for i, x, *rest in news.pop("entries", ())]
        packed = change.labels if "classes" in news else packed
        state |= news
    classes, labelling = tuple(map(label_from_json, state.pop("classes", ()))), None
    if packed:
        codes = np.frombuffer(zlib.decompress(packed), _code_type(len(classes)))
        labelling = Labelling(_placed(codes.astype(np.int32), points), classes)
    return Audit(labelling, entries=entries, **state)


def _text(label: Any) -> str:
    """A label that cannot be stored is kept as no label, which the audit counts as wrong."""
    return label_to_json(label) or "null"


def _code_type(k: int) -> str:
    return "i1" if k < 2**7 else "<i4"


def _placed(codes: Any, points: Points) -> Any:
    """The codes as a NumPy or a Dask array, whichever these points use."""
    held = points.put(None, np.arange(0), np.empty(0, np.int32))
    if isinstance(held, np.ndarray):
        return np.asarray(codes)
    return points.put(held, np.arange(points.n), np.asarray(codes))
