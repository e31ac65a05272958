"""Convex geometry: affine frames, hulls, ellipsoids, sampling and the hull margin."""
