"""Names the extra that installs a missing package."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

from fencepost.launch.errors import InputError

_EXTRAS = {"torch": ["triton"], "triton": ["triton"], "flydsl": ["flydsl"]}
_EXTRAS_FOR_AMD = _EXTRAS | {"torch": ["flydsl", "triton"]}


@contextmanager
def naming_extras(is_amd: bool = False) -> Iterator[None]:
    """Around code that imports PyTorch, Triton or FlyDSL."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extras = (_EXTRAS_FOR_AMD if is_amd else _EXTRAS).get(package)
        if not extras or importlib.util.find_spec(package):
            raise
        choices = " or ".join(f"'fencepost[{extra}]'" for extra in extras)
        raise InputError(f"the program needs {package}: pip install {choices}") from None
