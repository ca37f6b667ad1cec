"""Numba decorators, and the random numbers that compiled code draws."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray
from platformdirs import user_cache_path

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

# In compiled code `int` keeps a narrow type, and unsigned with signed can give a float.
wide: Callable[[Any], int] = cast(Any, np.int64)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # Numba only watches the kernel's own file, so a changed helper would leave stale code.
    # A folder named after all the sources involved cannot go stale.
    chosen = numba.config.CACHE_DIR
    root = Path(chosen) if chosen else user_cache_path("optnet")
    numba.config.CACHE_DIR = str(root / _source_digest(function.__module__))
    with suppress(RuntimeError):  # no writable folder: compile at every start
        compiled.enable_caching()
    numba.config.CACHE_DIR = chosen
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper into its callers. It cannot allocate arrays.

    Without reference counting, passing a tuple of many arrays costs nothing.
    """
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)


@cache
def _source_digest(module_name: str) -> str:
    """A hash of a module and of every optnet module that it draws on."""
    names = [module_name]
    for name in names:
        names += sorted(_imports_of(name).difference(names))
    return hashlib.sha256("".join(map(_source_of, sorted(names))).encode()).hexdigest()[:16]


@cache
def _imports_of(module_name: str) -> set[str]:
    """Read from the source, since an imported constant does not know where it came from."""
    names = set()
    for origin, members in re.findall(
        r"^from (optnet\S*) import (.*)", _source_of(module_name), re.M
    ):
        is_package = hasattr(sys.modules.get(origin), "__path__")
        names |= {f"{origin}.{one}" for one in members.split(", ")} if is_package else {origin}
    return names & sys.modules.keys()


@cache
def _source_of(module_name: str) -> str:
    return Path(inspect.getfile(sys.modules[module_name])).read_text(encoding="utf-8")


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.int64)
        byte_pointer = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        hint_type = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=hint_type)
        address = builder.bitcast(builder.gep(data, [offset]), byte_pointer)
        builder.call(hint, [address, word(0), word(3), word(1)])  # a read, kept close, of data

    return numba.void(array, index), emit


def record(**fields: str) -> np.dtype:
    """A record type whose fields compiled code reads by name."""
    return np.dtype(list(fields.items()), align=True)


def random_streams(rng: np.random.Generator, count: int = 1) -> Array:
    """The states of `count` independent streams for `random_unit` and `random_below`."""
    return rng.integers(2**64, size=count, dtype=np.uint64)


@inlined
def random_unit(streams: Array, index: int) -> float:
    """The next number in [0, 1) of one stream (SplitMix64; Steele, Lea and Flood, 2014)."""
    streams[index] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[index]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inlined
def random_below(streams: Array, index: int, limit: int) -> int:
    return int(random_unit(streams, index) * limit)
