"""Optimizes LLVM IR into object code, keeps it on disk, and links it into this process."""

import contextlib
import functools
import hashlib
import importlib.util
import logging
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

_COMPILER = [f"fencepost.native.{name}" for name in ("numba_bridge", "objects", "primitives")]
_DIGEST_BYTES = 32
_STARTED = time.time()
_IMPORT = re.compile(rb"\nfrom (fencepost[\w.]*) import")

log = logging.getLogger("fencepost.compile")
lock = threading.RLock()


def cache_folder() -> Path:
    return Path(chosen) if (chosen := os.environ.get("FENCEPOST_CACHE")) else _usual_folder()


@functools.cache
def _usual_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fencepost"


@functools.cache
def _source(module: str) -> tuple[bytes, list[str]]:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    text = Path(spec.origin).read_bytes()
    # A file that changed under this process may not be what it imported, so it matches nothing.
    is_current = Path(spec.origin).stat().st_ctime < _STARTED
    digest = hashlib.sha256(text).digest() if is_current else os.urandom(_DIGEST_BYTES)
    return digest, [name.decode() for name in _IMPORT.findall(b"\n" + text)]


@functools.cache
def fingerprint(module: str) -> str:
    """Changes with the module, with any module of ours that it imports, and with the CPU."""
    reached = [module, *_COMPILER]
    for name in reached:
        reached += [other for other in _source(name)[1] if other not in reached]
    digest = hashlib.sha256(f"{llvmlite.__version__} {_cpu()}".encode())
    for name in reached:
        digest.update(_source(name)[0])
    return digest.hexdigest()


@functools.cache
def _cpu() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _new_target() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_cpu(), opt=2, jit=True)  # any distance between objects


_target = functools.cache(_new_target)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target())


def _compile(module: llvm.ModuleRef) -> bytes:
    target = _target()
    module.triple, module.data_layout = target.triple, str(target.target_data)
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    return target.emit_object(module)  # type: ignore[no-any-return]


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == hashlib.sha256(stored[_DIGEST_BYTES:]).digest():
            return stored[_DIGEST_BYTES:]
    return None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # a read-only cache costs time, never a verdict
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(code).digest() + code)
        Path(draft.name).replace(path)


def load(symbol: str, version: str, build: Callable[[], llvm.ModuleRef]) -> int:
    """The address of `symbol`. Everything that it calls must be loaded already."""
    if address := _engine().get_function_address(symbol):  # another thread was first
        return address  # type: ignore[no-any-return]
    name = hashlib.sha256(f"{symbol} {version}".encode()).hexdigest()[:32]
    path = cache_folder() / f"code/{name}"
    code = _read(path)
    if code is None:
        code = _compile(build())
        _write(path, code)
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(symbol)  # type: ignore[no-any-return]
