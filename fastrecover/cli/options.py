"""The options that every command has, and those that say how to read a file."""

import codecs
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from fastrecover import parallel
from fastrecover.cli.report import plain_errors
from fastrecover.cli.tables.reader import ReadOptions
from fastrecover.run.progress import compile_notice

_ABOUT_LABELS = ("truth", "known", "prior", "prior_score")


def _separator(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("it must be one character, or the word tab or space")
    return value


def _encoding(context: click.Context, option: click.Parameter, value: str) -> str:
    try:
        "x".encode(value)
    except LookupError:
        raise click.BadParameter(f"there is no text encoding {value!r}") from None
    return "utf-8-sig" if codecs.lookup(value).name == "utf-8" else value


def common_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --threads and --json, and run the command on those threads with plain errors."""

    @click.option("--threads", type=click.IntRange(1), help="The most threads to use.")
    @click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
    @wraps(command)
    def run(threads: int | None, **options: Any) -> None:
        with plain_errors(), compile_notice(None), parallel.limit(threads):
            command(**options)

    return run


_FILE_OPTIONS = [
    click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path)),
    click.option(
        "--features",
        metavar="A,B,...",
        multiple=True,
        help="The columns that are coordinates. By default, all that have no other use.",
    ),
    click.option("--ignore", metavar="A,B,...", multiple=True, help="Columns to leave out."),
    click.option("--id", metavar="COLUMN", help="The column that names each row."),
    click.option("--array", metavar="NAME", help="Which 2-D array of an .npz file to read."),
    click.option("--separator", callback=_separator, help="Of a text file, if it is misjudged."),
    click.option("--header/--no-header", default=None, help="Whether the first row has names."),
    click.option("--decimal-comma", is_flag=True, help="Read 1,234 as 1.234."),
    click.option("--encoding", default="utf-8", callback=_encoding, help="By default, UTF-8."),
]


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_FILE_OPTIONS):
        command = option(command)
    return command


def how_to_read(options: dict[str, Any]) -> ReadOptions:
    given = {name: value for name, value in options.items() if value is not None}
    labels = {f"--{name.replace('_', '-')}": given[name] for name in _ABOUT_LABELS if name in given}
    own = {field.name for field in fields(ReadOptions)}
    return ReadOptions(labels, **{name: given[name] for name in own & given.keys()})
