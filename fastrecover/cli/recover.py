"""`fastrecover recover`."""

import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import fastrecover as fr
from fastrecover.cli.labels import Spelling, read_labels, read_scores
from fastrecover.cli.options import common_options, file_options, how_to_read
from fastrecover.cli.oracles.program import ProgramOracle
from fastrecover.cli.oracles.prompt import prompt_loop
from fastrecover.cli.report import Exit, report
from fastrecover.cli.tables.database import connect
from fastrecover.cli.tables.output import SUFFIXES, write_labels
from fastrecover.cli.tables.table import Table, open_reader
from fastrecover.points import UNLABELLED
from fastrecover.results.result import Result, decode
from fastrecover.run.base import Run
from fastrecover.run.options import Options
from fastrecover.run.pairs import PairRecovery
from fastrecover.run.recover import Recovery, feed
from fastrecover.storage.files import as_path, check_writable, same_file
from fastrecover.strategies.answers import Labelling
from fastrecover.strategies.strategy import DEFAULT_MAX_ERROR, Source
from fastrecover.validation import listed
from fastrecover_kernels.jit import Ints

_FOR_THE_RUN = ("checks", "max_error", "confidence", "budget", "batch_size", "seed")
_LABELS = ("--truth", "--known", "--prior")
_ANY_NUMBER = sys.maxsize  # Stands for --separable with no K.
_MAX_ERROR_HELP = f"Share allowed wrong; {DEFAULT_MAX_ERROR} if nothing is assumed."
_EXCLUSIVE = [
    ("hull_margin", "metric_margin"),
    ("hull_margin", "metric"),
    ("separable", "hull_margin"),
    ("separable", "metric_margin"),
    ("separable", "metric"),
    ("truth", "command"),
    ("known", "pairs"),
    ("journal", "no_journal"),
]


@click.command()
@click.option("-o", "--output", required=True, type=Path, help="A .csv, .tsv, .parquet or .npy.")
@click.option("--hull-margin", metavar="G", type=float, help="Assume this convex hull margin.")
@click.option("--metric-margin", metavar="G", type=float, help="Assume this one-versus-all margin.")
@click.option(
    "--metric", metavar="NAME", help="Its metric, by SciPy's name. By default, euclidean."
)
@click.option(
    "--separable",
    metavar="[K]",
    is_flag=False,
    flag_value=_ANY_NUMBER,
    type=int,
    help="Assume a hyperplane between every two of K clusters.",
)
@click.option("--truth", metavar="COLUMN", help="Take the answers from a column, or a file.")
@click.option("--known", metavar="COLUMN", help="Labels in hand, or an earlier output.")
@click.option("--prior", metavar="COLUMN", help="A cheap model's labels, or a file of them.")
@click.option("--prior-score", metavar="COLUMN", help="How sure it is: higher is surer.")
@click.option("--show", metavar="A,B,...", multiple=True, help="What the oracle sees of a row.")
@click.option("--command", metavar="CMD", help="Take the answers from a program, as JSON lines.")
@click.option("--timeout", type=click.FloatRange(0, 1e6, min_open=True), help="Seconds a reply.")
@click.option("--pairs", is_flag=True, help="Ask only whether two rows share a cluster.")
@click.option("--journal", type=Path, help="Keep the answers here. By default, OUTPUT.journal.")
@click.option("--no-journal", is_flag=True, help="Keep no journal, as with --truth by default.")
@click.option("--checks", type=int, help="Questions that test the margin; 0 trusts it.")
@click.option("--max-error", type=float, help=_MAX_ERROR_HELP)
@click.option("--confidence", default=Options.confidence, show_default=True, help="Of the bound.")
@click.option("--budget", type=int, help="The most questions, the journal's included.")
@click.option("--batch-size", default=Options.batch_size, show_default=True, help="Rows at a time.")
@click.option("--seed", type=int, help="The same seed gives the same questions.")
@file_options
@common_options
def recover(file: Path, as_json: bool, **options: Any) -> None:
    """Label every row of FILE by asking about a few.

    FILE is delimited text, JSON lines, .parquet, .npy or .npz. Without --truth or --command, you
    answer at the prompt. With nothing assumed, the labels are guessed and then audited.

    \b
    Examples:
      fastrecover recover points.csv --id name --hull-margin 0.2 -o labels.csv
      fastrecover recover texts.jsonl --show text --known topic -o labels.csv
      fastrecover recover points.npy --command "node oracle.js" -o labels.parquet
      fastrecover recover points.csv --truth kind --metric-margin 0.1 -o labels.csv

    The exit code is 0 when done, 1 after a failure, 2 for bad input, 3 when the budget or /quit
    stopped the run, and 130 after Ctrl-C. The same command resumes from the journal.
    """
    _settle_clashes(options)
    assume, reading = _assumption(options), how_to_read(options)
    output, journal = _targets(file, reading.labels, options)
    with ExitStack() as stack:
        table = Table(stack.enter_context(open_reader(file, reading)), reading)
        truth, known, prior = (read_labels(table, name) for name in _LABELS)
        scores = read_scores(table)
        X, features = (None, []) if table.bare and prior else table.points(assume is not None)
        kind = PairRecovery if options["pairs"] else Recovery
        start = partial(kind, X, assume, journal=journal, **{o: options[o] for o in _FOR_THE_RUN})
        run, spell = _begin(start, known, prior, scores, options["pairs"])
        stack.enter_context(run)
        try:
            _answer(run, table, truth, spell, options)
            result = run.result()
            write_labels(output, options["output"].suffix.lower(), table, result)
        except BaseException as error:
            if journal and run.answers:
                error.add_note(f"The same command resumes from the answers in {journal}.")
            raise
        summary = {**(summarise(result) if as_json else {}), "features": features, "wrong": None}
        lines = [repr(result), f"Features: {listed(features) or 'none'}."]
        if truth is not None and not options["pairs"]:
            summary["wrong"] = _count_wrong(result, spell.of(truth))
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


def _settle_clashes(options: dict[str, Any]) -> None:
    if options["truth"] and options["command"] and not (options["known"] or options["pairs"]):
        warnings.warn("beside --command, --truth is read as --known", stacklevel=1)
        options["known"], options["truth"] = options["truth"], None
    if options["prior_score"] and not options["prior"]:
        raise click.UsageError("--prior-score needs --prior")
    for names in _EXCLUSIVE:
        if all(options[name] is not None and options[name] is not False for name in names):
            one, other = (name.replace("_", "-") for name in names)
            raise click.UsageError(f"--{one} and --{other} cannot go together")


def _assumption(options: dict[str, Any]) -> Any:
    if (k := options["separable"]) is not None:
        return fr.Separable(None if k == _ANY_NUMBER else k)
    if options["hull_margin"] is not None:
        return fr.HullMargin(options["hull_margin"])
    if options["metric_margin"] is not None or options["metric"]:
        return fr.MetricMargin(options["metric_margin"], options["metric"] or "euclidean")
    return None


def _targets(
    file: Path, named: Mapping[str, str], options: dict[str, Any]
) -> tuple[Path, Path | None]:
    """The output and the journal, checked before any work is done."""
    suffix, journal = options["output"].suffix.lower(), options["journal"]
    if suffix not in SUFFIXES:
        raise ValueError(f"--output must end in one of {', '.join(SUFFIXES)}")
    if suffix == ".parquet":
        with connect():  # DuckDB may not be installed.
            pass
    if journal is None and options["truth"] is None and not options["no_journal"]:
        journal = f"{options['output']}.journal"
    files = {"FILE": file} | {name: value for name, value in named.items() if Path(value).is_file()}
    paths = {name: as_path(value, name) for name, value in files.items()}
    for name, value in (("--journal", journal), ("--output", options["output"])):
        if value is not None:
            path = as_path(value, name)
            for other in (other for other in paths if same_file(paths[other], path)):
                raise ValueError(f"{name} must not be the same file as {other}: {value}")
            paths[name] = path
    check_writable(paths["--output"], "--output")
    return paths["--output"], paths.get("--journal")


def _begin(
    start: Callable[..., Run[Any]],
    known: Labelling | None,
    prior: Labelling | None,
    scores: Any,
    pairs: bool,
) -> tuple[Run[Any], Spelling]:
    """A run that has the labels in hand, spelt as its journal spells them."""

    def start_with(spell: Spelling) -> Run[Any]:
        return start(prior=prior and fr.Prior(decode(*spell.of(prior)), scores))

    classes = [label for given in (known, prior) if given and not pairs for label in given.classes]
    run = start_with(first := Spelling(classes, ()))
    spell = Spelling(classes, run.answers.values())
    if prior and any(spell(label) != first(label) for label in prior.classes):
        run.close()
        run = start_with(spell)
    if known:
        rows = np.flatnonzero(known.codes != UNLABELLED)
        run.tell(rows, decode(*spell.of(known))[rows])
    return run, spell


def _answer(
    run: Run[Any], table: Table, truth: Labelling | None, spell: Spelling, options: dict[str, Any]
) -> None:
    if truth is not None:
        feed(run, partial(_look_up, spell.of(truth)))
    elif options["command"] is not None:
        with ProgramOracle(options["command"], run, table, options["timeout"], spell) as program:
            feed(run, program)
    else:
        prompt_loop(run, table, spell)


def _look_up(truth: Labelling, questions: Ints) -> Any:
    codes = truth.codes[questions]
    if questions.ndim == 2:
        return [None if UNLABELLED in pair else pair[0] == pair[1] for pair in codes.tolist()]
    return decode(codes, truth.classes)


def _count_wrong(result: Result, truth: Labelling) -> int:
    """Among the rows that have both a label and a truth."""
    ours, theirs = result.codes, truth.recoded(result.classes)
    return int(np.count_nonzero((ours != theirs) & (ours != UNLABELLED) & (theirs != UNLABELLED)))
