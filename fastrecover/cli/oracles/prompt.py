"""A person at the terminal as the oracle."""

import sys
from collections.abc import Callable
from typing import Any

import click

from fastrecover.cli.labels import tidy
from fastrecover.cli.report import printable, say
from fastrecover.cli.tables.reader import folded
from fastrecover.cli.tables.table import Table
from fastrecover.run.base import Run
from fastrecover.validation import listed

_YES_NO = {"y": True, "yes": True, "n": False, "no": False}
_COMMANDS = {"/s": "/skip", "/u": "/undo", "/q": "/quit"}


def prompt_loop(run: Run[Any], table: Table, spell: Callable[[Any], Any]) -> None:
    """Ask until the run is done or the person quits."""
    say("/skip if you don't know, /undo to take back the last answer, /quit to stop for now.")
    waiting: list[Any] = []  # The next question is the last.
    while waiting := waiting or run.ask().tolist()[::-1]:
        command, answer = _put(waiting[-1], run, table)
        if command == "/quit":
            return
        if command != "/undo":
            run.tell([waiting.pop()], [spell(answer)])
        elif run.answers:
            run.retract([next(reversed(run.answers))])
            waiting += [question for question in run.ask().tolist() if question not in waiting]
        else:
            say("There is nothing to undo.")


def _put(question: Any, run: Run[Any], table: Table) -> tuple[str | None, Any]:
    """Show a question, and read a command or an answer."""
    pair = not isinstance(question, int)
    say(f"\nQuestion {run.n_queries + 1}, with about {run.resolved / table.n:.0%} of rows labelled")
    error, left = run.forecast()
    say(f"Forecast: about {left:,} questions left; {error:.1%} of rows wrong or unresolved now")
    for row in question if pair else [question]:
        say(f"Row {row}")
        for name, cell in table.describe(row).items():
            say(printable(f"  {name!s:.60}: {'' if cell is None else cell!s:.2000}"))
    labels = [label for label in dict.fromkeys(run.answers.values()) if label is not None]
    if labels and not pair:
        say(f"Labels so far: {listed(labels, 30)}")
    while True:
        click.echo("Same cluster? (y/n): " if pair else "Label: ", nl=False, err=True)
        text = str(tidy(sys.stdin.readline() or "/quit") or "")
        command = _COMMANDS.get(text.lower(), text.lower())
        if command in _COMMANDS.values():
            return command, None
        if pair and command in _YES_NO:
            return None, _YES_NO[command]
        if not pair and text and (not text.startswith("/") or text.startswith("//")):
            return None, _label(text.removeprefix("/"), labels)
        say(f"Type {'y or n' if pair else 'a label'}, or /skip, /undo or /quit.")


def _label(text: str, labels: list[Any]) -> Any:
    """The earlier label that is written this way, as a number from a journal may be."""
    for label in labels:
        if str(label) == text:
            return label
    for label in labels:
        if folded(str(label)) == folded(text):
            say(f"Note: {text!r} is a new label, not {label!r}. /undo takes it back.")
    return text
