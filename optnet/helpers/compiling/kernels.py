"""Numba decorators, and the random numbers that compiled code draws."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic
from numpy.typing import NDArray

from optnet.helpers.compiling.cache import keep_on_disk
from optnet.helpers.compiling.compiler import KernelCompiler, register_helper

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# `wide` converts to a signed 64-bit integer. In compiled code `int` keeps a narrow type, and
# arithmetic on an unsigned and a signed number can give a float.
wide: Callable[[Any], int] = cast(Any, np.int64)
leading_zeros, trailing_zeros = numbers.leading_zeros, numbers.trailing_zeros


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        pipeline_class=KernelCompiler,
    )
    keep_on_disk(compiled)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper into its callers. It cannot allocate arrays.

    Without reference counting, passing a tuple of many arrays costs nothing.
    """
    register_helper(function)
    return function


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the processor's cache. An index out of range does no
    harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """Emit LLVM's prefetch instruction for the element's address."""
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.int64)
        byte_pointer = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        hint_type = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=hint_type)
        address = builder.bitcast(builder.gep(data, [offset]), byte_pointer)
        builder.call(hint, [address, word(0), word(3), word(1)])  # a read, kept close, of data

    return numba.void(array, index), emit


@intrinsic
def bit_count(_typing: Any, word: Any) -> Any:
    """Count the bits that are set in an unsigned 64-bit word, in compiled code."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit LLVM's instruction that counts set bits."""
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit


def record(**fields: str) -> np.dtype:
    """Return a NumPy record type with these fields, which compiled code reads by name."""
    return np.dtype(list(fields.items()), align=True)


def random_streams(rng: np.random.Generator, count: int = 1) -> Array:
    """Return the states of `count` independent random streams, for `random_unit` and
    `random_below`."""
    return rng.integers(2**64, size=count, dtype=np.uint64)


@inlined
def random_unit(streams: Array, index: int) -> float:
    """Draw the next number in [0, 1) from stream `index` (SplitMix64; Steele, Lea and Flood,
    2014)."""
    streams[index] += np.uint64(0x9E3779B97F4A7C15)
    return hash_to_unit(streams[index])


@inlined
def hash_to_unit(key: int) -> float:
    """Hash a whole number to a number in [0, 1) that looks random."""
    bits = np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inlined
def random_below(streams: Array, index: int, limit: int) -> int:
    """Draw a whole number from 0 to `limit` - 1 from stream `index`."""
    return int(random_unit(streams, index) * limit)
