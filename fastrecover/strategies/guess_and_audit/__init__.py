"""The strategy for when nothing is assumed: learn a guess, and audit it."""
