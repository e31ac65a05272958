"""Benchmarks: asv suites, the comparison with peers, and the regression gates."""
