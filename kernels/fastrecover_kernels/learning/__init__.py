"""Kernels for guessing labels and ranking rows."""
