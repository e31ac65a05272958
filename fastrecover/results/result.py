"""What a run comes to. Every claim of a result is derived from one record, its `Outcome`.

A result holds its own copies of the answers and the audit, so it can work out each array on first
use and still show the moment at which it was taken.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_UP, Context, Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.assumptions.closure import Assumption, Step
from fastrecover.assumptions.metric.margin import MetricMargin
from fastrecover.learning.learner import Classifier
from fastrecover.points import UNLABELLED, Codes, Points, TopK
from fastrecover.results.implied_margin import implied_margin
from fastrecover.results.plots import plot
from fastrecover.results.predictor import Predictor
from fastrecover.strategies.answers import Labelling, code_table
from fastrecover.strategies.guess_and_audit import features
from fastrecover.strategies.strategy import Outcome, RunContext, Source
from fastrecover.validation import as_row, frozen
from fastrecover_kernels.jit import Floats, Ints

_CERTAIN = 2**30  # A scan writes one int32 a row, so a probability travels as a count of these.


@dataclass(frozen=True)
class Violation:
    """An answer that refuted the stated assumption.

    Attributes
    ----------
    row, label
        The answer.
    inferred
        The label that the assumption gave this row; None if it allowed no label at all.
    max_gamma
        For a margin, how large the true one can be at most.
    """

    row: int
    label: Hashable
    inferred: Hashable
    max_gamma: float | None = None

    def __str__(self) -> str:
        clash = "which the assumption cannot reconcile with the other answers"
        if self.inferred is not None:
            clash = f"but the assumption makes it {self.inferred!r}"
        limit = "" if self.max_gamma is None else f"; the margin is at most {self.max_gamma:.4g}"
        return f"row {self.row} was answered {self.label!r}, {clash}{limit}"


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


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The labels of a run at one moment, and what is promised of them. Print it for a summary.

    It never changes, whatever the run does next, and its arrays are read-only.

    Attributes
    ----------
    queried : array of int
        The rows asked about, in order.
    n_queries : int
        Every question put to the oracle.
    answers : dict
        Every answer, by row or by pair. Pass it as `known` to go on from here, audit included.
    violations : tuple of Violation
        The answers that refuted the stated assumption.
    history : dict
        Roughly how many rows had their label, by the number of questions answered.
    finished, out_of_budget : bool
        Whether no question was left to ask, and whether the budget is why some were.
    """

    _outcome: Outcome
    _context: RunContext
    _assume: Assumption | None
    queried: Ints
    n_queries: int
    answers: Mapping[Any, Any]
    violations: tuple[Violation, ...]
    history: Mapping[int, int]
    finished: bool
    out_of_budget: bool

    @property
    def codes(self) -> Codes:
        """Each row's position in `classes`, or -1 where it is unresolved. Dask in, Dask out."""
        codes = self._labelling.codes
        return frozen(codes) if isinstance(codes, np.ndarray) else codes.copy()

    @property
    def classes(self) -> list[Hashable]:
        """The oracle's labels in order of first appearance, then any that only a prior gave."""
        return list(self._labelling.classes)

    @cached_property
    def _labelling(self) -> Labelling:
        """The outcome's codes in the result's own numbering, with every answer in its row."""
        outcome, points, answers = self._outcome, self.points, self._context.answers
        classes, codes = list(answers.classes), outcome.codes
        if outcome.classes is not None:  # A learner's numbering, in which a prior may add classes.
            unasked = [c for c, x in enumerate(outcome.classes) if answers.code(x) == len(classes)]
            rows, given = answers.since(0)
            codes = points.put(codes.copy(), rows, np.full(len(rows), UNLABELLED, np.int32))
            used: Any = np.intersect1d(unasked, np.asarray(np.unique(codes))) if unasked else []
            classes += [outcome.classes[code] for code in used]
            codes = points.put(Labelling(codes, outcome.classes).recoded(classes), rows, given)
        return Labelling(codes, tuple(classes))

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The oracle's own value for each row, with None in rows left unresolved."""
        return frozen(decode(np.asarray(self.codes), self.classes))

    @cached_property
    def source(self) -> NDArray[np.uint8]:
        """The `Source` of each row's label."""
        return frozen(self._source(np.asarray(self.codes), self._answered))

    def _source(self, codes: Ints, answered: Any) -> NDArray[np.uint8]:
        source = (codes != UNLABELLED) * np.uint8(self._outcome.inferred)
        source[answered] = Source.ASKED
        return source

    @cached_property
    def probability(self) -> NDArray[np.float32]:
        """For each row, the calibrated chance that its label is right.

        It is 1 if the row was asked or proved, and 0 if it is unresolved.
        """
        chances = (self.source != Source.UNRESOLVED).astype(np.float32)
        guessed = self.source == Source.GUESSED
        if guessed.any() and self._outcome.prove is not None:
            # No model scored these rows. By Laplace's rule, from the checks that they passed:
            chances[guessed] = 1 - 1 / (np.count_nonzero(self._checked != UNLABELLED) + 2)
        elif guessed.any():
            np.divide(
                self._rescored(_chances), _CERTAIN, out=chances, where=guessed, casting="unsafe"
            )
        return frozen(chances)

    @cached_property
    def _answered(self) -> Ints:
        """The rows whose answer was a label."""
        return self._context.answers.labelled()[0]

    @cached_property
    def n_unresolved(self) -> int:
        """How many rows have no label."""
        return int((self.codes == UNLABELLED).sum())

    @property
    def n_checks(self) -> int:
        """How many of the rows asked about only tested the labels."""
        return len(self._checked)

    @cached_property
    def _checked(self) -> Ints:
        """The codes of the checks' answers."""
        audit, code_of = self._context.audit, self._context.answers.code_of
        return np.array([code_of[row] for row in code_of.keys() & {*audit.checks, *audit.drawn()}])

    @property
    def error_bound(self) -> float:
        """A bound on the share of rows that are wrong or unresolved, on any data.

        It holds at `confidence`, and is never above the share of rows that have no answer.
        """
        unanswered, audited = self.points.n - len(self._answered), self._outcome.bound
        audited = unanswered if audited is None else max(audited, self.n_unresolved)
        return min(unanswered, audited) / self.points.n

    @property
    def confidence(self) -> float:
        """The probability with which `error_bound` holds."""
        return self._context.confidence

    @cached_property
    def gamma(self) -> float | None:
        """The labels are exact if the true margin is at least this. None if no such one is known.

        With no margin stated, it is worked out on first use, which costs a few passes over X.
        """
        context, family = self._context, self._assume.family if self._assume else MetricMargin()
        if self._assume and self._outcome.prove is not None:
            return self._assume.gamma
        whole = not (context.blind or self.n_unresolved or len(self.points.incomplete))
        if family and whole and self.classes == context.answers.classes:
            return implied_margin(context, family, self.codes)
        return None

    @property
    def points(self) -> Points:
        """X, as the run read it."""
        return self._context.points

    @property
    def rounds(self) -> Sequence[Any]:
        """For the paper's algorithms, a record of each round."""
        return self._outcome.rounds

    @cached_property
    def predictor(self) -> Predictor:
        """A function that gives the codes of new points: proved ones or -1 under an assumption
        that stands, and otherwise the learner's guesses."""
        return Predictor(self._outcome, self._context, self._assume, self.classes)

    def guess(self) -> NDArray[Any]:
        """`labels` with a guess in each unresolved row. Nothing is promised about the guesses."""
        if not self.n_unresolved:
            return self.labels
        return decode(self._rescored(partial(_fill, len(self.classes))), self.classes)

    def _rescored(self, visit: Callable[..., list[TopK]]) -> Ints:
        """A copy of the codes, as a pass of `visit` with the learner's model rewrites it."""
        model = self.predictor.classifier
        visit = partial(visit, model, code_table(model.classes, self.classes))
        return np.asarray(features(self._context, self._assume).scan(visit, self.codes.copy())[0])

    def explain(self, row: int) -> Explanation:
        """Why a row has its label: the answer, the steps back to answers, or the audit."""
        row = as_row(row, self.points.n)
        code, outcome = int(self.codes[row]), self._outcome
        if code == UNLABELLED:
            reason = f"Row {row} is unresolved: it has no answer, and none follows from the others."
            return Explanation(row, None, Source.UNRESOLVED, reason)
        label = self.classes[code]
        if row in self._answered:
            return Explanation(row, label, Source.ASKED, f"Row {row} was answered {label!r}.")
        reason = f"Row {row} is {outcome.inferred.name.lower()} to be {label!r}."
        steps = outcome.prove(row, code) if outcome.prove else ()
        return Explanation(row, label, outcome.inferred, " ".join([reason, *self._claims()]), steps)

    def sample(self, size: int) -> tuple[Ints, Ints, NDArray[np.uint8]]:
        """`size` random rows and the answered ones, with their codes and sources."""
        chosen = np.random.default_rng(0).choice(self.points.n, size, replace=False)
        rows = np.union1d(chosen, self._answered)
        codes = self.points.get(self.codes, rows)
        return rows, codes, self._source(codes, np.isin(rows, self._answered))

    def plot(
        self,
        columns: Sequence[int] | None = None,
        max_points: int = 20_000,
        axes: Sequence[Any] | None = None,
    ) -> Any:
        """Draw the clusters in two dimensions, and rows resolved against questions asked.

        Parameters
        ----------
        columns : pair of int, optional
            The columns to draw. By default, wider data is drawn along its first two principal axes.
        max_points : int
            The size of the random sample that is drawn beside the rows that have an answer.
        axes : pair of matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import fastrecover as fr
        >>> X, y = fr.datasets.make_clusters(5000, 2, 3, 0.5, seed=0)
        >>> figure = fr.recover(X, y.take, fr.HullMargin(0.5), seed=0).plot()
        >>> figure.axes[1].get_xlabel()
        'questions asked'
        """
        return plot(self, columns, max_points, axes)

    def _claims(self) -> list[str]:
        """What is promised, in sentences."""
        if len(self._answered) == self.points.n:
            return ["Every label is the oracle's own answer."]
        claims = [self._outcome.condition] if self._outcome.condition else []
        if self._outcome.inferred is Source.PROVED:
            agreed = np.count_nonzero(self._checked != UNLABELLED)
            claims.append(f"{agreed} checks agreed." if agreed else "It was not tested.")
        # Rounded up, so that the text never promises more than the number.
        percent = Context(3, ROUND_UP).create_decimal(Decimal(repr(self.error_bound)) * 100)
        bound = f"On any data, at most {float(percent):g}% of the rows are wrong or unresolved"
        if self.error_bound < (self.points.n - len(self._answered)) / self.points.n:
            return [*claims, f"{bound}, with {100 * self.confidence:.6g}% confidence."]
        return [*claims, f"{bound}: those that have no answer."]

    def __repr__(self) -> str:
        answered = len(self._answered)
        counts = {
            "answered": answered,
            self._outcome.inferred.name.lower(): self.points.n - answered - self.n_unresolved,
            "unresolved": self.n_unresolved,
        }
        lines = [
            f"{self.points.n:,} rows in {len(self.classes):,} clusters after {self.n_queries:,} "
            f"questions: {', '.join(f'{n:,} {how}' for how, n in counts.items() if n)}.",
            *(f"The stated assumption was refuted: {violation}." for violation in self.violations),
            " ".join(self._claims()),
        ]
        if not self.finished:
            lines.append(
                "The budget ran out." if self.out_of_budget else "The run is not finished."
            )
        return "\n".join(lines)


def _chances(model: Classifier, table: Ints, block: Floats, start: int, codes: Ints) -> list[TopK]:
    """Replace each code by its chance of being right."""
    guess = model.guess(block, start)
    risks = model.risks(guess)
    # A label that was audited before the model's last fit may be what it now thinks second best.
    codes[:] = _CERTAIN * np.where(table[guess.codes] == codes, 1 - risks, np.minimum(risks, 0.5))
    return []


def _fill(
    k: int, model: Classifier, table: Ints, block: Floats, start: int, codes: Ints
) -> list[TopK]:
    """Guess the unlabelled codes. A guess that is none of the k classes becomes the first."""
    guessed = table[model.guess(block, start).codes]
    usable = (guessed != UNLABELLED) & (guessed < k)
    np.copyto(codes, np.where(usable, guessed, 0), where=codes == UNLABELLED)
    return []


def decode(codes: Ints, classes: Sequence[Hashable]) -> NDArray[Any]:
    """The label of each code: a numeric array where that changes no value, otherwise objects."""
    kinds = set(map(type, classes))
    if kinds in ({int}, {float}, {bool}) and codes.min(initial=0) != UNLABELLED:
        numbers = np.array(classes)
        if type(numbers[0].item() if numbers.dtype != object else None) in kinds:
            return numbers[codes]
    return np.fromiter([*classes, None], object, len(classes) + 1)[codes]
