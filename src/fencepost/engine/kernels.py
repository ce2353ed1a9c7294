"""Picks the instruction set of some assembly, and keeps its kernels for the next launch."""

import functools
import importlib
from typing import Any, Protocol

from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Signature
from fencepost.verdicts.subject import Subject


class InstructionSet(Protocol):
    def kernel_names(self, assembly: Assembly) -> list[str]: ...
    def subject(self, assembly: Assembly, name: str) -> Subject[Any]: ...


def _instruction_set(assembly: Assembly) -> InstructionSet:
    """Imports only the one that is needed."""
    return importlib.import_module(f"fencepost.{assembly.language}.subject")


def kernel_names(assembly: Assembly) -> list[str]:
    return _instruction_set(assembly).kernel_names(assembly)


@functools.lru_cache(maxsize=64)
def find_kernel(assembly: Assembly, name: str) -> Subject[Any]:
    if name not in (names := kernel_names(assembly)):
        raise InputError(
            f"{assembly.name} has no kernel {name!r}; it has {', '.join(names) or 'none'}"
        )
    return _instruction_set(assembly).subject(assembly, name)


def signature(assembly: Assembly, kernel: str) -> Signature:
    return find_kernel(assembly, kernel).signature
