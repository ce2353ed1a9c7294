"""Parsed modules and decoded kernels, kept for the next launch."""

import functools

from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Signature
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.parser import parse
from fencepost.ptx.syntax import Module

_module = functools.lru_cache(maxsize=8)(parse)


def _kernels(module: Module) -> list[str]:
    return [
        name for name, function in module.functions.items() if function.is_kernel and function.body
    ]


def kernel_names(assembly: Assembly) -> list[str]:
    return _kernels(_module(assembly))


@functools.lru_cache(maxsize=64)
def find_kernel(assembly: Assembly, name: str) -> Kernel:
    module = _module(assembly)
    if name not in (names := _kernels(module)):
        raise InputError(
            f"{assembly.name} has no kernel {name!r}; it has {', '.join(names) or 'none'}"
        )
    return Kernel(module, module.functions[name])


def signature(assembly: Assembly, kernel: str) -> Signature:
    return find_kernel(assembly, kernel).signature
