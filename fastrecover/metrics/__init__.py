"""Pseudometrics, neighbour indexes, closest and farthest pairs, and the metric margin."""
