"""Points in a Dask array. Workers visit their own blocks, on whichever scheduler is active."""

import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np

from fastrecover import parallel
from fastrecover.points.array import ArrayPoints
from fastrecover.points.groups import rows_by_chunk
from fastrecover.points.source import UNLABELLED, Codes, Points, TopK, Visitor, merge
from fastrecover.validation import as_floats, check_dtype, check_shape, float_type
from fastrecover_kernels.jit import Floats, Ints

_FAN_IN = 8


class DaskPoints(Points):
    """Codes are a Dask array with the same row chunks. Only top rows and taken rows come back."""

    def __init__(self, array: Any, name: str = "X") -> None:
        check_dtype(array.dtype, name)
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        check_shape(array.shape, name)
        self.array, self.name = array.rechunk({1: -1}), name
        self.n, self.m = array.shape
        self.dtype = float_type(array.dtype)
        self._sizes = self.array.chunks[0]
        self._starts = np.cumsum([0, *self._sizes])
        self._blocks = self.array.to_delayed().ravel().tolist()

    def take(self, rows: Ints) -> Floats:
        out = np.empty((len(rows), self.m), self.dtype)
        return as_floats(self._gather(rows, partial(self._task, ArrayPoints.take), out), self.name)

    def get(self, codes: Codes, rows: Ints) -> Ints:
        blocks = self._code_blocks(codes)
        return self._gather(rows, lambda b, local: blocks[b][local], np.empty(len(rows), np.int32))

    def put(self, codes: Codes | None, rows: Ints, values: Ints) -> Codes:
        blocks = self._code_blocks(codes)
        for b, at in rows_by_chunk(rows, self._starts).items():
            blocks[b] = dask.delayed(_put)(blocks[b], rows[at] - self._starts[b], values[at])
        # Left lazy, one key would reach the scheduler as a fused task and as a plain one.
        return self._assemble(blocks, np.dtype(np.int32)).persist()

    def scan(self, visit: Visitor, codes: Codes | None = None) -> tuple[Codes, Sequence[TopK]]:
        packed, blocks = _pack(visit), self._code_blocks(codes)
        results = [self._task(_scan, b, packed, old) for b, old in enumerate(blocks)]
        lists = [result[1] for result in results]
        while len(lists) > 1:
            groups = parallel.slices(len(lists), _FAN_IN)
            lists = [dask.delayed(reduce)(merge, lists[group]) for group in groups]
        codes = self._assemble([result[0] for result in results], np.dtype(np.int32))
        codes, merged = dask.persist(codes, lists[0])
        self.passes += 1
        return codes, merged.compute()

    def map(self, function: Callable[[Floats], Any], dtype: np.dtype[Any]) -> Any:
        packed, blocks = _pack(function), range(len(self._blocks))
        return self._assemble([self._task(_map, b, packed, dtype) for b in blocks], dtype)

    def _task(self, action: Callable[..., Any], b: int, *args: Any) -> Any:
        """`action(points, *args)`, to be run on the worker that has block b."""
        return dask.delayed(_run)(action, self._blocks[b], self.name, int(self._starts[b]), *args)

    def _code_blocks(self, codes: Codes | None) -> list[Any]:
        if codes is None:
            codes = da.full(self.n, UNLABELLED, chunks=(self._sizes,), dtype=np.int32)
        # Optimising would drop the futures that keep persisted blocks alive.
        return list(codes.to_delayed(optimize_graph=False))

    def _assemble(self, blocks: Sequence[Any], dtype: np.dtype[Any]) -> Any:
        name = f"fastrecover-{dask.base.tokenize([block.key for block in blocks])}"
        layer = {(name, b): block.key for b, block in enumerate(blocks)}
        graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, layer, blocks)
        return da.Array(graph, name, (self._sizes,), dtype)

    def _gather(self, rows: Ints, fetch: Callable[[int, Ints], Any], out: Any) -> Any:
        wanted = rows_by_chunk(rows, self._starts)
        parts = dask.compute(*(fetch(b, rows[at] - self._starts[b]) for b, at in wanted.items()))
        for at, part in zip(wanted.values(), parts, strict=True):
            out[at] = part
        return out


def _pack(function: Any) -> Any:
    """As bytes, Dask neither searches a function for collections nor sees later changes to it."""
    return dask.delayed(cloudpickle.dumps(function, protocol=4))


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


# Dask gives each task a core, and may run it twice: so one thread each, and no input is changed.


def _run(action: Callable[..., Any], block: Any, name: str, start: int, *args: Any) -> Any:
    with parallel.limit(1):
        return action(ArrayPoints(block, name, start), *args)


def _put(codes: Ints, rows: Ints, values: Ints) -> Ints:
    codes = np.array(codes)
    codes[rows] = values
    return codes


def _scan(points: Points, visit: bytes, codes: Ints) -> Any:
    return points.scan(_unpack(visit), np.array(codes))


def _map(points: Points, function: bytes, dtype: np.dtype[Any]) -> Any:
    return points.map(_unpack(function), dtype)
