"""Arrays that compiled code can trust: checked once, and read-only from then on.

Compiled code checks no index, and what is worked out from an array is cached.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from optnet.helpers.errors import InputError

Value = TypeVar("Value")
Shape = tuple[int | None, ...]  # None stands for any length


def read_only(value: Value) -> Value:
    """Return a read-only version of an array, or of a named tuple's arrays. Other values are
    returned as they are.

    The data is copied into a `bytes` object unless it lies in one, so that no flag can unlock it.
    """
    found: Any = value
    if isinstance(found, np.ndarray):
        owner = found
        while isinstance(owner, np.ndarray):
            owner = owner.base  # type: ignore[assignment]
        if found.flags.writeable or not found.flags.c_contiguous or not isinstance(owner, bytes):
            found = np.frombuffer(found.tobytes(), found.dtype).reshape(found.shape)
    elif hasattr(found, "_make"):
        found = found._make(map(read_only, found))
    return found


class Immutable:
    """A base for frozen dataclasses whose arrays stay read-only, also in copies and in workers."""

    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: read_only(value) for name, value in state.items()})


def numbers(values: ArrayLike, name: str, shape: Shape) -> NDArray[Any]:
    """Return `values` as an array, after checking that it has that shape and only finite numbers.
    Messages call it `name`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length. Make them equal.") from None
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        wanted = str(shape).replace("None", "any")
        raise InputError(f"{name} has the shape {array.shape}. Give {wanted}.")
    if array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise InputError(f"{name} must hold finite numbers only. Remove the rest.")
    return array


def whole_numbers(
    values: ArrayLike, name: str, shape: Shape, dtype: DTypeLike, most: int, least: int = 0
) -> NDArray[Any]:
    """Return `values` as a read-only array in `dtype`, after checking its shape and that it holds
    only whole numbers from `least` to `most`. No value is rounded or wrapped to fit."""
    array = numbers(values, name, shape)
    fractional = array.dtype.kind == "f" and (array % 1).any()
    if fractional or (array.size and not least <= array.min().item() <= array.max().item() <= most):
        exact = array.astype(float)
        place = np.argwhere((exact < least) | (exact > most) | (exact % 1 != 0))[0].tolist()
        raise InputError(
            f"{name}{place} is {array[tuple(place)]}. Give whole numbers from {least} to {most}."
        )
    return read_only(array.astype(dtype, copy=False))


def whole_number(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    """Return a number of any Python or NumPy type as an int, after checking that it is whole and
    within the limits."""
    is_numpy_scalar = isinstance(value, np.ndarray | np.generic) and not value.ndim
    number = value.item() if is_numpy_scalar else value
    is_whole = isinstance(number, int) or (isinstance(number, float) and number.is_integer())
    if not is_whole or number < least or (most is not None and number > most):
        limits = f"of {least} or more" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} is {value!r}. Give a whole number {limits}.")
    return int(number)


def occurrence(values: NDArray[Any]) -> NDArray[Any]:
    """Return, for each entry, how many equal entries come before it."""
    order = np.argsort(values, kind="stable")
    earlier = np.empty(len(values), np.int64)
    earlier[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return earlier
