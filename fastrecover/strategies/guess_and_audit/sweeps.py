"""The passes that guess all the rows, when there are more than a learner's pool can hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastrecover.learning.shapes import Shapes
from fastrecover.learning.strays import Remoteness
from fastrecover.points import UNLABELLED, TopK
from fastrecover.strategies.guess_and_audit.guesser import Guess, forest_voter
from fastrecover.strategies.guess_and_audit.learner import Learner
from fastrecover.strategies.guess_and_audit.stage import Listed
from fastrecover.strategies.strategy import RunContext
from fastrecover_kernels.jit import Floats, Ints

_DOUBTED, _STRAYS = 1536, 384  # The lengths of the shortlists.


@dataclass(frozen=True)
class _Survey:
    """Guesses the open rows, and shortlists the doubted, the remote and the outlying ones."""

    guess: Guess
    remoteness: Remoteness
    shapes: Shapes
    rims: Floats

    def __call__(self, block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
        left = codes == UNLABELLED
        lists = list(self.guess(block, start, codes))
        for scores in (self.remoteness(block), self.shapes.radii(block, codes) / self.rims[codes]):
            at = np.flatnonzero(left & (scores > 1))
            lists.append(TopK.of(start + at, scores[at], _STRAYS))
        return lists


class Sweep:
    """A learner's guess for all the rows (`codes`), and the `rows` that its next pool needs."""

    def __init__(self, learner: Learner, rng: np.random.Generator) -> None:
        points, committee = learner.context.points, learner.committee
        self.k = len(learner.answers.classes)
        shapes = Shapes(committee.X, learner.guess)
        survey = _Survey(
            Guess(learner.voter(), _DOUBTED, int(rng.integers(2**62))),
            Remoteness(committee, self.k),
            shapes,
            shapes.rims(committee.X, learner.guess),
        )
        self.codes, lists = points.scan(survey, points.put(None, learner.pool, learner.guess))
        doubted = lists[0]
        self.rows = np.concatenate([shortlist.rows for shortlist in lists[::-1]])
        surest = doubted.scores.argsort()[: _DOUBTED // 2 * (doubted.total > _DOUBTED)]
        self._last = doubted.rows[surest]
        self._last_codes = points.get(self.codes, self._last)

    def outdated(self, learner: Learner) -> bool:
        """Whether the guess has since changed even on the last rows of a list that overflowed."""
        positions = learner.find(self._last)
        return bool(((learner.guess[positions] != self._last_codes) & (positions >= 0)).any())


class Sift(Listed):
    """With too many answers for a learner: asks in bulk about the least sure of all the rows."""

    def __init__(self, context: RunContext, allowed: int, rng: np.random.Generator) -> None:
        points, answers = context.points, context.answers
        self._spare = points.n - allowed
        count = max(0, min(max(256, len(answers) // 4), self._spare - len(answers)))
        voter = forest_voter(context, *answers.labelled(), rng)
        guess = Guess(voter, count, int(rng.integers(2**62)), doubted_only=False)
        answered, codes = answers.since(0)
        self.codes, (doubted,) = points.scan(guess, points.put(None, answered, codes.clip(0)))
        rows = doubted.rows[np.argsort(-doubted.scores)]
        last = rows[len(rows) // 2 :]
        self._last = dict(zip(last.tolist(), points.get(self.codes, last).tolist(), strict=True))
        super().__init__(answers, rows.tolist())

    def errors_left(self) -> int:
        """A rough count: a few times those among the last rows asked are still to come."""
        if len(self.answers) >= self._spare:
            return 0
        return 4 * sum(self.answers.code_of[row] != code for row, code in self._last.items())
