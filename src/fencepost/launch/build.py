"""Builds a launch from a description and from what the kernel declares."""

import itertools
import random
from collections.abc import Iterable, Iterator

from fencepost.launch import fields
from fencepost.launch.description import Description
from fencepost.launch.errors import InputError
from fencepost.launch.model import DEFAULT_SMS, Assembly, Buffer, Launch, Parameter, Signature
from fencepost.launch.symbols import demangled, is_called
from fencepost.launch.values import POINTER_BYTES, Encoder

# Any run of these bytes is a finite number of modest size, in every float format.
_FINITE_BYTES = range(0x38, 0x40)


def choose_kernels(names: list[str], wanted: str | None, only_one: bool = False) -> list[str]:
    if not names:
        raise InputError("the assembly defines no kernel (no `.entry`)")
    if not (chosen := kernels_called(wanted, names)):
        raise no_such_kernel(wanted, names)
    if only_one and len(chosen) > 1:
        raise InputError(f"which kernel? Add --kernel with one of: {choices(chosen)}")
    return chosen


def kernels_called(wanted: str | None, names: list[str]) -> list[str]:
    """All of them, the one with that symbol, those of that name, or else those that contain it."""
    if wanted is None:
        return names
    return (
        [name for name in names if name == wanted]
        or [name for name in names if is_called(name, wanted)]
        or [name for name in names if wanted in name or wanted in demangled(name)]
    )


def choices(names: Iterable[str]) -> str:
    return ", ".join(name if demangled(name) == name else repr(demangled(name)) for name in names)


def no_such_kernel(wanted: str | None, names: Iterable[str]) -> InputError:
    return InputError(f"no kernel is called {wanted!r}. Choose from: {choices(names)}")


def must_be_given(parameter: Parameter) -> bool:
    is_pointer = parameter.role == "pointer"
    return parameter.role == "steers" or (is_pointer and parameter.size != POINTER_BYTES)


def invented_arguments(signature: Signature, description: Description) -> list[int]:
    """The arguments that were not given and only reach results."""
    parameters = enumerate(signature.parameters)
    return [i for i, each in parameters if each.role == "data" and i not in description.args]


def build_launch(assembly: Assembly, signature: Signature, description: Description) -> Launch:
    parameters = signature.parameters
    if (highest := max(description.args, default=-1)) >= len(parameters):
        raise InputError(
            f"no argument {highest}: "
            f"{demangled(signature.name)} has {len(parameters)}, counted from 0"
        )
    encoder = Encoder(description, parameters)
    arguments = []
    for index, parameter in enumerate(parameters):
        value = description.args[index] if index in description.args else _invent(index, parameter)
        with fields.about(f"argument {index}"):
            arguments.append(encoder.argument(value, index, parameter))
    _ask(signature, list(_missing(signature, description)), encoder.blanks)

    cluster = description.cluster or signature.cluster or (1, 1, 1)
    grid = description.grid or cluster
    block = description.block or signature.required_block or signature.largest_block
    assert block
    _check_apart(encoder.buffers)
    with fields.about("dependent_buffers"):
        dependent = frozenset(map(encoder.address_of, description.dependent_buffers))
    return Launch(
        assembly,
        signature.name,
        grid,
        block,
        arguments,
        encoder.buffers,
        cluster=cluster,
        shared_bytes=description.smem or 0,
        sms=description.sms or DEFAULT_SMS,
        cooperative=description.cooperative,
        dependent_buffers=dependent,
    )


def _invent(index: int, parameter: Parameter) -> object:
    if parameter.role == "data":
        return bytes(random.Random(index).choices(_FINITE_BYTES, k=parameter.size))
    if parameter.role == "pointer" and not must_be_given(parameter):
        return "pointer"
    return bytes(parameter.size)


def _missing(signature: Signature, description: Description) -> Iterator[tuple[str, str]]:
    """The option for each value that matters and is not known, and what the value is."""
    if not (description.block or signature.required_block or signature.largest_block):
        yield "--block X,Y,Z", "threads in a CTA"
    if signature.needs_cluster and not (description.cluster or signature.cluster):
        yield "--cluster X,Y,Z", "CTAs in a cluster"
    if signature.needs_dynamic_shared and description.smem is None:
        yield "--smem BYTES", "dynamic shared memory"
    for index, parameter in enumerate(signature.parameters):
        if must_be_given(parameter) and index not in description.args:
            what = parameter.type + (
                f", read at line {parameter.first_use}" * bool(parameter.first_use)
            )
            if parameter.size > POINTER_BYTES:
                yield f"--arg {index}=@BYTES.npy", f"{what}; a struct or a tensor map"
            else:
                yield f"--arg {index}=VALUE", what


def _ask(signature: Signature, missing: list[tuple[str, str]], blanks: list[str]) -> None:
    rows = missing + [(blank, "is null") for blank in blanks]
    if not rows:
        return
    width = max(len(option) for option, _ in rows)
    lines = [f"{demangled(signature.name)} needs values that the assembly does not give:"]
    lines += [f"  {option:{width}}  {what}" for option, what in rows]
    if missing:
        lines.append(f"Add: {' '.join(option for option, _ in missing)}")
        lines.append("or give them in a launch file, which `fencepost init` starts for you.")
    raise InputError("\n".join(lines))


def _check_apart(buffers: list[Buffer]) -> None:
    ordered = sorted(buffers, key=lambda buffer: (buffer.address, buffer.size))
    for low, high in itertools.pairwise(ordered):
        if low.address + low.size > high.address:
            raise InputError(f"the buffers {low.name!r} and {high.name!r} overlap")
