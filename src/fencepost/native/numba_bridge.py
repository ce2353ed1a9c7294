"""Teaches Numba our structs, arrays and primitives. Imported only when the cache misses."""

import ctypes
import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, compiler_lock, registry, types
from numba.core.imputils import (
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
)
from numba.core.typing import templates
from numba.extending import models, register_model

from fencepost.native import memory, primitives
from fencepost.native.function import (
    Compiled,
    annotations_of,
    globals_used,
    helpers_of,
    is_inline,
    symbol_of,
)
from fencepost.native.memory import Array, Pointer, Struct

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
BYTES = I8.as_pointer()
_SCALARS = {
    ctypes.c_uint8: types.uint8,
    ctypes.c_uint16: types.uint16,
    ctypes.c_int32: types.int32,
    ctypes.c_uint32: types.uint32,
    ctypes.c_int64: types.int64,
    ctypes.c_float: types.float32,
    ctypes.c_double: types.float64,
}


class PointerType(types.Type):
    def __init__(self, kind: type[Pointer]) -> None:
        self.kind = kind
        super().__init__(f"{kind.__module__}.{kind.__name__}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, PointerType) and issubclass(self.kind, other.kind):
            return types.Conversion.safe
        return None


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        super().__init__(manager, kind, BYTES)


@lower_cast(PointerType, PointerType)
def _to_base(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


def _stored_type(kind: Any) -> Any:
    return _SCALARS.get(kind) or PointerType(kind)


def _value_type(kind: Any) -> Any:
    stored = _stored_type(kind)
    return types.int64 if isinstance(stored, types.Integer) else stored


def _annotated_type(annotation: Any) -> Any:
    return types.none if annotation is type(None) else _value_type(memory.storage(annotation))


def _place(context: Any, builder: Any, base: Any, offset: Any, kind: Any) -> Any:
    byte = builder.gep(base, [offset], inbounds=True, source_etype=I8)
    return builder.bitcast(byte, context.get_value_type(_stored_type(kind)).as_pointer())


def _load(context: Any, builder: Any, base: Any, offset: Any, kind: Any) -> Any:
    value = builder.load(_place(context, builder, base, offset, kind), align=1)
    return context.cast(builder, value, _stored_type(kind), _value_type(kind))


def _store(context: Any, builder: Any, place: Any, kind: Any, value: Any, given: Any) -> None:
    builder.store(context.cast(builder, value, given, _stored_type(kind)), place, align=1)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = PointerType

    def generic_resolve(self, pointer: Any, name: str) -> Any:
        if name == "address":
            return types.int64
        fields = memory.layout(pointer.kind).fields if issubclass(pointer.kind, Struct) else {}
        return _value_type(fields[name].kind) if name in fields else None


@lower_getattr_generic(PointerType)
def _get_field(context: Any, builder: Any, pointer: Any, value: Any, name: str) -> Any:
    if name == "address":
        return builder.ptrtoint(value, I64)
    offset, kind = memory.layout(pointer.kind).fields[name]
    return _load(context, builder, value, I64(offset), kind)


@lower_setattr_generic(PointerType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    offset, kind = memory.layout(signature.args[0].kind).fields[name]
    place = _place(context, builder, values[0], I64(offset), kind)
    _store(context, builder, place, kind, values[1], signature.args[1])


def _element(array: Any) -> Any:
    is_array = isinstance(array, PointerType) and issubclass(array.kind, Array)
    return array.kind.element if is_array else None


def _element_offset(builder: Any, array: Any, index: Any) -> Any:
    kind = _element(array)
    size = memory.sizeof(kind) if issubclass(kind, Struct) else ctypes.sizeof(kind)
    return builder.mul(index, I64(size), flags=["nsw"])


def _array_operator(operation: Any, signature: Callable[..., Any]) -> None:
    class Template(templates.AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            applies = _element(operands[0]) and isinstance(operands[1], types.Integer)
            return signature(operands[0]) if applies else None

    templates.infer_global(operation)(Template)


_array_operator(operator.add, lambda array: array(array, types.int64))
_array_operator(operator.getitem, lambda array: _value_type(_element(array))(array, types.int64))
_array_operator(
    operator.setitem, lambda array: types.none(array, types.int64, _value_type(_element(array)))
)


@lower_builtin(operator.add, PointerType, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    offset = _element_offset(builder, signature.args[0], values[1])
    return builder.gep(values[0], [offset], source_etype=I8)


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _get_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = _element(signature.args[0])
    if issubclass(kind, Struct):
        return _advance(context, builder, signature, values)
    offset = _element_offset(builder, signature.args[0], values[1])
    return _load(context, builder, values[0], offset, kind)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _set_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = _element(signature.args[0])
    offset = _element_offset(builder, signature.args[0], values[1])
    place = _place(context, builder, values[0], offset, kind)
    _store(context, builder, place, kind, values[2], signature.args[2])
    return context.get_dummy_value()


def _null_test(operation: Any, test: Callable[..., Any]) -> None:
    class Template(templates.AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            return types.boolean(*operands) if isinstance(operands[0], PointerType) else None

    templates.infer_global(operation)(Template)
    lower_builtin(operation, PointerType)(lambda _, builder, __, values: test(builder, *values))


_null_test(bool, cgutils.is_not_null)
_null_test(operator.not_, cgutils.is_null)


def _builtin(name: str, signature: Callable[..., Any], emit: Callable[..., Any]) -> Any:
    """A function for compiled code: `signature(*types)` types it, `emit` builds its IR."""

    def stand_in() -> None: ...

    class Template(templates.AbstractTemplate):
        key = staticmethod(stand_in)

        def generic(self, operands: Any, keywords: Any) -> Any:
            return signature(*operands)

    def lower(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        result = emit(builder, typed, *values)
        return context.get_dummy_value() if typed.return_type == types.none else result

    stand_in.__name__ = name
    templates.infer_global(stand_in, types.Function(Template))
    lower_builtin(stand_in, types.VarArg(types.Any))(lower)
    return stand_in


def _call_symbol(builder: Any, symbol: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), values)


def _call_address(builder: Any, signature: Any, address: Any, *values: Any) -> Any:
    function = ir.FunctionType(I64, [value.type for value in values])
    return builder.call(builder.inttoptr(address, function.as_pointer()), values)


def _integers(result: Any) -> Callable[..., Any]:
    return lambda *operands: result(*[types.int64] * len(operands))


def _integers_or_pointers(*operands: Any) -> Any:
    return types.int64(*[o if isinstance(o, PointerType) else types.int64 for o in operands])


_PRIMITIVES: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {
    memory.view: (
        lambda kind, address: kind.instance_type(kind, types.int64),
        lambda b, _, kind, address: b.inttoptr(address, BYTES),
    ),
    memory.sizeof: (
        types.int64,
        lambda b, typed, kind: I64(memory.sizeof(typed.args[0].instance_type.kind)),
    ),
    primitives.copy_bytes: (
        _integers(types.none),
        lambda b, _, target, source, size: cgutils.raw_memcpy(
            b, b.inttoptr(target, BYTES), b.inttoptr(source, BYTES), size, 1
        ),
    ),
    primitives.fill_bytes: (
        _integers(types.none),
        lambda b, _, target, value, size: cgutils.memset(
            b, b.inttoptr(target, BYTES), size, b.trunc(value, I8)
        ),
    ),
    primitives.lowest_bit: (_integers(types.int64), lambda b, _, bits: b.cttz(bits, I1(0))),
    primitives.count_bits: (_integers(types.int64), lambda b, _, bits: b.ctpop(bits)),
    primitives.call: (_integers_or_pointers, _call_address),
    primitives.c_allocate: (
        _integers(types.int64),
        lambda b, _, size: b.ptrtoint(_call_symbol(b, "calloc", BYTES, size, I64(1)), I64),
    ),
    primitives.c_free: (
        _integers(types.none),
        lambda b, _, address: _call_symbol(b, "free", ir.VoidType(), b.inttoptr(address, BYTES)),
    ),
}


def _c_type(kind: Any) -> Any:
    if isinstance(kind, PointerType):
        return BYTES
    return ir.DoubleType() if kind == types.float64 else I64


def _signature(parameters: list[Any], result: Any) -> Any:
    return _annotated_type(result)(*map(_annotated_type, parameters))


def _caller_of(symbol: str, signature: Any) -> Any:
    result = _c_type(signature.return_type)
    return _builtin(
        symbol,
        lambda *operands: signature if len(operands) == len(signature.args) else None,
        lambda builder, _, *values: _call_symbol(builder, symbol, result, *values),
    )


@functools.cache
def _for_numba(value: Any) -> Any:
    if isinstance(value, Compiled):
        return _caller_of(value.symbol, _signature(value.parameters, value.result))
    if is_inline(value):
        return _caller_of(symbol_of(value), _signature(*annotations_of(value)))
    if isinstance(value, type) and issubclass(value, Pointer):
        return PointerType(value)
    return _builtin(value.__name__, *_PRIMITIVES[value]) if value in _PRIMITIVES else value


class _Unoptimized(codegen.JITCodeLibrary):
    """Only collects IR: `objects` optimizes it once, after helpers are linked in."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def module(self) -> llvm.ModuleRef:
        for library in set(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        return self._final_module


def _c_entry(context: Any, compiled: Any, symbol: str) -> ir.Module:
    module, signature = context.create_module(symbol), compiled.signature
    result = _c_type(signature.return_type)
    entry = ir.Function(module, ir.FunctionType(result, map(_c_type, signature.args)), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    _, value = context.call_internal_no_propagate(builder, compiled.fndesc, signature, entry.args)
    builder.ret(I64(0) if signature.return_type == types.none else value)
    return module


@functools.cache
def _lowered(function: FunctionType) -> llvm.ModuleRef:
    """One function's IR, under its own name and with the C calling convention."""
    scope = {
        name: _for_numba(value) if callable(value) else value
        for name, value in globals_used(function).items()
    }
    translated = FunctionType(function.__code__, scope | {"__name__": function.__module__})
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = flags.forceinline = True
    flags.error_model = "numpy"
    signature, symbol = _signature(*annotations_of(function)), symbol_of(function)
    typing, context = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Unoptimized(context.codegen(), symbol)
    with compiler_lock.global_compiler_lock:
        compiled = compiler.compile_extra(
            typing, context, translated, signature.args, signature.return_type, flags, {}, library
        )
        library.add_ir_module(_c_entry(context, compiled, symbol))
    return library.module()


def compile_native(function: FunctionType) -> llvm.ModuleRef:
    module = _lowered(function).clone()
    for helper in helpers_of(function):
        module.link_in(_lowered(helper), preserve=True)
    for definition in [*module.functions, *module.global_variables]:
        if not definition.is_declaration and definition.name != symbol_of(function):
            definition.linkage = "internal"
            if definition.is_function:
                definition.add_function_attribute("alwaysinline")
    return module
