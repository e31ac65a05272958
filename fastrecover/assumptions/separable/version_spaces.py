"""What the answers say about the hyperplanes between clusters, and the clusters that they rule out.

The version space of two clusters is the hyperplanes that separate their answers. Each is summarised
by a Gaussian posterior. A cluster's lead over a rival, at a row, is by how many standard deviations
of that posterior the row lies on the cluster's side. Leads only choose what to try.

A row has one bit for each cluster met, set while that cluster is still possible. A bit is cleared
only by a proof: the row is in the `Cone` of some cluster, the witness, against that rival, or it is
in another cluster's convex hull. Both hold whatever other clusters exist, so it stays cleared.
"""

from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull
from fastrecover.assumptions.separable.cone import Cone, frame_of, lift
from fastrecover.assumptions.separable.separability import overlap
from fastrecover.geometry.highs import SolverError
from fastrecover.points import UNLABELLED
from fastrecover.points.groups import groups
from fastrecover.threads import serial_blas
from fastrecover_kernels.convex.separators import Posteriors, contest, leads_over, propagate
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.simd import padded

OPEN_LEAD = 1.0
"""A convex set holds its ellipsoid of one standard deviation. So a row with a smaller lead than
this has separators on both sides of it, and no LP need try to rule it out."""

# Against one rival, so many clusters are tried, if they have this share of the best lead. Trying
# only the best costs a tenth more questions, and trying more saves under 1%.
_WITNESSES, _NEAR_BEST = 3, 0.8
_CONES_A_HULL = 2  # A hull's LP costs about as much as this many cones, and one more a dimension.
_BLOCK_BITS = 2**22  # Rows times clusters that a cover takes at once, which bounds its memory.


class VersionSpaces:
    """The answers, and the posterior of each pair's hyperplane, in a frame that holds `basis`.

    Throughout, X holds rows as they are given, and Y the same rows after `lift`.
    """

    def __init__(self, basis: Floats) -> None:
        self.frame, self.error = frame_of(basis)
        d = self.frame.rank + 1
        size = padded(d)
        self.X: Floats = basis[:0].copy()
        self.Y: Floats = np.empty((0, size))
        self.codes, self.k = np.empty(0, np.int64), 0
        self.posteriors = Posteriors(np.empty((0, size)), np.empty((0, d, size)))
        self._sites: Floats = np.zeros((0, 0, 3))  # The state of expectation propagation.
        self._hulls: dict[int, ExpandedHull] = {}
        self._cones: dict[tuple[int, int], tuple[int, Cone]] = {}  # With its number of answers.
        self.flat: frozenset[tuple[int, int]] = frozenset()  # Clusters, each with its known rank.

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_hulls": {}, "_cones": {}}

    def frozen(self) -> Self:
        """A copy that later answers do not change, and that takes none."""
        twin = copy(self)
        twin.posteriors, twin._sites = Posteriors(*map(np.copy, self.posteriors)), np.empty(0)
        return twin

    def add(self, X: Floats, Y: Floats, codes: Ints) -> int | None:
        """Take in answers. If no hyperplane splits two clusters, returns the one to blame."""
        first, k = len(self.codes), max(self.k, int(codes.max()) + 1)
        self.X, self.Y = np.concatenate([self.X, X]), np.concatenate([self.Y, Y])
        self.codes = np.concatenate([self.codes, codes])
        if k > self.k or len(self.codes) > len(self._sites):
            self._make_room(k, first)
        for code in set(codes.tolist()):
            self._hulls.pop(code, None)
        failed = propagate(self.Y, self.codes, first, self._sites, self.posteriors)
        for b, a in zip(*failed.nonzero(), strict=True):
            members, signs = self.pair(b, a)
            G = self.Y[members, : self.frame.rank + 1] * signs[:, None]
            with suppress(SolverError):  # In doubt, the cones do without the offending answers.
                if found := overlap(self.X[members], G, self.error):
                    return int(members[found[0]].max())
        return None

    def _make_room(self, k: int, answers: int) -> None:
        """Give each new pair of clusters its prior, and enlarge the sites of so many answers."""
        (means, roots), self.k = self.posteriors, k
        fresh = k * (k - 1) // 2 - len(means)
        priors = np.tile(np.eye(*roots.shape[1:]), (fresh, 1, 1))
        means = np.pad(means, ((0, fresh), (0, 0)))
        self.posteriors = Posteriors(means, np.concatenate([roots, priors]))
        sites, self._sites = self._sites[:answers], np.zeros((2 * len(self.codes), k, 3))
        self._sites[:answers, : sites.shape[1]] = sites

    def pair(self, witness: int, rival: int) -> tuple[Ints, Floats]:
        """The answers of two clusters, with 1 for those of `witness` and -1 for the others."""
        members = np.flatnonzero((self.codes == witness) | (self.codes == rival))
        return members, np.where(self.codes[members] == witness, 1.0, -1.0)

    @property
    def _cost(self) -> float:
        """Nanoseconds for one lead of each cluster."""
        return self.k * (10 + self.frame.rank * self.Y.shape[1] / 8)

    def winners(self, Y: Floats, rows: Ints, possible: Bools) -> Ints:
        """The likeliest of each row's possible clusters."""
        out = np.empty((1, len(rows)))
        parallel.run(contest, len(rows), 4 * self.k, Y, rows, possible, self.posteriors, out)
        return out[0].astype(np.int32)

    def contest(self, Y: Floats, rows: Ints, possible: Bools) -> tuple[Ints, Floats, Floats]:
        """Each row's hardest border (k times a cluster plus a rival, or -1), the lead there, and
        the lead over its next rival."""
        out = np.empty((4, len(rows)))
        parallel.run(contest, len(rows), self._cost, Y, rows, possible, self.posteriors, out)
        return out[1].astype(np.int32), out[2], out[3]

    def _cone(self, witness: int, rival: int) -> Cone:
        members, signs = self.pair(witness, rival)
        if self._cones.get((witness, rival), (0,))[0] != len(members):
            b, a = max(witness, rival), min(witness, rival)
            mean = self.posteriors.means[b * (b - 1) // 2 + a, : self.frame.rank + 1]
            normal = mean if witness == b else -mean
            cone = Cone(self.X[members], self.Y[members], signs, normal, self.error)
            self._cones[witness, rival] = len(members), cone
        return self._cones[witness, rival][1]

    def hull(self, code: int) -> ExpandedHull:
        if code not in self._hulls:
            self._hulls[code] = ExpandedHull(self.X[self.codes == code], 0.0)
        return self._hulls[code]

    def seems_flat(self, code: int) -> bool:
        """Whether a cluster's answers lie on a tilted flat that is not known to hold all of it.

        Such a flat is known only to within rounding. It may be the cluster's border, where
        rounding decides the labels, so its hull proves nothing yet.
        """
        own = self.hull(code).frame
        return own.tilted and own.rank < self.frame.rank and (code, own.rank) not in self.flat

    def in_hull(self, code: int, X: Floats, rows: Ints) -> Bools:
        if self.seems_flat(code):
            return np.zeros(len(rows), np.bool_)
        return self.hull(code).proves(X, rows)

    def exclude(self, rival: int, X: Floats, Y: Floats, rows: Ints) -> Bools:
        """Which of these rows are proved not to be in `rival`, by the clusters that lead it."""
        leads, out = np.empty((len(rows), self.k)), np.zeros(len(rows), np.bool_)
        parallel.run(leads_over, len(rows), self._cost, Y, rows, rival, self.posteriors, leads)
        left, floor = np.arange(len(rows)), None
        for _ in range(_WITNESSES):
            witnesses = leads.argmax(axis=1)
            best = leads[np.arange(len(left)), witnesses]
            floor = np.maximum(OPEN_LEAD, _NEAR_BEST * best) if floor is None else floor
            witnesses[~(best >= floor)] = UNLABELLED
            for witness, places in groups(witnesses):
                own = rows[left[places]]
                out[left[places]] = self._cone(witness, rival).holds(X[own], Y[own])
            again = np.flatnonzero(~out[left] & (witnesses >= 0))
            if not len(again):
                break
            left, leads, floor = left[again], leads[again], floor[again]
            leads[np.arange(len(left)), witnesses[again]] = 0.0
        return out

    @serial_blas()
    def eliminate(self, X: Floats, Y: Floats, rows: Ints, possible: Bools) -> None:
        """Clear the bits of these rows that can be cleared, but for the likeliest cluster's."""
        winners = self.winners(Y, rows, possible)
        many = np.count_nonzero(possible[rows].any(axis=0)) > self.frame.rank + _CONES_A_HULL
        for winner, places in groups(winners):
            # A flat cluster can lie on the very surface of its cones, where they are in doubt.
            if many or self.error == np.inf or self.hull(winner).frame.rank < self.frame.rank:
                places = places[self.in_hull(winner, X, rows[places])]
                possible[rows[places]], winners[places] = np.arange(self.k) == winner, UNLABELLED
        rows, winners = rows[winners >= 0], winners[winners >= 0]
        for rival in range(self.k):
            left = rows[possible[rows, rival] & (winners != rival)]
            possible[left, rival] = ~self.exclude(rival, X, Y, left)

    def label(self, X: Floats, complete: bool) -> Ints:
        """The codes that follow for any points: by ruling out if no cluster is unseen, or else only
        inside a cluster's own hull."""
        if complete and self.k == 1:
            return np.zeros(len(X), np.int32)
        codes = np.full(len(X), UNLABELLED, np.int32)
        if not self.k:
            return codes
        size = _BLOCK_BITS // max(self.k, self.Y.shape[1] * self.Y.itemsize)
        for run in parallel.slices(len(X), size):
            part, found = X[run], codes[run]
            Y, possible = lift(self.frame, part), np.ones((len(part), self.k), np.bool_)
            rows = np.flatnonzero(Y[:, 0])
            if complete:
                self.eliminate(part, Y, rows, possible)
                rows = rows[possible[rows].sum(axis=1) == 1]
                found[rows] = possible[rows].argmax(axis=1)
                continue
            for winner, places in groups(self.winners(Y, rows, possible)):
                found[rows[places][self.in_hull(winner, part, rows[places])]] = winner
        return codes
