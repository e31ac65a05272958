"""Where the points live. Everything above reads them through `Points` alone."""

from typing import Any

from fastrecover.points.array import ArrayPoints, StoredPoints
from fastrecover.points.encoding import Cells, FramePoints
from fastrecover.points.frames import as_frame
from fastrecover.points.source import UNLABELLED, Codes, Points, TopK, Visitor
from fastrecover.validation import as_floats, as_table, check_finite, check_rows, is_a
from fastrecover_kernels.jit import Floats

__all__ = ["UNLABELLED", "ArrayPoints", "Codes", "Points", "TopK", "Visitor", "as_points"]


def as_points(value: Any, name: str = "X", cells: Cells | None = None) -> Points:
    """Wrap an array, memory map, frame, list, or Zarr, HDF5 or Dask array, without copying it.

    `cells` says what becomes of a frame's cells that are not numbers. "exact", the default,
    refuses them. "encode" makes features of categories and gaps, for a learner. "stand_in" leaves
    categories out and lists the rows with a gap as `incomplete`, for a stated assumption. Both
    pass over text, dates and row counters, with one warning. Points are read anew only if `cells`
    names another reading than theirs.
    """
    if isinstance(value, FramePoints) and cells not in (None, value.cells):
        return FramePoints(value.frame, name, cells or "exact", note=False)
    if isinstance(value, Points):
        return value
    if is_a(value, "dask.array", "Array"):
        from fastrecover.points.distributed import DaskPoints

        return DaskPoints(value, name)
    if is_a(value, "zarr", "Array") or is_a(value, "h5py", "Dataset"):
        return StoredPoints(value, name)
    frame = as_frame(value, name)
    return ArrayPoints(value, name) if frame is None else FramePoints(frame, name, cells or "exact")


def complete_points(value: Any, name: str = "X") -> Points:
    """The points that a stated assumption is about, to measure it: some rows, and no gap."""
    points = as_points(value, name, "stand_in")
    check_rows(points.n, name)
    for row in points.incomplete[:1]:
        raise ValueError(f"{name} has a missing cell in row {row}: leave such rows out")
    return points


def as_matrix(value: Any, name: str) -> Floats:
    """A finite table of at least one row, whole in memory, as `as_floats` gives it."""
    frame = as_frame(value, name)
    table = as_table(value, name) if frame is None else FramePoints(frame, name, "exact").table
    floats = as_floats(table, name)
    check_rows(len(floats), name)
    check_finite(floats, name)
    return floats
