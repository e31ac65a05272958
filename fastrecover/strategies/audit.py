"""The audit: a bound on the number of wrong labels, by betting (a test martingale).

Every unanswered row has a label and a stake u in (0, 1). As the audit's exposure T grows, the row
is drawn at rate 1/u. Each label that is in fact wrong multiplies a wealth by e^t while it goes
undrawn for an exposure t, and by 1 - u when it is drawn. That is a fair bet whatever the stakes, so
by Ville's inequality the wealth ever reaches 1/delta with probability at most delta. The answers
show every factor but those of the W wrong rows still undrawn, which come to e^(W T). So

    W < (log(1/delta) - log(the factors shown)) / T,

at all times at once. Labels and stakes may change at any moment: a row with a new label only has to
catch up on its exposure. docs/guarantees.md has the whole argument.

An audit keeps only what it drew. Its bound is recounted from the answers as they stand, so it
outlives corrections, strategies and processes.
"""

import math
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastrecover.points import UNLABELLED, Points
from fastrecover.points.groups import find_sorted
from fastrecover.strategies.answers import Answers, Labelling
from fastrecover_kernels.jit import Floats, Ints

_FIRST_SHARE = 0.96  # Of delta, for the first attempt. Each later one has half of what is left.
_RINGS = 16  # Drawn at a time, beyond those wanted: some fall on rows that are closed.
_OWED = -2  # In place of the code of an answer that has not come.


def allowed_errors(n: int, max_error: float) -> int:
    """The most wrong labels that are at most `max_error` of n, reading 0.29 as 29/100."""
    return math.floor(n * Fraction(repr(max_error)))


class Entry(NamedTuple):
    """A row that has left the bet: drawn at this `stake`, or answered undrawn, with a stake of 0.

    Its `label` had been exposed for `exposure`, which is the audit's own unless it was catching up.
    """

    row: int
    label: Hashable
    exposure: float
    stake: float


@dataclass(frozen=True)
class Stakes:
    """Every row's stake is `usual`, but for the ascending `rows`, whose `own` are no larger."""

    usual: float
    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    own: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def extra_rates(self) -> Floats:
        """The running sum, from 0, of how much faster than usual `rows` are drawn."""
        return np.append(0, np.cumsum(1 / self.own - 1 / self.usual))

    def of(self, rows: Ints) -> Floats:
        stakes, at = np.full(len(rows), self.usual), find_sorted(self.rows, rows)
        stakes[at >= 0] = self.own[at[at >= 0]]
        return stakes


class Tally(NamedTuple):
    """What an audit shows, given the answers as they stand.

    Attributes
    ----------
    bound
        At most so many rows are wrong or unresolved under the audit's labelling.
    blanks
        Those among them that no question can settle: the rows answered "don't know".
    needed
        The log-wealth that the undrawn wrong rows must supply, if the draws still owed are right.
    refuted
        Whether more errors have turned up than the audit had allowed for.
    drawn_errors
        How many of its draws were wrong.
    """

    bound: int
    blanks: int
    needed: float
    refuted: bool
    drawn_errors: int

    def spare(self, allowed: int) -> int:
        """How many labels may be wrong. Blanks use up the allowance, unless they exceed it."""
        return allowed - self.blanks if self.blanks <= allowed else allowed

    def passes(self, allowed: int) -> bool:
        return self.bound <= self.blanks + self.spare(allowed)

    def passing_exposure(self, spare: int) -> float:
        """The exposure at which the bound falls to `spare` wrong labels, if no more are drawn."""
        return self.needed / (spare + 1) * (1 + 1e-9)  # Rounding must not leave it just short.


@dataclass
class Audit:
    """The record of one run's audit.

    Attributes
    ----------
    attempt, first
        How often it has started again, and the first entry since then.
    relabelled
        The first entry after `labelling` was set and its rows had caught up.
    checks
        The rows that spot checks aimed at under this labelling.
    """

    labelling: Labelling | None = None
    exposure: float = 0.0
    entries: list[Entry] = field(default_factory=list)
    attempt: int = 0
    first: int = 0
    relabelled: int = 0
    checks: Sequence[int] = ()

    def __post_init__(self) -> None:
        self._closed = {entry.row for entry in self.entries}
        self._read: tuple[Answers | None, int] = None, 0

    def copy(self) -> Self:
        return replace(self, entries=list(self.entries))

    def drawn(self) -> list[int]:
        """Every row that it has drawn. The bound is at its best once they all have answers."""
        return [entry.row for entry in self.entries if entry.stake]

    def lapsed(self, answers: Answers) -> list[int]:
        """Rows that left the bet on an answer since taken back. No draw can reach them now."""
        return [entry.row for entry in self.entries if not (entry.stake or entry.row in answers)]

    def relabel(
        self, labelling: Labelling, stakes: Stakes, points: Points, answers: Answers, seed: int
    ) -> list[int]:
        """Audit these labels from now on. Returns the rows drawn as the changed ones catch up."""
        self._close_answered(points, answers)
        changed: Ints = np.empty(0, np.int64)
        if self.labelling is not None:
            changed = self.labelling.differences(labelling)
            if np.isin(changed, [*answers.code_of]).all():
                return []
            changed = changed[~np.isin(changed, [*self._closed])]
        elif self.exposure:  # The labels were too many for a journal to keep.
            self.start_again()
        self.labelling, self.checks, own = labelling, (), stakes.of(changed)
        times = self._rng(seed, 1 + zlib.crc32(changed.data)).exponential(own)
        hit = times < self.exposure
        self._enter(points, changed[hit], times[hit], own[hit])
        self.relabelled = len(self.entries)
        return changed[hit].tolist()

    def draw(
        self, count: int, until: float, stakes: Stakes, points: Points, answers: Answers, seed: int
    ) -> list[int]:
        """Raise the exposure until `count` rows are drawn, or else to `until`."""
        self._close_answered(points, answers)
        rng, n, extra = self._rng(seed, 0), points.n, stakes.extra_rates
        rate, count = n / stakes.usual + extra[-1], min(count, n - len(self._closed))
        drawn: dict[int, float] = {}
        exposure, size = self.exposure, count + _RINGS
        # Each row has a Poisson clock, and is drawn when that first rings.
        while len(drawn) < count and exposure < until:
            times = exposure + rng.exponential(1 / rate, size).cumsum()
            rows, lots = rng.integers(n, size=size), rng.uniform(0, rate, size)
            listed = lots < extra[-1]
            rows[listed] = stakes.rows[np.searchsorted(extra, lots[listed], "right") - 1]
            for row, time in zip(rows.tolist(), times.tolist(), strict=True):
                exposure = min(time, until)
                if time < until and row not in self._closed:
                    drawn.setdefault(row, time)
                if time >= until or len(drawn) == count:
                    break
            size *= 2
        rows = np.array([*drawn], np.int64)
        self._enter(points, rows, np.array([*drawn.values()]), stakes.of(rows))
        self.exposure = exposure
        return [*drawn]

    def tally(self, points: Points, answers: Answers, confidence: float) -> Tally:
        entries = self.entries + self._answered_undrawn(points, answers)
        codes = np.array([answers.code_of.get(entry.row, _OWED) for entry in entries], np.int64)
        labels = np.array([answers.code(entry.label) for entry in entries], np.int64)
        exposures, stakes = np.array([entry[2:] for entry in entries]).reshape(-1, 2).T
        owed, unsettled = (codes == _OWED) & (stakes > 0), codes < 0
        wrong = (codes == UNLABELLED) | ((codes != labels) & ~unsettled)
        factors = exposures + np.log1p(-stakes)
        factors[: self.first] = 0
        threshold = self._threshold(confidence, self.attempt)
        # The bound holds at all times, so take the best: just after each entry, or now.
        shown = np.append(0, np.where(wrong, factors, np.minimum(factors, 0) * owed).cumsum())
        mended = np.append(0, (wrong & ~unsettled).cumsum())
        ends = np.append(np.arange(self.relabelled + 1, len(entries) + 1), len(entries))
        times = np.append(exposures[self.relabelled :], self.exposure)
        ends, times = ends[times > 0], times[times > 0]
        undrawn = np.ceil((threshold - shown[ends]) / times) - 1 - (mended[-1] - mended[ends])
        refuted = bool((undrawn < 0).any())
        bound = points.n - len(entries) + int(unsettled.sum())
        if self.labelling is not None and not refuted:
            bound = int((undrawn + np.append(0, unsettled.cumsum())[ends]).min(initial=bound))
        blanks = int((codes == UNLABELLED).sum())
        return Tally(
            bound,
            blanks,
            threshold - float(factors[wrong].sum()),
            refuted,
            int((wrong & (stakes > 0)).sum()),
        )

    def needed_afresh(self, confidence: float) -> float:
        """The `Tally.needed` of a new attempt."""
        return self._threshold(confidence, self.attempt + 1)

    def is_behind(self, tally: Tally, spare: int, confidence: float) -> bool:
        """Whether a new attempt would be nearer than this one to a bound of `spare` wrong rows."""
        shortfall = tally.needed - (spare + 1) * self.exposure
        return tally.refuted or shortfall > self.needed_afresh(confidence)

    def start_again(self) -> None:
        self.attempt, self.exposure = self.attempt + 1, 0.0
        self.first = self.relabelled = len(self.entries)

    @staticmethod
    def _threshold(confidence: float, attempt: int) -> float:
        """log(1/delta) for one attempt. The attempts' deltas sum to 1 - confidence."""
        share = 1 - _FIRST_SHARE if attempt else _FIRST_SHARE
        return attempt * math.log(2) - math.log(share * (1 - confidence))

    def _rng(self, seed: int, purpose: int) -> np.random.Generator:
        """Coins that no other state or purpose of any audit has used, even under the same seed."""
        latest = [entry.row for entry in self.entries[-_RINGS:]]
        clock = int(np.float64(self.exposure).view(np.uint64))
        state = self.attempt, len(self.entries), clock, *latest
        return np.random.default_rng([seed, purpose, *state])

    def _answered_undrawn(self, points: Points, answers: Answers) -> list[Entry]:
        """Entries for the answers that have none yet."""
        rows = answers.since(self._read[1] if self._read[0] is answers else 0)[0]
        rows = np.array([row for row in rows.tolist() if row not in self._closed], np.int64)
        return self._entries(points, rows, np.full(len(rows), self.exposure), np.zeros(len(rows)))

    def _close_answered(self, points: Points, answers: Answers) -> None:
        self._add(self._answered_undrawn(points, answers))
        self._read = answers, len(answers)

    def _enter(self, points: Points, rows: Ints, exposures: Floats, stakes: Floats) -> None:
        self._add(self._entries(points, rows, exposures, stakes))

    def _entries(self, points: Points, rows: Ints, times: Floats, stakes: Floats) -> list[Entry]:
        labels = self.labelling.at(points, rows) if self.labelling else [None] * len(rows)
        return [*map(Entry, rows.tolist(), labels, times.tolist(), stakes.tolist())]

    def _add(self, entries: Sequence[Entry]) -> None:
        self.entries += entries
        self._closed.update(entry.row for entry in entries)
