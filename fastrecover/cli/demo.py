"""`fastrecover demo`."""

import sys
import time

import click
import numpy as np

import fastrecover as fr
from fastrecover.cli.options import common_options
from fastrecover.cli.recover import summarise
from fastrecover.cli.report import Exit, report
from fastrecover_kernels.numba_internals import compile_timer

_COLUMNS, _CLUSTERS, _GAMMA = 8, 5, 1.0


@click.command()
@click.option("--rows", type=click.IntRange(_CLUSTERS, 10**8), default=10**6, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@common_options
def demo(rows: int, seed: int, as_json: bool) -> None:
    """Recover a generated set of a million points.

    \b
    Examples:
      fastrecover demo
      fastrecover demo --rows 10000000 --json
    """
    X, y = fr.datasets.make_clusters(rows, _COLUMNS, _CLUSTERS, _GAMMA, seed)
    assume = fr.HullMargin(_GAMMA)
    with compile_timer() as loading:
        start = time.perf_counter()
        result = fr.recover(X, y.take, assume, seed=seed)
        elapsed = time.perf_counter() - start
    kernels = loading()
    wrong = int(np.count_nonzero(result.labels != y))
    summary = {"wrong": wrong, "seconds": elapsed - kernels, "compile_seconds": kernels}
    text = (
        f"{rows:,} points in {_COLUMNS} dimensions, {_CLUSTERS} clusters, {assume!r}\n"
        f"Questions asked: {result.n_queries} ({result.n_checks} of them test the margin)\n"
        f"Labels wrong:    {wrong:,} of {rows:,}\n"
        f"Time:            {elapsed - kernels:.2f} s, "
        f"and {kernels:.1f} s to compile or load the kernels"
    )
    report(summarise(result) | summary, text, as_json)
    sys.exit(Exit.FAILED if wrong else Exit.DONE)
