"""The warnings and errors that several layers raise."""


class CostWarning(UserWarning):
    """The run is bound to ask about a large share of the rows."""


class AssumptionWarning(UserWarning):
    """An answer refuted the stated assumption, and the run went on without it."""


class AssumptionError(ValueError):
    """The answers fit no concept of a class that the run was told to trust."""
