"""Clusters that touch, but that a hyperplane separates two by two.

`cone.py` has the rule that rules a row out of a cluster, and `version_spaces.py` applies it to
every pair. `closure.py` chooses the questions, with `search.py` for clusters not yet met.
"""
