"""Has Triton compile what a GPU would run, and keep the PTX with the right source lines."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton import knobs

from fencepost.capture.patching import replaced

# Each would leave us with no PTX, no line table, or the PTX of another GPU.
OVERRULED_KNOBS = (
    (knobs.compilation, "disable_line_info"),
    (knobs.compilation, "store_binary_only"),
    (knobs.runtime, "interpret"),
    (knobs.runtime, "override_arch"),
)


@cache
def _installation_key() -> str:
    """Stands in for Triton's own key, which hashes half a gigabyte in every process."""
    root = Path(triton.__file__).parent
    files = [*root.glob("_C/libtriton.*")]
    for folder in ("backends", "compiler", "experimental", "language"):
        files += sorted((root / folder).rglob("*.py"))
    return str([(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files])


@contextmanager
def checkable_compilation() -> Iterator[None]:
    cache_key = triton.compiler.compiler.get_cache_key

    def key_with_path(source: Any, *args: Any, **kwargs: Any) -> str:
        # Triton shares one entry among copies of a file, so its lines would name the first copy.
        path = source.fn.fn.__code__.co_filename if hasattr(source, "fn") else source.path
        return f"{cache_key(source, *args, **kwargs)}-{Path(path).resolve()}"

    with (
        knobs.compilation.scope(),
        knobs.runtime.scope(),
        replaced(triton.runtime.cache, triton_key=_installation_key),
        replaced(triton.compiler.compiler, get_cache_key=key_with_path),
    ):
        for group, name in OVERRULED_KNOBS:
            delattr(group, name)
            os.environ.pop(group.knob_descriptors[name].key, None)
        yield
