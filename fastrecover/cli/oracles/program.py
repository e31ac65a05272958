"""Another program as the oracle: one line of JSON out, and one back."""

import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self

import numpy as np

from fastrecover.cli.report import OracleError, strict
from fastrecover.cli.tables.table import Table
from fastrecover_kernels.jit import Ints

_GRACE = 5  # Seconds to exit in, once its input has ended.


class ProgramOracle:
    """Starts `command` in a shell at the first question, and ends its input after the last."""

    def __init__(self, command: str, table: Table, timeout: float | None) -> None:
        self._command, self._table, self._timeout = command, table, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._busy = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (process := self._process) is None:
            return
        assert process.stdin is not None
        if not self._busy:
            with suppress(OSError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
        process.kill()
        process.wait()

    def __call__(self, questions: Ints) -> list[Any]:
        asked, answered = ("rows", "labels") if questions.ndim == 1 else ("pairs", "same")
        ids = [self._table.ids(row, row + 1).tolist()[0] for row in questions.ravel().tolist()]
        request = {
            asked: questions.tolist(),
            "ids": strict(np.array(ids, object).reshape(questions.shape).tolist()),
            "points": self._table.X[questions].astype(np.float64).tolist(),
        }
        line = self._exchange(json.dumps(request).encode() + b"\n")
        try:
            answers = json.loads(line)[answered]
        except (ValueError, LookupError, TypeError):
            answers = None
        if not isinstance(answers, list) or len(answers) != len(questions):
            raise OracleError(
                f'the command must reply with one line, {{"{answered}": [...]}}, with one answer '
                f"for each of {len(questions)} {asked}, but wrote {line.strip()!r:.200}"
            )
        for answer in answers:
            if not (answer is None or _fits(answer, questions.ndim == 2)):
                raise OracleError(f"the command gave {answer!r:.200} among its {answered}")
        return answers

    def _exchange(self, request: bytes) -> bytes:
        self._process = process = self._process or subprocess.Popen(
            self._command, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        reply: Future[bytes] = Future()

        def talk() -> None:  # On a thread, because a pipe has no portable timeout.
            assert process.stdin is not None
            assert process.stdout is not None
            try:
                process.stdin.write(request)
                process.stdin.flush()
                reply.set_result(next(filter(bytes.strip, process.stdout), b""))
            except OSError:
                reply.set_result(b"")

        self._busy = True
        threading.Thread(target=talk, daemon=True).start()
        try:
            line = reply.result(self._timeout)
        except TimeoutError:
            message = f"the command gave no reply in {self._timeout:g} s: does it flush its output?"
            raise OracleError(message) from None
        self._busy = False
        if not line:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
            raise OracleError(f"the command ended without a reply (exit code {process.returncode})")
        return line


def _fits(answer: Any, pair: bool) -> bool:
    if pair:
        return answer in (True, False)
    return isinstance(answer, str | int | float) and answer == answer
