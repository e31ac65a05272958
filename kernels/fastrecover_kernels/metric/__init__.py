"""Kernels for distances and neighbour searches."""
