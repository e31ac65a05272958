"""Membership of the cone that the answers of two clusters span.

Write x~ = (x, 1). Every hyperplane that separates cluster l from cluster j is positive on l's
answers, and on the negatives of j's. So it is positive on any point of the cone that those
generate, and such a point is not in j.

Given one such hyperplane w, scaling each vector to w.g = 1 cuts the cone in a polytope, and the
test is a level LP. A point is accepted only if it is inside by more than rounding can explain, or
lies on a face in exact arithmetic and is inside that face in the same sense.
"""

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.geometry.highs import SolverError
from fastrecover.geometry.level import Levels
from fastrecover.tolerances import CONE_HEIGHT, EPSILON, FACE_WEIGHT, LEVEL_SLACK, PROVING, ROOM
from fastrecover_kernels.jit import Bools, Floats
from fastrecover_kernels.simd import padded

# For frames that only pick candidates: a point anywhere near their affine hull is on it.
_ROUGHLY = PROVING._replace(off_hull=32, widens=True, exact_integers=False)
_WILD = 1e3  # Median deviations. Nearer values cost a frame three of its sixteen digits at most.
_WHITENING_ROUNDS = 2  # Further rounds cost more than the LPs that a rounder polytope saves.


def lift(frame: Frame, X: Floats) -> Floats:
    """(1, coordinates) scaled to length 1 and padded with zeros; all zeros off the frame."""
    coordinates, norms = frame.locate(X)
    Y = np.zeros((len(X), padded(frame.rank + 1)))
    coordinates[np.isinf(norms)] = 0.0
    Y[:, 0] = 1 / np.sqrt(1 + norms)
    np.multiply(coordinates[:, : frame.rank], Y[:, :1], out=Y[:, 1 : frame.rank + 1])
    return Y


def _lift_error(frame: Frame) -> float:
    """The rounding of the coordinates, and then of their norm and the division by it."""
    return frame.rounding + (frame.rank + 4) * EPSILON


def typical(X: Floats) -> Floats:
    """The rows that are not far out in any column. A frame fitted to one wild value would squeeze
    all the others to within rounding of each other."""
    halves = X.astype(np.float64) / 2  # So that no difference overflows.
    offsets = np.abs(halves - np.median(halves, axis=0))
    middle = (np.count_nonzero(offsets == 0, axis=0) + len(X)) // 2  # Of those that are not 0.
    usual = np.sort(offsets, axis=0)[np.minimum(middle, len(X) - 1), np.arange(X.shape[1])]
    kept = (offsets / _WILD <= usual).all(axis=1)
    return X[kept] if kept.any() else X


def frame_of(points: Floats) -> tuple[Frame, float]:
    """A frame that holds the points, and how far a lifted point can be from its true place.

    That is infinite, so that nothing follows, if whole numbers differ in a direction that is too
    thin for the frame.
    """
    frame = Frame(points, flatness=PROVING, rounds=1)
    if frame.hides_a_dimension or np.isinf(frame.locate(points)[1]).any():
        return Frame(points, flatness=_ROUGHLY, rounds=1), np.inf
    dropped = frame.noise if frame.tilted else 0.0
    return frame, _lift_error(frame) + dropped


def exact_span(corners: Floats, X: Floats) -> tuple[int, Bools]:
    """The rank of the corners' affine hull, and which rows of X are on it, with no rounding.

    Floats are integers times powers of two, so Bareiss's fraction-free elimination applies.
    """
    fractions, exponents = np.frexp(np.vstack([corners, X]).astype(np.float64))
    shifts = (exponents - exponents.min(axis=0)).astype(object)
    rest = np.ldexp(fractions, 53).astype(np.int64).astype(object) << shifts
    rest, rank, previous = rest[1:] - rest[0], 0, 1
    for _ in range(len(corners) - 1):
        row, rest = rest[0], rest[1:]
        for column in np.flatnonzero(row)[:1]:
            rest = (rest * row[column] - np.outer(rest[:, column], row)) // previous
            rest, rank, previous = np.delete(rest, column, axis=1), rank + 1, row[column]
    return rank, (rest == 0).all(axis=1)


class Cone:
    """The cone of the points X with these signs, its generators.

    Y is `lift` of X, to within `error`, and `normal` is roughly that of a separating hyperplane.
    """

    def __init__(self, X: Floats, Y: Floats, signs: Floats, normal: Floats, error: float) -> None:
        self._X, self._Y, self._signs, self._error = X, Y, signs, error
        normal = normal / (np.linalg.norm(normal) or 1.0)
        # A Householder reflection: its first column is the normal, and the rest span the slice.
        mirror = normal.copy()
        mirror[0] += np.copysign(1.0, normal[0])
        self._axes = np.eye(Y.shape[1], len(normal))
        self._axes[: len(normal)] -= np.outer(mirror, mirror / abs(mirror[0]))
        self._axes[: len(normal), 0] = normal
        turned, floor = Y @ self._axes * signs[:, None], CONE_HEIGHT * error
        low = turned[:, 0] <= floor
        if low.any() and not low.all():
            # These are mixed with the mean of the others, which keeps them in the cone.
            steps = turned[~low].mean(axis=0) - turned[low]
            turned[low] += steps * ((floor - turned[low, :1]) / steps[:, :1])
        self._heights = turned[: 0 if low.all() else len(X), 0]
        self._levels: Levels | None = None
        if len(self._heights) >= len(normal) > 1:
            frame = Frame(self._slice(turned), flatness=PROVING, rounds=_WHITENING_ROUNDS)
            if frame.rank == len(normal) - 1:
                self._levels, self._room = Levels(frame), self._room_in(frame)

    def _room_in(self, frame: Frame) -> float:
        """The share by which a point is pushed out from the centre before its test.

        An error e in a vector of height h moves its point p of the slice by (1 + |p|) e / h. The
        polytope holds a ball of radius 1 / R, so a push of R times that covers it.
        """
        gain = np.linalg.norm(frame.charts.scale.T * frame.charts.axes[0])
        offset = np.linalg.norm(frame.locate(np.zeros((1, frame.rank)))[0])
        moved = 3 * self._error / self._heights.min() * (gain + offset + frame.radius)
        slack = frame.rounding + LEVEL_SLACK * frame.radius
        return float(ROOM + 4 * frame.radius * (moved + slack))

    @staticmethod
    def _slice(turned: Floats) -> Floats:
        return turned[:, 1:] / turned[:, :1]

    def holds(self, X: Floats, Y: Floats) -> Bools:
        """Which points are certainly in the cone."""
        inside = np.zeros(len(X), np.bool_)
        if not (len(self._heights) and len(X)):
            return inside
        turned, least = Y @ self._axes, self._heights.min()
        rows = np.flatnonzero(turned[:, 0] > least / 2)  # The polytope is all above `least`.
        if (levels := self._levels) is None:  # The cone is flat, so it is all one face.
            inside[rows] = self._on_face(self._X, X[rows])[0]
            return inside
        frame, room = levels.frame, self._room
        Z, norms = frame.locate(self._slice(turned[rows]), times=1 + room)
        inside[rows] = norms * frame.radius**2 <= 1
        near = ~inside[rows] & (norms <= (frame.radius * (1 + 2 * room)) ** 2)
        if not near.any():
            return inside
        rows, Z = rows[near], Z[near]
        try:
            bounds = levels.bound(Z, LEVEL_SLACK, room)
            inside[rows] = bounds.upper <= LEVEL_SLACK
            doubtful = ~inside[rows] & (bounds.lower <= room)
            if not doubtful.any():
                return inside
            rows, bounds = rows[doubtful], levels.bound(Z[doubtful] / (1 + room), certify=True)
        except SolverError:  # The rows in doubt are asked about.
            return inside
        # What is left lies about on the boundary. Its weights name a face to test exactly.
        used = bounds.weights > FACE_WEIGHT
        sizes = np.where(bounds.upper < FACE_WEIGHT, used.sum(axis=1), 0)
        sizes[sizes > frame.rank] = 0
        while sizes.any():  # The largest face first, as it holds the smaller ones.
            first, left = sizes.argmax(), np.flatnonzero(sizes)
            corners = self._X[bounds.bases[first, used[first]]]
            inside[rows[left]], tried = self._on_face(corners, X[rows[left]])
            sizes[left[tried]] = sizes[first] = 0
        return inside

    def _on_face(self, corners: Floats, X: Floats) -> tuple[Bools, Bools]:
        """Which points are in the cone of the generators that lie exactly on the corners' affine
        hull, and which points lie about on that hull."""
        frame = Frame(corners, flatness=_ROUGHLY)
        both, count = np.vstack([self._X, X]), len(self._X)
        Y, inside = lift(frame, both), np.zeros(len(X), np.bool_)
        near = Y[:, 0] > 0
        if not near[count:].any() or frame.rank + 1 >= self._axes.shape[1]:
            return inside, near[count:]
        on = near.copy()
        rank, on[near] = exact_span(corners[frame.corners], both[near])
        own, rows = np.flatnonzero(on[:count]), np.flatnonzero(on[count:])
        if rank == 0:
            inside[rows] = (self._signs[own] > 0).all()
        elif rank == frame.rank:
            # The same hyperplane in the face's coordinates. Column 0 undoes each vector's scaling.
            values = (self._signs * self._heights / self._Y[:, 0])[own] * Y[own, 0]
            normal = np.linalg.lstsq(Y[own, : rank + 1], values)[0]
            face = Cone(self._X[own], Y[own], self._signs[own], normal, _lift_error(frame))
            inside[rows] = face.holds(X[rows], Y[count + rows])
        return inside, near[count:]
