"""What a run comes to."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.assumptions.closure import Assumption, Step
from fastrecover.points import UNLABELLED, Codes
from fastrecover.results.predictor import Predictor
from fastrecover.run.runner import Violation
from fastrecover.strategies.strategy import Outcome, RunContext, Source
from fastrecover.validation import as_count
from fastrecover_kernels.jit import Ints


@dataclass(frozen=True)
class Explanation:
    """Why a row has its label. For a proved row, `steps` lead from answers to it."""

    row: int
    label: Hashable
    source: Source
    reason: str
    steps: Sequence[Step] = ()

    def __str__(self) -> str:
        lines = [f"  {number}. {step.text}" for number, step in enumerate(self.steps, 1)]
        return "\n".join([self.reason, *lines])


class Result:
    """The labels of a run, and what is promised about them. Print it for a summary.

    Attributes
    ----------
    codes : array of int32
        Each row's position in `classes`, or -1 where it is unresolved. Dask in, Dask out.
    classes : list
        The oracle's labels, in order of first appearance.
    queried : array of int
        The rows asked about, in order.
    n_queries, n_checks : int
        Every question put to the oracle, and how many rows of those only tested the labels.
    answers : dict
        Every answer, by row or by pair. Pass it as `known` to go on from here.
    gamma : float or None
        The labels are exact if the true margin is at least this.
    error_bound : float
        A bound on the share of wrong labels that holds at `confidence` on any data.
    violations : tuple of Violation
        The answers that refuted the stated assumption.
    finished, out_of_budget : bool
        Whether no question was left to ask, and whether the budget is why some were.
    rounds : sequence
        For the paper's algorithms, a record of each round.
    history : dict
        Roughly how many rows had a label, by the number of questions answered.
    """

    def __init__(
        self,
        outcome: Outcome,
        context: RunContext,
        *,
        assume: Assumption | None,
        queried: Ints,
        n_queries: int,
        answers: Mapping[Any, Any],
        violations: tuple[Violation, ...],
        history: Mapping[int, int],
        finished: bool,
        out_of_budget: bool,
    ) -> None:
        self._outcome, self._context, self._assume = outcome, context, assume
        self._answered, self._answer_codes = context.answers.labelled()
        self.points = context.points
        self.codes: Codes = outcome.codes
        self.classes = list(context.answers.classes)
        self.gamma, self.confidence = outcome.gamma, context.confidence
        self.n_checks, self.rounds = outcome.n_checks, outcome.rounds
        self.queried, self.n_queries, self.answers = queried, n_queries, answers
        self.violations, self.history = violations, history
        self.finished, self.out_of_budget = finished, out_of_budget

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The oracle's own value for each row, with None in rows left unresolved."""
        return decode(np.asarray(self.codes), self.classes)

    @cached_property
    def source(self) -> NDArray[np.uint8]:
        """The `Source` of each row's label."""
        return self._source(np.asarray(self.codes), self._answered)

    def _source(self, codes: Ints, answered: Any) -> NDArray[np.uint8]:
        source = (codes != UNLABELLED) * np.uint8(self._outcome.inferred)
        source[answered] = Source.ASKED
        return source

    @cached_property
    def n_unresolved(self) -> int:
        """How many rows have no label."""
        return int((self.codes == UNLABELLED).sum())

    @property
    def error_bound(self) -> float:
        tested = self._outcome.error_bound
        return self._n_inferred / self.points.n if tested is None else tested

    @property
    def _n_inferred(self) -> int:
        return self.points.n - self.n_unresolved - len(self._answered)

    def guess(self) -> NDArray[Any]:
        """`labels` with a guess in each unresolved row. Nothing is promised about the guesses."""
        if not self.n_unresolved:
            return self.labels
        if not self.classes:
            raise ValueError("there is no answer to guess from")
        from fastrecover.strategies.guess_and_audit.guesser import guess_open

        codes = guess_open(
            self._context, self._answered, self._answer_codes, self.codes.copy(), self._assume
        )
        return decode(np.asarray(codes), self.classes)

    def explain(self, row: int) -> Explanation:
        """Why a row has its label: the answer, the steps back to answers, or the audit."""
        row = as_count(row, "row")
        if row >= self.points.n:
            raise ValueError(f"row {row} is not in X, which has {self.points.n} rows")
        code, outcome = int(self.codes[row]), self._outcome
        if code == UNLABELLED:
            reason = f"Row {row} is unresolved: it has no answer, and none follows from the others."
            return Explanation(row, None, Source.UNRESOLVED, reason)
        label = self.classes[code]
        if row in self._answered:
            return Explanation(row, label, Source.ASKED, f"Row {row} was answered {label!r}.")
        verb = "proved" if outcome.inferred is Source.PROVED else "guessed"
        reason = f"Row {row} is {verb} to be {label!r}. {outcome.promise}"
        steps = outcome.prove(row, code) if outcome.prove else ()
        return Explanation(row, label, outcome.inferred, reason, steps)

    @cached_property
    def predictor(self) -> Predictor:
        """A function that gives the codes of new points, with -1 where none is proved."""
        return Predictor(self._outcome, self._assume, self.classes)

    def sample(self, size: int) -> tuple[Ints, Ints, NDArray[np.uint8]]:
        """`size` random rows and the answered ones, with their codes and sources."""
        chosen = np.random.default_rng(0).choice(self.points.n, size, replace=False)
        rows = np.union1d(chosen, self._answered)
        codes = self.points.get(self.codes, rows)
        return rows, codes, self._source(codes, np.isin(rows, self._answered))

    def plot(self, **options: Any) -> Any:
        """Draw the clusters, and rows resolved against questions. See `fastrecover.results.plots.plot`."""
        from fastrecover.results.plots import plot

        return plot(self, **options)

    def __repr__(self) -> str:
        counts = {
            "answered": len(self._answered),
            self._outcome.inferred.name.lower(): self._n_inferred,
            "unresolved": self.n_unresolved,
        }
        lines = [
            f"{self.points.n:,} rows in {len(self.classes):,} clusters after {self.n_queries:,} "
            f"questions: {', '.join(f'{n:,} {how}' for how, n in counts.items() if n)}.",
            *(f"The stated assumption was refuted: {violation}." for violation in self.violations),
            self._outcome.promise
            if self._n_inferred
            else "Every label is the oracle's own answer.",
        ]
        if not self.finished:
            lines.append(
                "The budget ran out." if self.out_of_budget else "The run is not finished."
            )
        return "\n".join(lines)


def decode(codes: Ints, classes: Sequence[Hashable]) -> NDArray[Any]:
    """The label of each code: a numeric array where that changes no value, otherwise objects."""
    kinds = set(map(type, classes))
    if kinds in ({int}, {float}, {bool}) and codes.min(initial=0) != UNLABELLED:
        numbers = np.array(classes)
        if type(numbers[0].item() if numbers.dtype != object else None) in kinds:
            return numbers[codes]
    return np.fromiter([*classes, None], object, len(classes) + 1)[codes]
