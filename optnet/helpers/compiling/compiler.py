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
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Kernel(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with compiling():
            return super().compile_extra(function)


class _Kernel(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        """The wrapper runs once for each call, and is often longer than the kernel."""
        for function in module.functions:
            if function.name.startswith(_WRAPPER):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


def register_helper(function: Callable[..., Any]) -> None:
    """Let compiled code call `function`."""
    compiled: dict[tuple[Any, ...], Any] = {}
    parameters = inspect.signature(function)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            given = parameters.bind(*args, **keywords).arguments
            kinds = tuple(
                types.unliteral(given[name]) if name in given else types.Omitted(one.default)
                for name, one in parameters.parameters.items()
            )
            if kinds not in compiled:
                compiled[kinds] = _compile_helper(function, kinds)
            return compiled[kinds].signature.replace(pysig=parameters)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        helper = compiled[signature.args]
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, arguments)


def _compile_helper(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.nrt, flags.forceinline, flags.error_model = False, True, "numpy"
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Helper(target.codegen(), function.__qualname__)
    return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)


class _Helper(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
