"""Numba's compiler, without the work that gains a kernel no speed.

Numba would optimise each helper and make machine code of it, and do so again within every caller up
to the kernel, though only the kernel's copy ever runs. Here a helper goes only as far as LLVM IR.
"""

import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from optnet.helpers.compiling.progress import compiling

_WRAPPER = "_ZN7cpython"  # how the name of the function that unpacks Python's arguments starts


class KernelCompiler(compiler.Compiler):
    """Numba's compiler for kernels. It reports its progress, and does not optimise the wrapper that
    Python calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Kernel(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with compiling():
            return super().compile_extra(function)


class _Kernel(JITCodeLibrary):
    """The machine code of one kernel, in which the wrapper that unpacks Python's arguments is not
    optimised."""

    def add_ir_module(self, module: Any) -> None:
        """Add LLVM code, with its wrapper for Python marked as not to be optimised. The wrapper
        runs once for each call, and is often longer than the kernel."""
        for function in module.functions:
            if function.name.startswith(_WRAPPER):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


def register_helper(function: Callable[..., Any]) -> None:
    """Let compiled code call `function`, which is compiled once for each set of argument types, and
    inlined."""
    compiled: dict[tuple[Any, ...], Any] = {}
    parameters = inspect.signature(function)

    class Typing(AbstractTemplate):
        """Tells Numba the helper's signature for the argument types of a call."""

        key = function

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            """Compile the helper for these argument types, unless that has been done, and return
            its signature."""
            given = parameters.bind(*args, **keywords).arguments
            argument_types = tuple(
                types.unliteral(given[name]) if name in given else types.Omitted(one.default)
                for name, one in parameters.parameters.items()
            )
            if argument_types not in compiled:
                compiled[argument_types] = _compile_helper(function, argument_types)
            return compiled[argument_types].signature.replace(pysig=parameters)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit a call of the compiled helper, and link its code into the caller."""
        helper = compiled[signature.args]
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, arguments)


def _compile_helper(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Compile a helper to LLVM IR for these argument types, without reference counting or
    wrappers."""
    flags = compiler.Flags()
    flags.nrt = False
    flags.forceinline = True
    flags.error_model = "numpy"
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Helper(target.codegen(), function.__qualname__)
    return compiler.compile_extra(
        typing, target, function, argument_types, None, flags, {}, library
    )


class _Helper(JITCodeLibrary):
    """The LLVM IR of one helper. It is neither optimised nor turned into machine code until it is
    inside a kernel."""

    def _optimize_final_module(self) -> None:
        """Skip the optimising, which is done in the kernel that inlines this helper."""
        pass

    def _finalize_final_module(self) -> None:
        """Mark the library as finished, without making machine code."""
        self._finalized = True
