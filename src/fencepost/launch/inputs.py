"""Finds and reads what `fencepost check` is given: assembly, launch files and folders."""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from fencepost.launch import fields
from fencepost.launch.description import KEYS, Description
from fencepost.launch.errors import InputError
from fencepost.launch.files import advice_for_machine_code, as_text, inside, read_bytes
from fencepost.launch.model import Assembly

VERSION_KEY = "fencepost_launch"
VERSION = 1
ASSEMBLY_SUFFIXES = (".ptx", ".s", ".amdgcn")


def find_inputs(path: Path) -> list[Path]:
    """In a folder: its launch files, and the assembly that none of them names."""
    with fields.about(path):
        if not path.is_dir():
            return [path]
        files = []
        for parent, folders, names in os.walk(path, onerror=_raise):
            folders[:] = [name for name in folders if not name.startswith(".")]
            files += [Path(parent, name) for name in names if not name.startswith(".")]
        files = sorted(file for file in files if file.is_file())
        launch_files = [file for file in files if _is_launch_file(file)]
        named = _named_assembly(launch_files)
        bare = [f for f in files if f.suffix.lower() in ASSEMBLY_SUFFIXES and f not in named]
        if not launch_files and not bare:
            advice = next(filter(None, map(advice_for_machine_code, files)), None)
            raise InputError(
                "the folder holds no assembly and no launch file" + f"; {advice}" * bool(advice)
            )
        return launch_files + bare


def read_input(path: Path) -> tuple[Assembly, Description]:
    with fields.about(path):
        data = read_bytes(path)
        if path.suffix.lower() != ".json" and not data.lstrip().startswith(b"{"):
            return Assembly(as_text(data), str(path)), _triton_metadata(path)
        assembly, description = _parse_launch_file(path, data)
        with fields.about(assembly):
            return Assembly(as_text(read_bytes(assembly)), str(assembly)), description


def protect_inputs(paths: Iterable[Path], target: Path) -> None:
    """Refuses to write over one of `paths`, or over the assembly that a launch file names."""
    if not target.is_file():
        return
    files = [file for path in paths for file in find_inputs(path) if file.is_file()]
    if any(map(target.samefile, [*files, *_named_assembly(filter(_is_launch_file, files))])):
        raise InputError("this is an input, which is never overwritten")


def _named_assembly(launch_files: Iterable[Path]) -> set[Path]:
    named = set()
    for file in launch_files:
        with contextlib.suppress(InputError):  # reported when the file's turn comes
            named.add(_parse_launch_file(file, read_bytes(file))[0])
    return named


def _raise(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def _is_launch_file(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with fields.about(path), path.open("rb") as file:
        # Dropping NULs finds the key in UTF-16 too, which the JSON reader accepts.
        start = file.read(1 << 20).replace(b"\0", b"").lower()
    return path.name.lower().endswith(".launch.json") or f'"{VERSION_KEY}"'.encode() in start


def _parse_json(data: bytes) -> object:
    try:
        return json.loads(data, object_pairs_hook=fields.without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            'JSON has no trailing commas, comments or bare hexadecimal: write "0x10" in quotes'
        ) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not valid JSON ({error})") from None


def _parse_launch_file(path: Path, data: bytes) -> tuple[Path, Description]:
    document = _parse_json(data)
    keys = {str(key).lower(): key for key in document} if isinstance(document, dict) else {}
    if VERSION_KEY not in keys:
        raise InputError(
            f'not a launch file: it has no "{VERSION_KEY}": {VERSION}. `fencepost init` writes one'
        )
    with fields.about(VERSION_KEY):
        version = fields.integer(fields.entries(document)[keys[VERSION_KEY]])
    if version != VERSION:
        raise InputError(f"this is a version {version} launch file, and only {VERSION} is known")
    given = fields.table(document, (VERSION_KEY, "assembly", *KEYS))
    if "assembly" not in given:
        raise InputError('the launch file names no "assembly"')
    description = Description(folder=path.parent).updated({key: given.get(key) for key in KEYS})
    for index, value in description.args.items():
        if isinstance(value, str) and value.startswith("@"):
            raise InputError(f'argument {index}: in a launch file, name files under "buffers"')
    return inside(path.parent, given["assembly"]), description


def _triton_metadata(assembly: Path) -> Description:
    """Triton's cache keeps the size of dynamic shared memory in a JSON file beside the assembly."""
    with contextlib.suppress(InputError, OSError):
        metadata = fields.entries(_parse_json(read_bytes(assembly.with_suffix(".json"))))
        if "triton_version" in metadata:
            return Description().updated({"smem": metadata.get("shared")})
    return Description()
