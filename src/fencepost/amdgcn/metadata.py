"""A kernel's descriptor and its entry in the YAML metadata (LLVM, "User Guide for AMDGPU")."""

import re
from typing import Any

import yaml

from fencepost.amdgcn.syntax import Argument, Function, Instruction
from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.model import Dim3

MAX_VGPRS = 1024
MAX_ARGUMENT_BYTES = 1 << 16
MAX_NESTING = 64
_BLOCK = re.compile(r"\.amdgpu_metadata\s(.*?)(\.end_amdgpu_metadata|\Z)", re.DOTALL)
_SETTING = re.compile(r"\.amdhsa_(\w+)[ \t]+(\d{1,10})[ \t]*(?:;.*)?$", re.MULTILINE)


def kernel_entries(text: str) -> dict[str, dict[str, Any]]:
    if not (block := _BLOCK.search(text)) or not block[2]:
        raise InputError("the assembly has no .amdgpu_metadata, which describes its kernels")
    try:
        _check_shape(document := block[1].rstrip())
        entries = yaml.load(document, yaml.CBaseLoader)["amdhsa.kernels"]  # values stay text
        return {str(entry[".name"]): entry for entry in entries}
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError(".amdgpu_metadata is not YAML that lists named amdhsa.kernels") from None


def _check_shape(document: str) -> None:
    """The loader recurses in C, and aliases can make a short text stand for a huge value."""
    depth = 0
    for event in yaml.parse(document, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING or isinstance(event, yaml.AliasEvent):
            raise InputError(f".amdgpu_metadata has aliases, or is nested over {MAX_NESTING} deep")


def describe(
    text: str,
    entry: dict[str, Any],
    instructions: list[Instruction],
    labels: dict[str, int],
    tables: bytes,
) -> Function:
    name = str(entry[".name"])
    heading = re.search(rf'\.amdhsa_kernel\s+"?{re.escape(name)}"?\s', text)
    if not heading:
        raise InputError(f"the kernel {name} has no .amdhsa_kernel descriptor")
    settings = text[heading.end() : text.find(".end_amdhsa_kernel", heading.end())]
    descriptor = {key: int(value) for key, value in _SETTING.findall(settings)}

    def size(key: str, default: int = 0) -> int:
        return fields.integer(entry.get(f".{key}", default), 0, 1 << 32)

    try:
        with fields.about(f"the metadata of {name}"):
            vgprs = descriptor.get("next_free_vgpr") or size("vgpr_count", MAX_VGPRS)
            return Function(
                name,
                instructions,
                labels,
                descriptor,
                [_argument(n, each) for n, each in enumerate(entry.get(".args") or ())],
                min(MAX_VGPRS, max(1, -(-vgprs // 16)) * 16),
                descriptor.get("group_segment_fixed_size", size("group_segment_fixed_size")),
                descriptor.get("private_segment_fixed_size", size("private_segment_fixed_size")),
                size("max_flat_workgroup_size", 1024),
                _shape(entry.get(".reqd_workgroup_size")),
                _shape(entry.get(".cluster_dims")),
                tables,
            )
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"the metadata of {name} is malformed ({error})") from None


def _argument(index: int, entry: dict[str, Any]) -> Argument:
    offset, size = (fields.integer(entry[k], 0, MAX_ARGUMENT_BYTES) for k in (".offset", ".size"))
    return Argument(str(entry.get(".name", f"arg{index}")), str(entry[".value_kind"]), offset, size)


def _shape(values: Any) -> Dim3 | None:
    if not values:
        return None
    x, y, z = (fields.integer(values[axis], 0, 1024) for axis in range(3))
    return (x, y, z) if x else None
