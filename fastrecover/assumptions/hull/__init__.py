"""The convex hull margin and its closure."""
