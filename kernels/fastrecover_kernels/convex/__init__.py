"""Kernels for hulls, ellipsoids and boxes."""
