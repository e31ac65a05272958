"""What the commands print, and how they end."""

import json
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import click


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    INTERRUPTED = 130


class OracleError(Exception):
    """The command that answers has stopped, or has broken the protocol."""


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
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Note: {message}")
            yield
    except BaseException as error:
        code = _exit_code(error)
        if code is None:
            raise
        message = "interrupted" if code is Exit.INTERRUPTED else str(error) or repr(error)
        say("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
        sys.exit(code)


def _exit_code(error: BaseException) -> Exit | None:
    duckdb = sys.modules.get("duckdb")
    if isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
        return Exit.INTERRUPTED
    if isinstance(error, ValueError | TypeError | FileNotFoundError | PermissionError):
        return Exit.BAD_INPUT
    if isinstance(error, OSError | OracleError | MemoryError):
        return Exit.FAILED
    if duckdb and isinstance(error, duckdb.Error):
        return Exit.FAILED if isinstance(error, duckdb.OperationalError) else Exit.BAD_INPUT
    return None
