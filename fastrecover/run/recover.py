"""`Recovery`, the run whose questions are rows, and `recover`, which feeds a run from an oracle."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from fastrecover.points.labels import read_label
from fastrecover.results.result import Result
from fastrecover.run.base import Run
from fastrecover.run.pairs import PairRecovery, SameClusterOracle
from fastrecover.run.progress import compile_notice, progress_bar
from fastrecover.storage.files import as_codes_path, save_codes
from fastrecover.validation import as_row
from fastrecover_kernels.jit import Ints

Oracle: TypeAlias = Callable[[Ints], Any] | SameClusterOracle


class Recovery(Run[int]):
    """A run that hands out rows and is told their labels. It takes the options of `recover`.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_clusters(5000, 2, 3, 0.5, seed=0)
    >>> run = fr.Recovery(X, fr.HullMargin(0.5), seed=0)
    >>> while not run.done:
    ...     rows = run.ask(8)
    ...     run.tell(rows, y[rows])
    >>> bool((run.result().labels == y).all())
    True
    """

    _about = "rows"

    def _question(self, value: Any) -> int:
        return as_row(value, self.n_rows)

    def _answer(self, value: Any, question: int) -> Hashable:
        return read_label(value, "the oracle's label", question)

    def _array(self, questions: Sequence[int]) -> Ints:
        return np.array(questions, np.int64)

    def _propose(self, count: int, pending: Sequence[int]) -> list[int]:
        return self._runner.call(lambda strategy: strategy.propose(count, dict.fromkeys(pending)))

    def _absorb(self, answers: Mapping[int, Hashable]) -> None:
        for row, label in answers.items():
            self._runner.context.answers.add(row, label)


def recover(
    X: Any,
    oracle: Oracle,
    assume: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Label every row of X by asking an oracle about a few.

    Parameters
    ----------
    X : array, memory map, data frame, list of lists or Dask array, of shape (n, m)
        The points. Rows are positions, from 0. It may be None if there is a `prior`.
    oracle : callable or SameClusterOracle
        `oracle(rows)` returns one label for each row: any hashable, or None for "don't know".
    assume : HullMargin, MetricMargin, Separable, Boxes, FiniteClass or a closure, optional
        What is known about the clusters. With none, the labels are guessed and then audited.
    checks : int, optional
        Extra questions that test a stated assumption: at most 24 + 4k by default, 0 to trust it.
    max_error : float, optional
        The share of the rows that may end wrong or unresolved, by a random audit. Left out, it is
        0.01 unless an assumption is stated and stands.
    confidence : float, default 0.95
        The probability with which that holds.
    prior : Prior, optional
        A cheap model's labels, to guess from.
    budget : int, optional
        The most questions to ask, those in the journal included. They are spent on the tightest
        bound that they can reach.
    batch_size : int, default 1
        The most rows in one call of the oracle.
    journal : path, optional
        A file that keeps each answer. The same call resumes from it.
    seed : int, optional
        The same seed gives the same result, on any number of threads.
    n_jobs : int, optional
        The most threads to use.
    progress : bool, optional
        Whether to show a progress bar; by default, on a terminal.
    known : mapping or column, optional
        Answers in hand beforehand, such as an earlier `result.answers`. They are not counted as
        questions, and they correct those in the journal.
    classifier : scikit-learn classifier, optional
        Makes the guesses that are audited, in place of the default model.
    out : path, optional
        A .npy file for `result.codes`. It replaces earlier codes whole, and no other kind of file.

    Notes
    -----
    Any exception that ends the run, Ctrl-C included, carries `answers`, to pass as `known`.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_clusters(20_000, 2, 5, 0.5, seed=0)
    >>> result = fr.recover(X, lambda rows: y[rows], fr.HullMargin(0.5), seed=0)
    >>> bool((result.labels == y).all()), result.n_queries < 70
    (True, True)
    """
    if not (callable(oracle) or isinstance(oracle, SameClusterOracle)):
        raise TypeError(
            "oracle must be a function from rows to labels, such as `lambda rows: y[rows]`, or a "
            f"SameClusterOracle, not {type(oracle).__name__}"
        )
    path = None if out is None else as_codes_path(out, X, options.get("journal"))
    kind = PairRecovery if isinstance(oracle, SameClusterOracle) else Recovery
    with compile_notice(options.get("progress")), kind(X, assume, **options) as run:
        try:
            feed(run, oracle)
            result = run.result()
            if path is not None:
                save_codes(path, result.codes)
            return result
        except BaseException as error:
            vars(error)["answers"] = run.answers
            if run.answers:
                error.add_note(
                    f"fastrecover kept {len(run.answers)} answers in this exception's `answers`: "
                    "pass them as `known` to go on."
                )
            raise


def feed(run: Run[Any], oracle: Oracle) -> None:
    """Put the run's questions to an oracle until there are none."""
    with progress_bar(run) as show:
        while len(questions := run.ask()):
            show()
            if isinstance(oracle, SameClusterOracle):
                for i, j in questions.tolist():
                    run.tell([(i, j)], [oracle.f(i, j)])
            else:
                answers = oracle(questions.copy())
                if isinstance(answers, Iterator):
                    answers = _drain(answers, run, questions)
                run.tell(questions, answers)


def _drain(answers: Iterator[Any], run: Run[Any], questions: Ints) -> list[Any]:
    """The answers of a generator. Those that came before an exception are not lost."""
    given: list[Any] = []
    try:
        given.extend(islice(answers, len(questions) + 1))
    except BaseException:
        run.tell(questions[: len(given)], given)
        raise
    return given
