"""The compiled loops of fastrecover. They import only NumPy and numba, and validate nothing."""
