"""Hand a named tuple to compiled helpers by its address.

Numba spells out every field of every array at each call, which for a large state takes much of the
time of compiling. Once the helpers are inlined, the machine code is the same either way.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The Numba type of a pointer to a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"reference({target})")

    def member(self, name: str) -> Any:
        """Return the Numba type of one field. A nested named tuple is a reference too, so that it
        is not copied."""
        kind = self.target[self.target.fields.index(name)]
        return Reference(kind) if isinstance(kind, types.NamedTuple) else kind


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    """Tells Numba that a Reference is stored as a plain pointer."""

    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _Members(AttributeTemplate):
    """Tells Numba the types of a Reference's fields."""

    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        """Return the type of the field `name`, or None if the tuple has no such field."""
        return kind.member(name) if name in kind.target.fields else None


@lower_getattr_generic(Reference)
def _read_member(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    """Emit the code that reads a field through a Reference. For a nested tuple it gives the
    address."""
    address = cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name))
    if isinstance(member := kind.member(name), Reference):
        return address
    return impl_ret_borrowed(context, builder, member, builder.load(address))


@intrinsic
def by_reference(_typing: Any, kind: Any) -> Any:
    """Turn a named tuple into a pointer to it, in compiled code. Its fields read as the tuple's do.

    The pointer keeps no array alive, so use it on a function's arguments only.
    """
    is_reference = isinstance(kind, Reference)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit the code that puts the tuple on the stack and gives its address. A reference is
        passed on as it is."""
        return arguments[0] if is_reference else cgutils.alloca_once_value(builder, arguments[0])

    return (kind if is_reference else Reference(kind))(kind), emit
