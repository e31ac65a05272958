"""A 64-byte vector of floats as a numba value.

LLVM will not keep the running sums of short loops in registers, nor vectorise an argmax, so the
inner loops say what they want. It splits these vectors on processors with narrower registers.
Vectors support `+`, `-`, `*`, `/` and `abs`. Offsets count elements of a C-contiguous array of any
shape, and are not checked: pad rows to `padded(n)`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import DTypeLike

from fastrecover_kernels.jit import Floats, inline_kernel
from fastrecover_kernels.numba_internals import array_data, hints

BYTES = 64  # A cache line, and the widest register of any processor.
WIDTH, LANES = 8, 16  # The lanes of a float64 vector, and of a float32 one.
_I32 = ir.IntType(32)
_INLINE = hints(callable_from_python=False)


@register_jitable
def padded(count: int, width: int = WIDTH) -> int:
    """The elements in the fewest whole vectors that hold `count`. There is at least one vector."""
    return max(1, (count + width - 1) // width) * width


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Zeros that start on a cache line, where a vector loads in one access instead of two."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    raw = np.zeros(size + BYTES, np.uint8)
    skip = -raw.__array_interface__["data"][0] % BYTES
    return raw[skip : skip + size].view(dtype).reshape(shape)


def _scalar_type(dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.IntType(dtype.bitwidth)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.width = BYTES * 8 // dtype.bitwidth
        self.ir = ir.VectorType(_scalar_type(dtype), self.width)
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.ir)


def _address(context: Any, builder: Any, array: Any, args: Any, vector: Any) -> Any:
    data = array_data(context, builder, array, args[0])
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _call(builder: Any, name: str, vector: Vector, args: Any) -> Any:
    kind = ir.FunctionType(vector.ir, [vector.ir] * len(args))
    name = f"llvm.{name}.v{vector.width}f{vector.dtype.bitwidth}"
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), args)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _sum(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """How many elements of the array `like` fill a vector, as a compile-time constant."""
    width = Vector(like.dtype).width
    return types.intp(like), lambda *_: _scalar_type(types.intp)(width)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at `offset`."""
    vector = Vector(array.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, vector.ir), align=4)

    return vector(array, types.intp), build


@intrinsic
def load_doubles(_: Any, array: Any, offset: Any) -> Any:
    """Eight elements from `offset` of a float32 or float64 array, as a float64 vector."""
    vector = Vector(types.float64)
    stored = ir.VectorType(_scalar_type(array.dtype), vector.width)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, args, stored), align=4)
        return value if stored == vector.ir else builder.fpext(value, vector.ir)

    return vector(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector at `offset`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        # Unfenced, a choice between old and new values becomes a masked store, which is very slow
        # on AMD's AVX2.
        fenced = _call(builder, "arithmetic.fence", value, args[2:])
        builder.store(fenced, _address(context, builder, array, args, value.ir), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), build


@intrinsic
def load_scalar(_: Any, array: Any, offset: Any) -> Any:
    """The one element at `offset`. See `store_scalar`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args, _scalar_type(array.dtype))
        return builder.load_atomic(address, "unordered", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), build


@intrinsic
def store_scalar(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one element. It is an unordered atomic, which is a plain move that LLVM leaves alone:
    a short strided loop is several times slower once turned into gathers and scatters."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args, args[2].type)
        builder.store_atomic(args[2], address, "unordered", array.dtype.bitwidth // 8)

    return types.void(array, types.intp, array.dtype), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start reading the cache line at `offset`, which is wanted soon."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        call = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(call, [address, _I32(0), _I32(3), _I32(1)])  # Read, keep close, data.

    return types.void(array, types.intp), build


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """A number in every lane, in the precision of the array or vector `like`."""
    vector = Vector(like.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(vector.ir(ir.Undefined), args[1], _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.width)(None))

    return vector(like, like.dtype), build


@intrinsic
def iota(_: Any, like: Any) -> Any:
    """0, 1, 2, ... across the lanes, in the precision of `like`."""
    vector = Vector(like.dtype)
    return vector(like), lambda *_: vector.ir([float(i) for i in range(vector.width)])


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, `otherwise` in the rest (NaN included)."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return a(a, a, a, a), build


@intrinsic
def bits_greater(_: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane where a > b."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(a.width))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), build


@intrinsic
def _absolute(_: Any, a: Any) -> Any:
    return a(a), lambda context, builder, _, args: _call(builder, "fabs", a, args)


def _lanewise(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def lanewise(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, _, args: combine(builder, *args)

    return lanewise


def _across(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def across(_: Any, a: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value, width = args[0], a.width
            while width > 1:
                width //= 2
                masks = [
                    ir.VectorType(_I32, width)(list(range(low, low + width))) for low in (0, width)
                ]
                value = combine(builder, *[builder.shuffle_vector(value, value, k) for k in masks])
            return builder.extract_element(value, _I32(0))

        return a.dtype(a), build

    return across


larger, smaller = _lanewise(_larger), _lanewise(_smaller)
total, largest, smallest = _across(_sum), _across(_larger), _across(_smaller)


def _define(symbol: Callable[..., Any], combine: Callable[..., Any]) -> None:
    lanewise = _lanewise(combine)

    @overload(symbol, jit_options=_INLINE)
    def _(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return lanewise(a, b)

        return apply if isinstance(a, Vector) and a == b else None


_define(operator.add, _sum)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@overload(abs, jit_options=_INLINE)
def _abs(a: Any) -> Any:
    def apply(a: Any) -> Any:
        return _absolute(a)

    return apply if isinstance(a, Vector) else None


@inline_kernel
def dot(a: Floats, i: int, b: Floats, j: int, size: int) -> float:
    """Of `size` float64 elements, a whole number of vectors, from offsets i and j."""
    acc = splat(a, 0)
    for at in range(0, size, WIDTH):
        acc = acc + load(a, i + at) * load(b, j + at)
    return total(acc)
