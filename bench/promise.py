"""How often the audit's bound fails, where it is likeliest to: python -m bench.promise

The labels to be audited have just more errors than are allowed. A run breaks its promise if any
result that is taken along the way has more wrong rows than its `error_bound`.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastrecover as fr
from bench.timing import print_table

RUNS = 100
Start = Callable[..., fr.Recovery]
Rng = np.random.Generator


def scattered(n: int, errors: int, rng: Rng) -> tuple[Any, dict[str, Any]]:
    """The truth, and the options of a run. The prior's scores say nothing."""
    labels = rng.integers(2, size=n)
    truth = labels ^ (rng.permutation(n) < errors)
    return truth, {"X": None, "prior": fr.Prior(labels, rng.random(n))}


def hidden(n: int, errors: int, rng: Rng) -> tuple[Any, dict[str, Any]]:
    """The surest rows are wrong. So are some of the least sure, which earns the scores trust."""
    labels, ranks = rng.integers(2, size=n), rng.permutation(n)
    truth = labels ^ ((ranks >= n - errors) | (ranks < errors // 2))
    return truth, {"X": None, "prior": fr.Prior(labels, ranks)}


def false_margin(n: int, errors: int, rng: Rng) -> tuple[Any, dict[str, Any]]:
    """Two clusters far apart, with wrong rows strewn inside them."""
    labels = rng.integers(2, size=n)
    X = (10 * labels + rng.random(n))[:, None]
    return labels ^ (rng.permutation(n) < errors), {"X": X, "assume": fr.HullMargin(1), "checks": 0}


def finish(run: fr.Recovery, truth: Any, count: int = 16) -> fr.Result:
    while len(rows := run.ask(count)):
        run.tell(rows, truth[rows])
    return run.result()


def singly(start: Start, truth: Any, rng: Rng) -> Iterator[fr.Result]:
    yield finish(start(), truth, 1)


def batches(start: Start, truth: Any, rng: Rng) -> Iterator[fr.Result]:
    """Half of each batch is answered late."""
    run = start()
    while len(run.ask(32)):
        rows = rng.permutation(run.pending)[: 1 + len(run.pending) // 2]
        run.tell(rows, truth[rows])
    yield run.result()


def corrections(start: Start, truth: Any, rng: Rng) -> Iterator[fr.Result]:
    """Each answer that surprised is undone and given again, and one slip is corrected."""
    run, guesses = start(), finish(start(budget=8), truth).guess()
    while len(rows := run.ask(16)):
        run.tell(rows, truth[rows])
        run.retract(undone := rows[truth[rows] != guesses[rows]][:1])
        run.tell(undone, truth[undone])
    yield run.result()
    row = rng.choice([*run.answers])
    run.tell([row], [1 - truth[row]])
    run.tell(rows := run.ask(16), truth[rows])
    run.tell([row], [truth[row]])
    yield finish(run, truth)


def budgets(start: Start, truth: Any, rng: Rng) -> Iterator[fr.Result]:
    run = start()
    for run.budget in (30, 60, 120, None):
        yield finish(run, truth)


def resumes(start: Start, truth: Any, rng: Rng) -> Iterator[fr.Result]:
    """From a journal, with a new seed each time."""
    with tempfile.TemporaryDirectory() as folder:
        for budget in (40, 80, None, None):
            with start(journal=Path(folder, "journal"), budget=budget) as run:
                yield finish(run, truth, 32)


ERRORS = {"scattered": scattered, "among the surest": hidden, "inside a false margin": false_margin}
HISTORIES = {play.__name__: play for play in (singly, batches, corrections, budgets, resumes)}


def broken(
    errors: str, history: str, seed: int, n: int, max_error: float, confidence: float
) -> bool:
    """Whether one run's promise fails."""
    rng = np.random.default_rng([seed, [*HISTORIES].index(history)])
    truth, options = ERRORS[errors](n, round(n * max_error) + 1 + seed % 2, rng)
    options |= {"max_error": max_error, "confidence": confidence}

    def start(**more: Any) -> fr.Recovery:
        return fr.Recovery(**options, **more, seed=int(rng.integers(2**32)))

    with warnings.catch_warnings(action="ignore"):
        results = list(HISTORIES[history](start, truth, rng))
    if not results[-1].finished or results[-1].error_bound > max_error:
        raise AssertionError(f"a run ended without its promise: {results[-1]}")
    return any((result.labels != truth).mean() > result.error_bound for result in results)


def main(runs: int = RUNS) -> None:
    def share(errors: str, history: str) -> str:
        return f"{np.mean([broken(errors, history, s, 2000, 0.02, 0.95) for s in range(runs)]):.1%}"

    print(f"Runs that broke a promise of 2% at 95% confidence, of {runs} on 2,000 rows each:\n")
    rows = ([errors, *(share(errors, history) for history in HISTORIES)] for errors in ERRORS)
    print_table(["Errors", *HISTORIES], rows)


if __name__ == "__main__":
    main()
