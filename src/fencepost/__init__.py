"""Fencepost runs compiled GPU kernels on a CPU and reports their synchronization faults."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fencepost.api import Device, InputError, Report, check, device, profile

__all__ = ["Device", "InputError", "Report", "check", "device", "profile"]


def __getattr__(name: str) -> object:
    """Importing the package costs nothing until it is used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fencepost import api

    return getattr(api, name)
