"""Which questions have an answer and which are waiting for one."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

from fastrecover.storage.journal import Event, LogEntry

Question = TypeVar("Question", bound=int | tuple[int, int])


class QueryLog(Generic[Question]):
    """The state that a journal's entries add up to.

    Attributes
    ----------
    told
        The answers that stand, in the order in which they first came.
    asked
        Those of their questions that the run itself put.
    pending
        The questions without an answer, each with whether the caller has it in hand.
    """

    def __init__(self) -> None:
        self.told: dict[Question, Any] = {}
        self.asked: dict[Question, None] = {}
        self.pending: dict[Question, bool] = {}
        self._known: dict[Question, Any] = {}

    def news(self, answers: Mapping[Question, Any], event: Event) -> list[LogEntry]:
        """Entries for the answers that change something."""
        if event is Event.KNOWN:  # The same call, made again, must not undo a later correction.
            answers = {q: a for q, a in answers.items() if _differs(self._known, q, a)}
        return [
            LogEntry(Event.ASKED if q in self.pending and event is Event.TOLD else event, q, a)
            for q, a in answers.items()
            if _differs(self.told, q, a)
        ]

    def enter(self, entries: Iterable[LogEntry]) -> None:
        for event, question, answer in entries:
            if event is Event.RETRACTED:
                self.told.pop(question, None)
                if question in self.asked:
                    del self.asked[question]
                    self.pending[question] = False
                continue
            self.told[question] = answer
            self.pending.pop(question, None)
            if event is Event.ASKED:
                self.asked[question] = None
            elif event is Event.KNOWN:
                self._known[question] = answer


def _differs(answers: Mapping[Any, Any], question: Any, answer: Any) -> bool:
    # As sets, so that labels are the same exactly when they are as keys of a dict.
    return question not in answers or {answers[question]} != {answer}
