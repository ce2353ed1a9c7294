"""`fencepost init`: a launch file with a null for each value that a kernel needs."""

import json
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fencepost import engine
from fencepost.findings.model import SourceLine
from fencepost.launch import fields, scalars
from fencepost.launch.build import choose_kernels, must_be_given
from fencepost.launch.errors import InputError
from fencepost.launch.files import as_text, read_bytes, write_text
from fencepost.launch.inputs import VERSION, VERSION_KEY
from fencepost.launch.model import Assembly, Dim3, Parameter, Signature
from fencepost.launch.tensor_map import ENCODING, MODES, WIDE_MODES
from fencepost.launch.tensor_map_fields import required_keys
from fencepost.ptx.families.box_shapes import TILED
from fencepost.ptx.families.bulk_copies import LOAD_MODES
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.parser import parse
from fencepost.ptx.signature import address_bases
from fencepost.ptx.syntax import Address, Immediate, Instruction, Operand, Register, Symbol
from fencepost.render.places import label, own_line
from fencepost.render.safety import source_text

_DEFAULTS = {
    "pointer": "optional: a pointer, to invented data if null",
    "data": "optional: it only reaches results, and null invents a value",
    "unused": "never used",
}
_TENSOR_MAP = "tensor_map"
_Addresses = dict[str, Symbol | None]


@dataclass
class _Field:
    """A part of a parameter that the kernel loads, or that a tensor copy names."""

    type: str
    load: Instruction
    user: Instruction
    """The first instruction to use the loaded value."""
    is_pointer: bool = False


def write_template(path: Path, kernel: str | None, output: Path | None) -> str:
    """Returns what to tell the user."""
    output = output or path.with_suffix(".launch.json")
    with fields.about(path):
        assembly = Assembly(as_text(read_bytes(path)), str(path))
        (name,) = choose_kernels(engine.kernel_names(assembly), kernel, only_one=True)
    with fields.about(output):
        if output.exists():
            raise InputError("it exists already. Remove it, or name another file with --output")
        if not path.resolve().is_relative_to(output.parent.resolve()):
            raise InputError("a launch file must lie in its assembly's folder, or in one above it")
    relative = path.resolve().relative_to(output.parent.resolve()).as_posix()
    document = {VERSION_KEY: VERSION, "assembly": relative, "kernel": name}
    document |= _blanks(assembly, engine.signature(assembly, name))
    write_text(output, _compact(json.dumps(document, indent=2, ensure_ascii=False)) + "\n")
    command = f"fencepost check {shlex.quote(str(output))}"
    return f"Wrote {output}. Fill in what is marked as needed, then run: {command}"


def _compact(text: str) -> str:
    """Puts each table of one entry on one line."""
    return re.sub(r"\{\n *([^\n]*[^{\n])\n *\}", r"{\1}", text)


def _blanks(assembly: Assembly, signature: Signature) -> dict[str, object]:
    def shape(what: str, declared: Dim3 | None, otherwise: str) -> str:
        return f"{what}; " + (
            f"null means {list(declared)}, as declared" if declared else otherwise
        )

    block = signature.required_block or signature.largest_block
    notes = {
        "grid": "CTAs, as [X, Y, Z]; null means one cluster",
        "block": shape("threads in a CTA", block, "needed"),
        "cluster": shape(
            "CTAs in a cluster",
            signature.cluster,
            "needed" if signature.needs_cluster else "null means 1",
        ),
        "smem": "bytes of dynamic shared memory; "
        + ("needed" if signature.needs_dynamic_shared else "never used"),
    }
    document: dict[str, object] = {}
    for key, note in notes.items():
        document |= {f"{fields.COMMENT} {key}": note, key: None}
    arguments: dict[str, object] = {}
    loaded = _loaded_fields(assembly, signature.name) if assembly.language == "ptx" else None
    for index, parameter in enumerate(signature.parameters):
        note, blank = _argument(parameter, loaded[index] if loaded else {}, assembly.name)
        arguments |= {f"{fields.COMMENT} {index}": f"{parameter.type}, {note}", str(index): blank}
    hint = 'such as "a": {"file": "a.npy"}, which an argument names as {"buffer": "a"}'
    return document | {"args": arguments, f"{fields.COMMENT} buffers": hint, "buffers": {}}


def _argument(parameter: Parameter, loaded: dict[int, _Field], assembly: str) -> tuple[str, object]:
    def use(field: _Field) -> str:
        place = own_line(field.user.source, SourceLine(assembly, field.user.line))
        return f"used at {label(place)}  {source_text(place, assembly).strip()}".rstrip()

    first_use = [use(field) for field in loaded.values()][:1]
    if not must_be_given(parameter):
        return "; ".join([_DEFAULTS[parameter.role], *first_use]), None
    if parameter.type in scalars.TYPES:
        return "; ".join(["needed", *first_use]), None
    if parameter.size == ENCODING.size and all(f.type == _TENSOR_MAP for f in loaded.values()):
        return "; ".join(["needed", *first_use]), _blank_map(loaded.values())
    members: dict[str, object] = {}
    for offset, field in sorted(loaded.items()):
        value = _blank_map([field]) if field.type == _TENSOR_MAP else {field.type: None}
        blank = "pointer" if field.is_pointer else value
        members |= {f"{fields.COMMENT} {offset}": use(field), str(offset): blank}
    note = (
        'needed, by byte offset. A "pointer" leads to invented data. '
        'Add {"tensor_map": ...} at the offset of any tensor map that is not listed'
    )
    return note, {"struct": members} if members else None


def _blank_map(uses: Iterable[_Field]) -> dict[str, object]:
    spelling = next((m for use in uses for m in use.load.modifiers if m.startswith("im2col")), "")
    mode = MODES[LOAD_MODES.get(spelling, TILED)]
    wide = {"mode": mode} if mode in WIDE_MODES else {}
    return {_TENSOR_MAP: dict.fromkeys(required_keys(bool(spelling))) | wide}


def _loaded_fields(assembly: Assembly, kernel: str) -> list[dict[int, _Field]]:
    """For each parameter, what the kernel reads of it, by offset."""
    module = parse(assembly)
    ptx = Kernel(module, module.functions[kernel])
    function, graph = ptx.function, ptx.dataflow.graph
    bases = {graph.instructions[n] for n in address_bases(graph, []) if n < len(graph.instructions)}
    loaded: dict[str, dict[int, _Field]] = {each.name: {} for each in function.parameters}
    addresses: _Addresses = {}
    unused: dict[str, _Field] = {}
    for instruction in ptx.instructions:
        for register in reads(instruction):
            if field := unused.pop(register.name, None):
                field.user = instruction
                # Of the elements of a vector, only their uses tell which are addresses.
                if len(writes(field.load)) == 1 or instruction.opcode == "cvta":
                    field.is_pointer = field.load in bases and field.type in ("b64", "u64", "s64")
        scalar = instruction.mnemonic.rpartition(".")[2]
        for operand in instruction.operands:
            place = _place(operand, addresses) if isinstance(operand, Address) else None
            if not place or place.name not in loaded:
                continue
            if "tensor" in instruction.modifiers:
                field = _Field(_TENSOR_MAP, instruction, instruction)
                loaded[place.name].setdefault(place.offset, field)
            elif instruction.opcode == "ld" and scalar in scalars.TYPES:
                for position, register in enumerate(writes(instruction)):
                    offset = place.offset + position * scalars.size_of(scalar)
                    field = _Field(scalar, instruction, instruction)
                    unused[register.name] = loaded[place.name].setdefault(offset, field)
        computed = _computed_place(instruction, addresses)
        addresses |= {register.name: computed for register in writes(instruction)}
    return list(loaded.values())


def _computed_place(instruction: Instruction, addresses: _Addresses) -> Symbol | None:
    match instruction.opcode, instruction.operands[1:]:
        case "mov" | "cvt" | "cvta", (source,):
            return _place(source, addresses)
        case "add", (source, Immediate(int(step))):
            return _place(source, addresses, step)
    return None


def _place(operand: Operand | None, addresses: _Addresses, offset: int = 0) -> Symbol | None:
    """The variable that an operand points into, and how far."""
    if isinstance(operand, Address):
        return _place(operand.base, addresses, operand.offset)
    base = addresses.get(operand.name) if isinstance(operand, Register) else operand
    return replace(base, offset=base.offset + offset) if isinstance(base, Symbol) else None
