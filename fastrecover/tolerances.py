"""Every numerical tolerance, with its reason. All are relative."""

ROOM = 1e-9
"""How far inside a rule's boundary a row must lie to be proved. It is far above float64 rounding,
so a row exactly on the boundary, as one is when gamma is the measured margin, is asked about."""
