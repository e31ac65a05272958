"""Every numerical tolerance, with its reason. All are relative."""

ROOM = 1e-9
"""How far inside a rule's boundary a row must lie to be proved. It is far above float64 rounding,
so a row exactly on the boundary, as one is when gamma is the measured margin, is asked about."""

INPUT_ULPS = 2
ARITHMETIC_ULPS = 32
"""A column's noise is its largest magnitude times so many roundings of the input's precision, plus
so many of float64 for whatever computed it. A set no thicker than its noise is flat."""

MOST_NOISE = 1e-4
"""Noise never counts for more than this share of a column's spread. Coarser data, such as float32
far from the origin, is taken to be exact, so that neighbouring values stay distinct."""

LEVEL_GAP = 1e-9
"""A level is settled when its two bounds agree to this, relative to 1 + level. It is also the least
allowance by which `Hull.contains` is closed."""

LEVEL_SLACK = 1e-11
"""What rounding leaves in the upper bound of a level of 0, at any rank that is allowed."""

EPSILON = 2.0**-52
"""The spacing of float64 at 1."""

CHORD_ERROR = 8 * EPSILON
"""The rounding in the chord between two rows scaled to length 1. Nearer rows are parallel."""

MATRIX_ERROR = 1e-8
"""How negative an eigenvalue of a Mahalanobis matrix may be, beside the largest, and still count as
the rounding left by an inversion."""

DISTANCE_NOISE = 1e-3
"""How far a precomputed matrix may be from symmetric with a zero diagonal, beside its largest
entry. Distances expanded as dot products in float32 keep only about half their digits."""
