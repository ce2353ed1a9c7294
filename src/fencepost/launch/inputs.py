"""Reads what `fencepost check` is given: assembly, or a launch file."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

from fencepost.launch import fields
from fencepost.launch.description import KEYS, Description
from fencepost.launch.errors import InputError
from fencepost.launch.files import as_text, inside, read_bytes
from fencepost.launch.model import Assembly

VERSION_KEY = "fencepost_launch"
VERSION = 1
ASSEMBLY_SUFFIXES = (".ptx", ".s", ".amdgcn")


def read_input(path: Path) -> tuple[Assembly, Description]:
    with fields.about(path):
        data = read_bytes(path)
        if path.suffix.lower() != ".json" and not data.lstrip().startswith(b"{"):
            return Assembly(as_text(data), str(path)), _triton_metadata(path)
        assembly, description = parse_launch_file(path, data)
        if description.smem is None:
            description = replace(description, smem=_triton_metadata(assembly).smem)
        with fields.about(assembly):
            return Assembly(as_text(read_bytes(assembly)), str(assembly)), description


def is_launch_file(path: Path) -> bool:
    """Also true of one with a slip in it, so that it is refused rather than passed over."""
    if path.suffix.lower() != ".json":
        return False
    with fields.about(path), path.open("rb") as file:
        # Dropping NULs finds the key in UTF-16 too, which the JSON reader accepts.
        start = file.read(1 << 20).replace(b"\0", b"").lower()
    if path.name.lower().endswith(".launch.json") or f'"{VERSION_KEY}"'.encode() in start:
        return True
    with contextlib.suppress(InputError):
        return b'"assembly"' in start and "assembly" in fields.entries(_parse_json(start))
    return False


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


def parse_launch_file(path: Path, data: bytes) -> tuple[Path, Description]:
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
