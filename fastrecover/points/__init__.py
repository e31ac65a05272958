"""Where the points live. Everything above reads them through `Points` alone."""

import sys
from typing import Any

from fastrecover.points.array import ArrayPoints
from fastrecover.points.source import UNLABELLED, Codes, Points, TopK, Visitor

__all__ = ["UNLABELLED", "ArrayPoints", "Codes", "Points", "TopK", "Visitor", "as_points"]


def as_points(value: Any, name: str = "X") -> Points:
    """Wrap an array, memory map, frame, list or Dask array, without reading its values."""
    if isinstance(value, Points):
        return value
    dask = sys.modules.get("dask.array")
    if dask and isinstance(value, dask.Array):
        from fastrecover.points.distributed import DaskPoints

        return DaskPoints(value, name)
    return ArrayPoints(value, name)
