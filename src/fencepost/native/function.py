"""Functions that run as machine code.

`@native` compiles a function with Numba, on first use, into its own cached object file, so a warm
start neither imports Numba nor compiles anything. Parameters and results are `int`, `bool`,
`float`, structs and arrays. Natives call each other by name and do not recurse. `@inline` marks a
helper that is compiled into each caller. Both may use module-level integers, tuples of integers
and whatever `native.primitives` offers, imported by name.
"""

import ctypes
import dis
import functools
import re
import typing
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

import llvmlite.binding as llvm

from fencepost.native import objects
from fencepost.native.memory import Pointer, view

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_LOAD_GLOBAL = re.compile(re.escape(bytes([dis.opmap["LOAD_GLOBAL"]])))


class Compiled(Generic[Parameters, Result]):
    """Machine code with the C calling convention, callable from Python and from natives."""

    def __init__(self, symbol: str, module: str, parameters: list[Any], result: Any) -> None:
        self.symbol, self.module = symbol, module
        self.parameters, self.result = parameters, result
        self._address = 0

    def build(self) -> llvm.ModuleRef:
        raise NotImplementedError

    def callees(self) -> Iterator["Compiled[..., Any]"]:
        return iter(())

    @property
    def address(self) -> int:
        if not self._address:
            with objects.lock:
                for callee in self.callees():
                    callee.address  # noqa: B018
                version = objects.fingerprint(self.module)
                self._address = self._address or objects.load(self.symbol, version, self.build)
        return self._address

    @functools.cached_property
    def _foreign(self) -> Any:
        kinds = [self.result, *self.parameters]
        scalars: list[Any] = [ctypes.c_double if k is float else ctypes.c_int64 for k in kinds]
        return ctypes.CFUNCTYPE(*scalars)(self.address)

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        value = self._foreign(*(a.address if isinstance(a, Pointer) else a for a in args))
        if issubclass(self.result, Pointer):
            return view(self.result, value)  # type: ignore[no-any-return]
        return None if self.result is type(None) else self.result(value)  # type: ignore[return-value]


class Native(Compiled[Parameters, Result]):
    def __init__(self, function: Callable[Parameters, Result]) -> None:
        assert isinstance(function, FunctionType)
        super().__init__(symbol_of(function), function.__module__, *annotations_of(function))
        self.function = function

    def callees(self) -> Iterator[Compiled[..., Any]]:
        for function in (self.function, *helpers_of(self.function)):
            for value in globals_used(function).values():
                if isinstance(value, Compiled) and value is not self:
                    yield value

    def build(self) -> llvm.ModuleRef:
        objects.log.info("compiling %s", self.symbol)
        from fencepost.native.numba_bridge import compile_native

        return compile_native(self.function)


class Hosted(Compiled[[], None]):
    """A Python function that natives call. It must not raise."""

    def __init__(self, function: Callable[[], None]) -> None:
        assert isinstance(function, FunctionType)
        super().__init__(symbol_of(function), function.__module__, [], type(None))
        self._callback = ctypes.CFUNCTYPE(None)(function)
        self._address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        llvm.add_symbol(self.symbol, self._address)


def native(function: Callable[Parameters, Result]) -> Native[Parameters, Result]:
    return Native(function)


def inline(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """From Python it stays an ordinary function."""
    typing.cast(Any, function).is_inline = True
    return function


def is_inline(value: Any) -> bool:
    return isinstance(value, FunctionType) and hasattr(value, "is_inline")


def symbol_of(function: FunctionType) -> str:
    return f"{function.__module__}.{function.__name__}"


def annotations_of(function: FunctionType) -> tuple[list[Any], Any]:
    *parameters, result = function.__annotations__.values()
    return parameters, type(None) if result is None else result


def globals_used(function: FunctionType) -> dict[str, Any]:
    known = function.__globals__
    return {name: known[name] for name in _global_names(function) if name in known}


@functools.cache
def _global_names(function: FunctionType) -> list[str]:
    # `co_names` also lists attributes, which would pass for calls to functions of the same name.
    code = function.__code__
    opcodes, arguments, names = code.co_code[::2], code.co_code[1::2], []
    for at in (found.start() for found in _LOAD_GLOBAL.finditer(opcodes)):
        high = arguments[at - 1] << 8 if opcodes[at - 1] == dis.EXTENDED_ARG else 0
        names.append(code.co_names[(high | arguments[at]) >> 1])
    return names


@functools.cache
def helpers_of(function: FunctionType) -> list[FunctionType]:
    """The `@inline` functions that it reaches."""
    direct = [value for value in globals_used(function).values() if is_inline(value)]
    return list(dict.fromkeys(direct + [h for helper in direct for h in helpers_of(helper)]))
