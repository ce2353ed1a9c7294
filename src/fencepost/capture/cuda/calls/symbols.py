"""What nvcc's start-up code registers, and the variables among it."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from fencepost.capture.cuda.errors import Status, require
from fencepost.capture.cuda.memory import Block, Kind
from fencepost.capture.cuda.modules import Module
from fencepost.capture.cuda.runtime import Runtime, Symbol, implements
from fencepost.launch.errors import InputError


@implements("__cudaRegisterFatBinary")
def _register_module(runtime: Runtime, wrapper: int) -> int:
    process = runtime.process
    _magic, _version, start = process.get(wrapper, "iiP")

    def read_fatbin() -> bytes:
        _magic, _version, header_bytes, body_bytes = process.get(start, "IHHQ")
        return process.read(start, header_bytes + body_bytes).tobytes()

    runtime.modules[wrapper] = Module(f"{runtime.program}.ptx", runtime.gpu, read_fatbin)
    return wrapper


@implements("__cudaRegisterFatBinaryEnd", "__cudaUnregisterFatBinary", "__cudaInitModule")
def _acknowledge(_: Runtime) -> int:
    return True


def _symbol(runtime: Runtime, module: int, name: int) -> Symbol:
    return Symbol(runtime.modules[module], runtime.process.string(name))


@implements("__cudaRegisterFunction")
def _register_kernel(runtime: Runtime, module: int, stub: int, _: int, name: int) -> None:
    runtime.kernels[stub] = _symbol(runtime, module, name)


@implements("__cudaRegisterVar")
def _register_variable(runtime: Runtime, module: int, shadow: int, _: int, name: int) -> None:
    runtime.variables[shadow] = _symbol(runtime, module, name)


@implements("__cudaRegisterManagedVar")
def _register_managed(runtime: Runtime, module: int, pointer: int, _: int, name: int) -> None:
    """Moves the variable to memory that the program maps, and points the host's side at it."""
    symbol = _symbol(runtime, module, name)
    variable = _block(symbol)
    block = runtime.memory.allocate(variable.data.size, Kind.MANAGED, symbol.name)
    block.data[:] = variable.data
    symbol.module.variables[symbol.name] = dataclasses.replace(variable.buffer, data=block.data)
    runtime.variables[block.address] = symbol
    runtime.process.put(pointer, "P", block.address)


def _block(symbol: Symbol) -> Block:
    require(symbol.name in symbol.module.variables, Status.InvalidSymbol)
    buffer = symbol.module.variables[symbol.name]
    assert buffer.data is not None
    return Block(buffer.name, buffer.address, buffer.data, Kind.DEVICE)


def _variable(runtime: Runtime, shadow: int) -> Block:
    require(shadow in runtime.variables, Status.InvalidSymbol)
    return _block(runtime.variables[shadow])


def _copied_part(runtime: Runtime, shadow: int, size: int, offset: int) -> NDArray[np.uint8]:
    runtime.busy_stream = None
    data = _variable(runtime, shadow).data
    require(offset + size <= data.size)
    return data[offset : offset + size]


@implements("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync")
def _copy_to(runtime: Runtime, shadow: int, source: int, size: int, offset: int) -> None:
    part = _copied_part(runtime, shadow, size, offset)
    part[:] = runtime.memory.read(source, size)


@implements("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync")
def _copy_from(runtime: Runtime, target: int, shadow: int, size: int, offset: int) -> None:
    runtime.memory.write(target, _copied_part(runtime, shadow, size, offset))


@implements("cudaGetSymbolSize")
def _size(runtime: Runtime, out: int, shadow: int) -> None:
    runtime.process.put(out, "N", _variable(runtime, shadow).data.size)


@implements("cudaGetSymbolAddress")
def _address(runtime: Runtime, out: int, shadow: int) -> None:
    block = _variable(runtime, shadow)
    if not (known := runtime.memory.find(block.address)):
        runtime.memory.add(block)
    elif known.data is not block.data:
        raise InputError(f"{block.name} and {known.name} of another file cannot both be pointed to")
    runtime.process.put(out, "P", block.address)
