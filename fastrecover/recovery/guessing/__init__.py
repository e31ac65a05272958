"""Guessing labels from a few answers. Nothing here bears on a promise: the audit does."""
