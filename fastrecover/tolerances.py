"""Every numerical tolerance that bears on a proof, with its reason. Most are relative.

The kernels take theirs from here as arguments. What they add are forward error bounds on their own
arithmetic, each stated beside the sum that it bounds.
"""

from typing import NamedTuple

EPSILON = 2.0**-52
"""The spacing of float64 at 1."""

SINGLE_EPSILON, SINGLE_UNDERFLOW = 2.0**-23, 1e-30
"""The spacing of float32 at 1, and a bound on the products that it flushes to 0 among rows scaled
to at most 1. In any order, a sum of N products errs by less than (N + 2) times that spacing times
the sizes of its terms. A float32 matrix product proves nothing without that allowance."""

ROOM = 1e-9
"""How far inside a rule's boundary a row must lie to be proved. It is far above float64 rounding,
so a row exactly on the boundary, as one is when gamma is the measured margin, is asked about."""


class Flatness(NamedTuple):
    """When a set counts as flat, and a point as on it.

    A column's noise is its largest magnitude times `input_ulps` roundings of the input's precision
    and `arithmetic_ulps` of float64. It is capped at a share of the column's spread, beyond which
    the data is taken to be exact. A set no thicker than its noise is flat.
    """

    input_ulps: float
    arithmetic_ulps: float
    most_noise: dict[int, float]  # By the bytes in a value.
    off_hull: float  # How many times that noise a point may lie off the set.
    widens: bool  # Whether that grows far from the set, where its noise has tilted it.
    exact_integers: bool  # Whether a column of whole numbers is taken to carry no rounding.


LENIENT = Flatness(2, 32, {4: 1e-4, 8: 1e-4}, 2, True, False)
"""For questions about a hull, which should accept whatever was meant to lie on it."""

PROVING = Flatness(1, 0, {4: 1e-5, 8: 1e-12}, 2.5, False, True)
"""For proofs. Data that is thin, tilted and far from the origin can hold real gaps of a few dozen
roundings. Taking noise for a dimension only costs questions."""

MEASURING = PROVING._replace(off_hull=8, widens=True)
"""For margins: readier than a proof to put a foreign point on a flat cluster, so safe for one."""

LEAST_NOISE = 32 * EPSILON
"""Of a column's spread: what centring it and rotating it in float64 can leave."""

LEAST_PUSH = 100 * ROOM
"""The share of its distance from the centre by which a row is moved outwards before a hull may
prove it. It is far above `LEVEL_GAP`, to which a measured margin is known."""

MOST_ROUNDING_ALLOWED = 0.005
"""The largest share of gamma that a hull gives up for the rounding of its input. Past that, the
values as stored are taken to be the data."""

TILTED_GAMMA = 4.0
"""The furthest that a flat set is extended, unless it lies along the axes. It is known only to
within its noise, which grows with the distance from it."""

LARGEST_GAMMA = 1e6
"""A hull is extended no further. Any smaller gamma is safe, and this keeps every product finite."""

LEVEL_GAP = 1e-9
"""A level is settled when its two bounds agree to this, relative to 1 + level. It is also the least
allowance by which `Hull.contains` is closed."""

LEVEL_SLACK = 1e-11
"""What rounding leaves in the upper bound of a level of 0, at any rank that is allowed."""

LP_FEASIBILITY, LP_ZERO = 1e-10, 1e-12
"""The least that HiGHS allows for its feasibility tolerances, and for the entries that it drops.
They are absolute, and apply to whitened coordinates. Its answers are checked afterwards."""

CHORD_ERROR = 8 * EPSILON
"""The rounding in the chord between two rows scaled to length 1. Nearer rows are parallel.
It also bounds the rounding in a Jensen-Shannon distance, between rows scaled to sum to 1."""

NEGATIVE_DISTANCE = 1e-6
"""How far below 0 a user's distance may round, as 1 - cos does in float32, and be read as 0."""

MATRIX_ERROR = 1e-8
"""How negative an eigenvalue of a Mahalanobis matrix may be, beside the largest, and still count as
the rounding left by an inversion."""

DISTANCE_NOISE = 1e-3
"""How far a precomputed matrix may be from symmetric with a zero diagonal, beside its largest
entry. Distances expanded as dot products in float32 keep only about half their digits."""

CONE_HEIGHT = 256
"""How many times its own rounding a cone's generator must lie from the separating hyperplane.
Nearer ones would need so much room that the cone proved nothing, so they are moved inwards."""

FACE_WEIGHT = 1e-9
"""A smaller weight in a convex combination suggests that the point lies on a face. It only chooses
the face to test, which is done in exact arithmetic."""

MOMENT_CONDITION, MOMENT_SLACK = 16.0, 1e-6
"""An inner ellipsoid is refused if whitening changes a variance by more than that factor. Short of
it, float64 leaves errors near 1e-12 in its moments, and each bound gives up the slack for them."""
