"""Another program as the oracle: one line of JSON out, and one back.

A reply need not say which rows it is about. So one reply too many shifts all later answers onto
the wrong rows, and may come to light only at the end. Those that it may have shifted are retracted.
"""

import json
import time
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from fastrecover.cli.oracles.process import GRACE, LineProcess
from fastrecover.cli.report import OracleError, strict
from fastrecover.cli.tables.table import Table
from fastrecover.run.base import Run
from fastrecover_kernels.jit import Ints


class ProgramOracle:
    """Starts `command` at the first question, and ends it on every way out."""

    def __init__(
        self,
        command: str,
        run: Run[Any],
        table: Table,
        timeout: float | None,
        spell: Callable[[Any], Any],
    ) -> None:
        self._command, self._run, self._table = command, run, table
        self._timeout, self._spell = timeout, spell
        self._process: LineProcess | None = None
        self._last, self._slowest, self._busy = b"", 0.0, False
        self._unconfirmed: list[Any] = []  # Questions whose replies did not name them.
        self._repeat: int | None = None  # Where among them a reply first equalled the last.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if (process := self._process) is None:
            return
        try:
            if not self._busy:
                process.send(b"")
                # A program that is one reply behind is still at work on the last question.
                deadline = time.monotonic() + GRACE + 2 * self._slowest
                while (left := deadline - time.monotonic()) > 0 and (line := process.receive(left)):
                    if _parse(line).keys() & {"labels", "same"}:
                        self._refuse_surplus(line)
                process.exit_code(max(0, min(left, GRACE)))
        finally:
            process.close()

    def __call__(self, questions: Ints) -> list[Any]:
        pairs = questions.ndim == 2
        asked, answered = ("pairs", "same") if pairs else ("rows", "labels")
        line = self._exchange(self._request(asked, questions), answered)
        reply = _parse(line)
        answers, echo = reply.get(answered), reply.get(asked)
        if isinstance(echo, list) and echo != questions.tolist():
            raise OracleError(
                f"the command was asked about {asked} {questions.tolist()!r:.100}, "
                f"but replied about {echo!r:.100}"
            )
        if line == self._last and self._repeat is None:
            self._repeat = len(self._unconfirmed)
        if not isinstance(answers, list) or len(answers) != len(questions):
            raise OracleError(
                f'the command must reply with one line, {{"{answered}": [...]}}, with one answer '
                f"for each of {len(questions)} {asked}, but wrote {line.strip()[:200]!r}"
            )
        self._last = line
        self._unconfirmed += questions.tolist() if not isinstance(echo, list) else []
        valid = [answer is None or _fits(answer, pairs) for answer in answers]
        kept = [self._spell(answer) for answer, ok in zip(answers, valid, strict=True) if ok]
        if not all(valid):
            self._run.tell(questions[valid], kept)
            fault = answers[valid.index(False)]
            raise OracleError(f"the command gave {fault!r:.200} among its {answered}")
        return kept

    def _request(self, asked: str, questions: Ints) -> bytes:
        table, rows = self._table, questions.ravel().tolist()

        def shaped(items: list[Any]) -> list[Any]:
            return items if questions.ndim == 1 else [*zip(items[::2], items[1::2], strict=True)]

        request = {asked: questions.tolist()}
        request["ids"] = strict(shaped([table.ids(slice(i, i + 1)).item() for i in rows]))
        if table.shown:
            request["cells"] = strict(shaped([table.describe(row) for row in rows]))
        else:
            numbers = table.numbers(questions.ravel()).astype(np.float64)
            request["points"] = shaped(
                np.where(np.isnan(numbers), np.array(None), numbers).tolist()
            )
        return json.dumps(request).encode() + b"\n"

    def _exchange(self, request: bytes, answered: str) -> bytes:
        self._process = process = self._process or LineProcess(self._command)
        self._busy, start = True, time.monotonic()
        line = process.receive(0) if self._last else None
        if line and answered in _parse(line):
            self._refuse_surplus(line)
        if not line:
            process.send(request)
            line = process.receive(self._timeout)
        if line is None:
            message = f"the command gave no reply in {self._timeout:g} s: does it flush its output?"
            raise OracleError(message)
        if not line:
            raise OracleError(
                f"the command ended without a reply (exit code {process.exit_code()})"
            )
        self._busy, self._slowest = False, max(self._slowest, time.monotonic() - start)
        return line

    def _refuse_surplus(self, line: bytes) -> NoReturn:
        """A doubled line is the same as the one before it, so all answers before a repeat stand."""
        first = self._repeat
        if first is None:
            first = len(self._unconfirmed) if line == self._last else 0
        doubtful = self._unconfirmed[first:]
        self._run.retract(doubtful)
        raise OracleError(
            f"the command wrote more replies than it was asked for, so {len(doubtful):,} answers "
            "that may be about other rows were taken back. It must write one line for each line "
            'that it reads, and may repeat "rows" or "pairs" in it to have each reply checked'
        )


def _parse(line: bytes) -> dict[str, Any]:
    try:
        reply = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return reply if isinstance(reply, dict) else {}


def _fits(answer: Any, pair: bool) -> bool:
    if pair:
        return answer in (True, False)
    return isinstance(answer, str | int | float) and answer == answer
