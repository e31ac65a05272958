"""`fastrecover recover`."""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import fastrecover as fr
from fastrecover import parallel
from fastrecover.cli.options import file_options, how_to_read, json_option, threads_option
from fastrecover.cli.oracles.program import ProgramOracle
from fastrecover.cli.oracles.prompt import prompt_loop
from fastrecover.cli.report import Exit, plain_errors, report
from fastrecover.cli.tables.database import import_duckdb
from fastrecover.cli.tables.output import SUFFIXES, write_labels
from fastrecover.cli.tables.reader import listed, pieces
from fastrecover.cli.tables.table import Table, open_table, truth_file
from fastrecover.points import UNLABELLED
from fastrecover.results.result import Result
from fastrecover.run.base import Run
from fastrecover.run.pairs import PairRecovery
from fastrecover.run.progress import compile_notice
from fastrecover.run.recover import feed
from fastrecover.run.recovery import Recovery
from fastrecover.storage.files import as_path, check_writable, same_file
from fastrecover.strategies.strategy import Source
from fastrecover_kernels.jit import Ints

_FOR_THE_RUN = ("checks", "max_error", "confidence", "budget", "batch_size", "seed")
_EXCLUSIVE = [
    ("hull_margin", "metric_margin"),
    ("hull_margin", "metric"),
    ("truth", "command"),
    ("journal", "no_journal"),
]


@click.command()
@click.option("-o", "--output", required=True, type=Path, help="A .csv, .tsv, .parquet or .npy.")
@click.option("--hull-margin", metavar="G", type=float, help="Assume this convex hull margin.")
@click.option("--metric-margin", metavar="G", type=float, help="Assume this one-versus-all margin.")
@click.option(
    "--metric", metavar="NAME", help="Its metric, by SciPy's name. By default, euclidean."
)
@click.option("--truth", metavar="COLUMN", help="Take the answers from a column, or a .npy file.")
@click.option("--command", metavar="CMD", help="Take the answers from a program, as JSON lines.")
@click.option("--timeout", type=click.FloatRange(0, 1e6, min_open=True), help="Seconds a reply.")
@click.option("--pairs", is_flag=True, help="Ask only whether two rows share a cluster.")
@click.option("--journal", type=Path, help="Keep the answers here. By default, OUTPUT.journal.")
@click.option("--no-journal", is_flag=True, help="Keep no journal, as with --truth by default.")
@click.option("--checks", type=int, help="Questions that test the margin; 0 trusts it.")
@click.option(
    "--max-error", default=0.01, show_default=True, help="Share of guesses allowed wrong."
)
@click.option("--confidence", default=0.95, show_default=True, help="Of the error bound.")
@click.option("--budget", type=int, help="The most questions, the journal's included.")
@click.option("--batch-size", default=1, show_default=True, help="Questions chosen at a time.")
@click.option("--seed", type=int, help="The same seed gives the same questions.")
@file_options
@threads_option
@json_option
def recover(file: Path, as_json: bool, **options: Any) -> None:
    """Label every row of FILE by asking about a few.

    FILE is a .csv, .tsv, .parquet, .npy or .npz. Without --truth or --command, you answer at the
    prompt. Without a margin, the labels are guessed and then audited.

    \b
    Examples:
      fastrecover recover points.csv --id name --hull-margin 0.2 -o labels.csv
      fastrecover recover points.npy --command "node oracle.js" -o labels.parquet
      fastrecover recover points.csv --truth kind --metric-margin 0.1 -o labels.csv

    The exit code is 0 when done, 1 after a failure, 2 for bad input, 3 when the budget or /quit
    stopped the run, and 130 after Ctrl-C. The same command resumes from the journal.
    """
    with plain_errors(), compile_notice(None), parallel.limit(options["threads"]):
        _refuse_clashes(options)
        assume, (output, journal) = _assumption(options), _targets(file, options)
        kind = PairRecovery if options["pairs"] else Recovery
        settings = {name: options[name] for name in _FOR_THE_RUN}
        with (
            open_table(file, *how_to_read(options)) as table,
            kind(table.X, assume, journal=journal, **settings) as run,
        ):
            try:
                _answer(run, table, options)
                result = run.result()
                write_labels(output, options["output"].suffix.lower(), table, result)
            except BaseException as error:
                if journal and run.answers:
                    error.add_note(f"The same command resumes from the answers in {journal}.")
                raise
            summary = {**summarise(result), "features": table.features, "wrong": None}
            lines = [repr(result), f"Features: {listed(table.features)}."]
            if table.truth is not None and not options["pairs"]:
                summary["wrong"] = _count_wrong(result, table.truth, table.classes)
                lines.append(f"Wrong against the truth: {summary['wrong']:,}.")
        lines.append(f"Wrote {options['output']}." + (f" Journal: {journal}" if journal else ""))
        report({**summary, "output": output, "journal": journal}, "\n".join(lines), as_json)
    sys.exit(Exit.DONE if result.finished else Exit.UNFINISHED)


def summarise(result: Result) -> dict[str, Any]:
    sources = {kind.name.lower(): int(np.count_nonzero(result.source == kind)) for kind in Source}
    return {
        "rows": len(result.codes),
        "classes": result.classes,
        "n_queries": result.n_queries,
        "sources": sources,
        "gamma": result.gamma,
        "error_bound": result.error_bound,
        "confidence": result.confidence,
        "violations": [asdict(violation) for violation in result.violations],
        "finished": result.finished,
    }


def _refuse_clashes(options: dict[str, Any]) -> None:
    for names in _EXCLUSIVE:
        if all(options[name] is not None and options[name] is not False for name in names):
            one, other = (name.replace("_", "-") for name in names)
            raise click.UsageError(f"--{one} and --{other} cannot go together")


def _assumption(options: dict[str, Any]) -> Any:
    if options["hull_margin"] is not None:
        return fr.HullMargin(options["hull_margin"])
    if options["metric_margin"] is not None or options["metric"]:
        return fr.MetricMargin(options["metric_margin"], options["metric"] or "euclidean")
    return None


def _targets(file: Path, options: dict[str, Any]) -> tuple[Path, Path | None]:
    """The output and the journal, checked before any work is done."""
    suffix, journal = options["output"].suffix.lower(), options["journal"]
    if suffix not in SUFFIXES:
        raise ValueError(f"--output must end in one of {', '.join(SUFFIXES)}")
    if suffix == ".parquet":
        import_duckdb()
    if journal is None and options["truth"] is None and not options["no_journal"]:
        journal = f"{options['output']}.journal"
    given = {"FILE": file, "--truth": truth_file(options["truth"])}
    given |= {"--journal": journal, "--output": options["output"]}
    paths: dict[str, Path] = {}
    for name, value in given.items():
        if value is not None:
            path = as_path(value, name)
            for other in (other for other in paths if same_file(paths[other], path)):
                raise ValueError(f"{name} must not be the same file as {other}: {value}")
            paths[name] = path
    check_writable(paths["--output"], "--output")
    return paths["--output"], paths.get("--journal")


def _answer(run: Run[Any], table: Table, options: dict[str, Any]) -> None:
    if table.truth is not None:
        feed(run, partial(_look_up, table.truth, table.classes))
    elif options["command"] is not None:
        with ProgramOracle(options["command"], table, options["timeout"]) as child:
            feed(run, child)
    else:
        prompt_loop(run, table)


def _look_up(truth: Ints, classes: list[Any], questions: Ints) -> list[Any]:
    codes = truth[questions].tolist()
    if questions.ndim == 2:
        return [None if UNLABELLED in pair else pair[0] == pair[1] for pair in codes]
    return [None if code == UNLABELLED else classes[code] for code in codes]


def _count_wrong(result: Result, truth: Ints, classes: list[Any]) -> int:
    """Among the rows that have both a label and a truth."""
    index = {label: code for code, label in enumerate(classes)}
    renamed = np.array([*(index.get(label, len(index)) for label in result.classes), UNLABELLED])
    wrong = 0
    for start, stop in pieces(len(truth)):
        ours, theirs = renamed[result.codes[start:stop]], truth[start:stop]
        wrong += int(
            np.count_nonzero((ours != theirs) & (ours != UNLABELLED) & (theirs != UNLABELLED))
        )
    return wrong
