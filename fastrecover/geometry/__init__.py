"""Hulls, ellipsoids, distances and margins."""
