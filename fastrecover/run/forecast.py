"""How many questions a run has left, and the warning when that is a large share of the rows.

A strategy with no estimate of its own is extrapolated. No claim rests on either.
"""

import warnings
from collections.abc import Mapping

from fastrecover.errors import CostWarning
from fastrecover.strategies.strategy import DEFAULT_MAX_ERROR, Forecast, Strategy

_SEEDS_A_DIMENSION = 2  # A closure proves little before each cluster has about so many answers.
_LEAST_LEFT, _LEAST_ANSWERS = 1000, 256  # Fewer are not worth a warning, or too few to judge by.
_MOST_ROWS = 0.3  # The share that is worth a warning. Under noise, early forecasts are half short.
_GROWTH = 1.5  # In the answers, between looks.
_LOOSER = 3  # The warning prices a `max_error` so many times larger.


def forecast(strategy: Strategy, history: Mapping[int, int]) -> Forecast:
    """The strategy's own estimate, or else one at the pace of the later half of the run.

    `history` has the rows resolved, by the number of questions.
    """
    context, left = strategy.context, strategy.questions_left()
    n, answers = context.points.n, context.answers
    unresolved = n - strategy.resolved()
    if left is None:
        asked = next(reversed(history), 0)
        then = next((at for at in reversed(history) if 2 * at <= asked), 0)
        pace = (n - unresolved - history.get(then, 0)) / max(1, asked - then)
        seeds = _SEEDS_A_DIMENSION * (context.points.m + 1) * max(1, len(answers.classes))
        left = unresolved / max(1, pace)
        left = min(left, seeds) if len(answers) < seeds else left
    return Forecast(unresolved / n, round(left))


class CostWatch:
    """Looks at the forecast each time that the answers have grown, and warns at most once."""

    def __init__(self) -> None:
        self._next: float = _LEAST_ANSWERS

    def __call__(self, strategy: Strategy, history: Mapping[int, int]) -> None:
        context = strategy.context
        n, answers = context.points.n, len(context.answers)
        capped = context.room is not None and answers + context.room < _MOST_ROWS * n
        if answers < self._next or n - answers < _LEAST_LEFT or capped or strategy.too_early:
            return
        self._next, left = _GROWTH * answers, forecast(strategy, history).questions
        if answers + left < _MOST_ROWS * n or left < max(answers, _LEAST_LEFT):
            return
        self._next = float("inf")
        looser = min(1.0, _LOOSER * (context.max_error or DEFAULT_MAX_ERROR))
        advice = "With no assumption stated, the run would bound the error instead."
        if (cheaper := strategy.questions_left(looser)) is not None:
            advice = f"With max_error={looser:.3g}, it would take about {cheaper:,.0f} more."
        if blanks := answers - len(context.answers.labelled()[0]):
            advice += (
                f' Each of the {blanks:,} answers of "don\'t know" counts as a possible error.'
            )
        warnings.warn(
            f"After {answers:,} answers, this run is heading for about {answers + left:,} of its "
            f"{n:,} rows. {advice}",
            CostWarning,
            stacklevel=2,
        )
