"""What the commands print, and how they end."""

import json
import math
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import click

_BY_SIGNAL = 128  # Shells add the number of the signal to this.


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    INTERRUPTED = 130


class OracleError(Exception):
    """The command that answers has stopped, or has broken the protocol."""


class _Signalled(KeyboardInterrupt):
    """A request to end, which unwinds the run as Ctrl-C does. Its argument is the signal."""


def printable(text: Any) -> str:
    """Text with escapes for every character that a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: Any, err: bool = True) -> None:
    click.echo("\n".join(map(printable, str(text).split("\n"))), err=err)


def report(summary: Mapping[str, Any], text: str, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(strict(summary), default=str))
    else:
        say(text, err=False)


def strict(value: Any) -> Any:
    """The same value with "inf" and "nan" as text, since JSON has no such numbers."""
    if isinstance(value, Mapping):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(strict, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn warnings into notes, and a user's mistake or a failure into a message and a code."""
    try:
        with warnings.catch_warnings(), _unwinding_on_signals():
            warnings.showwarning = lambda message, *_, **__: say(f"Note: {message}")
            yield
    except BaseException as error:
        code = _exit_code(error)
        if code is None:
            raise
        message = "interrupted" if code > _BY_SIGNAL else str(error) or repr(error)
        say("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
        sys.exit(code)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Without this, SIGTERM would leave the oracle running and the scratch files behind."""
    numbers = [getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGQUIT")]
    main = threading.current_thread() is threading.main_thread()
    ours = [n for n in numbers if main and n and signal.getsignal(n) is signal.SIG_DFL]

    def unwind(number: int, frame: object) -> None:
        for each in ours:  # A second signal must not cut the cleaning short.
            signal.signal(each, signal.SIG_IGN)
        raise _Signalled(number)

    for number in ours:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


def _exit_code(error: BaseException) -> int | None:
    duckdb = sys.modules.get("duckdb")
    for cause in (error, error.__cause__):
        if isinstance(cause, KeyboardInterrupt):
            return _BY_SIGNAL + cause.args[0] if isinstance(cause, _Signalled) else Exit.INTERRUPTED
    if isinstance(error, ValueError | TypeError | FileNotFoundError | PermissionError):
        return Exit.BAD_INPUT
    if isinstance(error, OSError | OracleError | MemoryError):
        return Exit.FAILED
    if duckdb and isinstance(error, duckdb.Error):
        return Exit.FAILED if isinstance(error, duckdb.OperationalError) else Exit.BAD_INPUT
    return None
