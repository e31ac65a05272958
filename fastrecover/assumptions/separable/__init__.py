"""Clusters that touch, but that a hyperplane separates two by two."""
