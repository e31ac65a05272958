"""Several guessers on a pool of rows, each with a say that its record so far has earned.

Extra trees ignore units and idle columns. Single linkage follows any shape that has a gap around
it. The nearest answer needs one answer a class. Ellipsoids undo any affine map. Kernel ridge draws
smooth, slanted borders.
"""

import numpy as np

from fastrecover import parallel
from fastrecover.learning.ridge import Ridges
from fastrecover.learning.shapes import Shapes
from fastrecover.learning.voters import Forest, Panel, Scale, Vote, Voter
from fastrecover.points import UNLABELLED
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.learning.linkage import link, prim, squares_from

TREES, _TREE_ROWS = 48, 2**18 + 2**17  # A small pool can afford more trees.
_LINKAGE_COLUMNS = 128  # Wider rows are folded to this many, which keeps distances roughly.
_PRIOR, _STIFFNESS, _LEAST_SAY = 2.0, 0.05, 0.05
_RIDGES = (5e-3, 1.0)  # One fits every answer, and the other sees through overlap.
_THREADS_FROM = 256  # Answers.
_RECORD = 2048  # The latest answers on which the guessers are judged.


class Committee:
    """Guesses for the rows of X, by position.

    Attributes
    ----------
    answers
        Each position's answer, or `UNLABELLED`.
    distance, gap
        Squared: to the nearest answer, and the widest step of the easiest path to any answer.
    """

    def __init__(self, X: Floats, rng: np.random.Generator) -> None:
        self.X, self._rng, self.scale = X, rng, Scale.of(X)
        size = len(X)
        self.columns = np.ascontiguousarray(self.scale(X).T)
        self.answers = np.full(size, UNLABELLED, np.int32)
        self.distance, self._rival, self.gap = np.full((3, size), np.inf, np.float32)
        self._nearest = self.answers.copy()
        self._order, self._steps = np.empty(size, np.int32), np.empty(size, np.float32)
        prim(_fold(self.columns, rng), self._order, self._steps)
        self._ridges = Ridges(size, _RIDGES)
        self._guess: Ints | None = None
        self._votes: list[Vote] = []
        self._voted_on: set[int] = set()
        self._record: list[list[float]] = []
        self._say = np.full(4 + len(_RIDGES), _PRIOR)

    def squares(self, position: int) -> Floats:
        """Scaled squared distances from one position to all."""
        squares = np.empty(len(self.X), np.float32)
        squares_from(self.columns, len(squares), self.columns[:, position].copy(), squares)
        return squares

    def hear(self, position: int, code: int) -> None:
        if code in self._voted_on:
            self._record.append(
                [v.sure[position] * (1 if v.codes[position] == code else -1) for v in self._votes]
            )
        self.answers[position] = code
        squares = self.squares(position)
        farther = np.maximum(self.distance, squares)
        np.minimum(self._rival, farther, out=self._rival, where=self._nearest != code)
        self._nearest[squares < self.distance] = code
        np.minimum(self.distance, squares, out=self.distance)
        self._ridges.add(position, code, squares)

    def replay(self, positions: Ints, codes: Ints) -> None:
        """Hear earlier answers, with a few votes on the way so that the guessers earn their say."""
        marks = {len(codes) * eighths // 8 for eighths in (2, 4, 6, 7)} - {0}
        for at, (position, code) in enumerate(zip(positions.tolist(), codes.tolist(), strict=True)):
            if at in marks:
                self.vote()
            self.hear(position, code)

    def vote(self) -> Vote:
        """The joint guess from the answers so far, of which there is at least one."""
        known = np.flatnonzero(self.answers != UNLABELLED)
        codes = self.answers[known]
        trees = min(max(TREES, _TREE_ROWS // len(self.X)), max(24, len(known) // 2), 192)
        # Early votes are many and short, and on a busy machine each wait for a thread is long.
        with parallel.limit(1 if len(known) < _THREADS_FROM else None):
            forest = Forest(self.X[known], codes, trees, trees // 4, self._rng)
            linked, far = Vote.blank(len(self.X))
            link(self._order, self._steps, self.answers, linked, self.gap, far)
            self._votes = [
                forest(self.X),
                Vote(linked, _lead(self.gap, far)),
                Vote(self._nearest.copy(), _lead(self.distance, self._rival)),
                self._shape_vote(known),
                *map(self._ridges.vote, range(len(_RIDGES))),
            ]
        self._voted_on = set(codes.tolist())
        self._reweigh()
        joint = Vote.of_votes(self._votes, self._say.tolist())
        joint.codes[known] = codes
        self._guess = joint.codes.copy()
        return joint

    def _can_shape(self) -> bool:
        return Shapes.can_vote(int(self.answers.max()) + 1, self.X.shape[1])

    def _shape_vote(self, known: Ints) -> Vote:
        """Ellipsoids fit to the last guess, so that all the rows shape them, answered or not."""
        if self._guess is None or not self._can_shape():
            return Vote.blank(len(self.X))
        self._guess[known] = self.answers[known]
        return Shapes(self.X, self._guess)(self.X)

    def voter(self, codes: Ints) -> Voter:
        """Carry a guess for the pool over to any row, at a small cost a row."""
        local, shapes, ridges = self._say[:3].sum(), self._say[3], self._say[4:]
        # One forest on the whole pool stands in for the guessers that go by neighbours.
        panel: list[tuple[Voter, float]] = [(Forest(self.X, codes, 24, 6, self._rng), local + 1)]
        if self._can_shape() and shapes > 1:
            panel.append((Shapes(self.X, codes), shapes))
        if self._ridges.able and ridges.sum() > 1:
            ridge = self._ridges.voter(int(ridges.argmax()), self.scale, self.columns)
            panel.append((ridge, ridges.sum()))
        voters, weights = [voter for voter, _ in panel], [float(say) for _, say in panel]
        return Panel(voters, weights, trusted=3 * weights[0] > sum(weights))

    def _reweigh(self) -> None:
        """Newton steps of a logistic regression of "right" on the guessers' signed leads."""
        del self._record[:-_RECORD]
        record, say = np.array(self._record).reshape(-1, len(self._say)), self._say
        for member in list(range(len(say))) * 3:
            leads = record[:, member]
            wrong = (1 - np.tanh((record * say).sum(axis=1) / 2)) / 2
            slope = (leads * wrong).sum() - _STIFFNESS * (say[member] - _PRIOR)
            bend = (leads**2 * np.maximum(wrong * (1 - wrong), 0.02)).sum() + _STIFFNESS
            say[member] = max(_LEAST_SAY, say[member] + slope / bend)


def _lead(near: Floats, far: Floats) -> Floats:
    return 1 - np.sqrt(np.divide(near, far, out=np.ones_like(near), where=far > near))


def _fold(columns: Floats, rng: np.random.Generator) -> Floats:
    """A copy in which extra columns are added to the first ones, with random signs."""
    folded = columns[:_LINKAGE_COLUMNS].copy()
    for start in range(_LINKAGE_COLUMNS, len(columns), _LINKAGE_COLUMNS):
        part = columns[start : start + _LINKAGE_COLUMNS]
        folded[: len(part)] += part * rng.choice(np.array([-1, 1], np.float32), (len(part), 1))
    return folded
