"""Reads and writes users' files: bounded, atomic, and with a cause for each refusal."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

from fencepost.launch.errors import InputError
from fencepost.launch.fields import about, shown, text

MAX_TEXT_BYTES = 256 << 20

_BINARY = (
    "machine code is not read. Extract its PTX with `cuobjdump -ptx FILE > kernel.ptx`, "
    "or compile with `nvcc -ptx -lineinfo`"
)
_AMD = (
    "AMD code objects are not read. Give the compiler's assembly: the .amdgcn file in Triton's "
    "cache, or the .s file from `--save-temps`"
)
_AMD_MACHINE = (224).to_bytes(2, "little")  # EM_AMDGPU, at byte 18 of an ELF file
_MACHINE_CODE = {
    **dict.fromkeys((".cubin", ".fatbin", ".o", ".so", ".a", ".exe", ".dll"), _BINARY),
    **dict.fromkeys((".hsaco", ".co"), _AMD),
}
_NOT_READ = _MACHINE_CODE | {
    ".cu": "this takes PTX. Compile CUDA C++ with `nvcc -arch=sm_90a -ptx -lineinfo`",
    ".py": "this is a Python program. Use `fencepost run --arch ARCH` for it",
    ".safetensors": "this holds only buffers. Name the .json launch file beside it",
}


def advice_for_machine_code(path: Path) -> str | None:
    return _MACHINE_CODE.get(path.suffix.lower())


def _refuse_other_formats(path: Path, start: bytes) -> None:
    """Explains what to do with a file that is neither assembly nor a launch file."""
    if start.startswith(b"\x7fELF"):
        raise InputError(_AMD if start[18:20] == _AMD_MACHINE else _BINARY)
    if path.suffix.lower() in _NOT_READ:
        raise InputError(_NOT_READ[path.suffix.lower()])


def read_bytes(path: Path) -> bytes:
    with about(path), path.open("rb") as file:
        _refuse_other_formats(path, file.peek())
        data = file.read(MAX_TEXT_BYTES + 1)
        if len(data) > MAX_TEXT_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        return data


def as_text(data: bytes) -> str:
    # NVRTC and the driver hand out PTX with its terminating NUL, and people save that too.
    decoded = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read().rstrip("\0\n")
    if "\0" in decoded:
        raise InputError("this is not UTF-8 text: it is binary, or was saved as UTF-16")
    return decoded + "\n"


def inside(folder: Path, name: object) -> Path:
    """The file that a launch file in `folder` calls `name`."""
    path = folder / text(name).replace("\\", "/")
    if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise InputError(f"{shown(name)} is outside the launch file's folder")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    return path


def check_writable(path: Path) -> None:
    """Finds a bad destination before a long run, not after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        raise InputError("this is a folder, and a file is needed")
    needed = [path] * path.exists() + [path.parent] * (not _is_special(path))
    if not all(os.access(each, os.W_OK) for each in needed):
        raise InputError("there is no permission to write it")


def _is_special(path: Path) -> bool:
    """Such as /dev/stdout, which must stay what it is."""
    return path.is_symlink() or (path.exists() and not path.is_file())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` only once it is complete."""
    with about(path):
        if _is_special(path):
            yield path
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".fencepost-{os.urandom(8).hex()}")
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: Path, content: str) -> None:
    with replacing(path) as draft:
        draft.write_text(content, encoding="utf-8", errors="backslashreplace")
