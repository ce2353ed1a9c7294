"""Turns described arguments and buffers into bytes and addresses."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fencepost.launch import fields, scalars
from fencepost.launch.arrays import Bytes, bytes_of, read_npy, read_safetensors
from fencepost.launch.description import Description
from fencepost.launch.errors import InputError
from fencepost.launch.files import inside
from fencepost.launch.model import INVENTED_BYTES, Buffer, Parameter
from fencepost.launch.tensor_map import ENCODING
from fencepost.launch.tensor_map_fields import missing_keys, read_tensor_map

POINTER_BYTES = 8
# Buffers lie this far apart, so that a wild address never lands in a neighbour.
_SLOT_BITS = 40
_SOURCES = ("file", "values", "zeros")


class Encoder:
    """Encodes the arguments of one launch, and collects the buffers that they point to."""

    def __init__(self, description: Description, parameters: Sequence[Parameter]) -> None:
        self._folder = description.folder
        self._tensors: Callable[[Path], dict[str, Bytes]] = functools.cache(read_safetensors)
        self._free_slots = itertools.count(len(parameters) + 1)
        self._addresses: dict[str, int] = {}
        self.buffers: list[Buffer] = []
        self.blanks: list[str] = []
        """The fields of structs and tensor maps that were left null."""

        declared = {}
        for name, value in description.buffers.items():
            with fields.about(f"buffer {name}"):
                keys = (*_SOURCES, "tensor", "type", "address")
                declared[name] = given = fields.table(value or {}, keys)
                address = given.get("address", next(self._free_slots) << _SLOT_BITS)
                self._addresses[name] = fields.integer(address, 1, 1 << 62)
        for name, given in declared.items():
            with fields.about(f"buffer {name}"):
                self.buffers.append(Buffer(name, self._addresses[name], self._data(name, given)))
        pointers = {
            i: x for i, x in description.args.items() if parameters[i].size == POINTER_BYTES
        }
        self._array_addresses = dict(self._place_arrays(pointers))

    def address_of(self, name: object) -> int:
        if fields.text(name) not in self._addresses:
            raise InputError(f'{fields.shown(name)} is not among the "buffers"')
        return self._addresses[fields.text(name)]

    def argument(self, value: object, index: int, parameter: Parameter) -> bytes:
        name, size = f"argument {index}", parameter.size
        if isinstance(value, str) and value.startswith("@"):
            value = read_npy(Path(value[1:]).expanduser())
        if index in self._array_addresses:
            encoded = _pointer(self._array_addresses[index])
        elif _is_pointer(value) or (isinstance(value, np.ndarray) and size == POINTER_BYTES):
            data = value if isinstance(value, np.ndarray) else None
            encoded = _pointer(self._add(name, data, slot=index + 1))
        else:
            declared = parameter.type if parameter.type in scalars.TYPES else f"b{8 * size}"
            encoded = self._encode(value, name, declared, size)
        if len(encoded) != size:
            raise InputError(
                f"the value has {len(encoded)} bytes, but a {parameter.type} has {size}"
            )
        return encoded

    def _add(self, name: str, data: Bytes | None = None, slot: int | None = None) -> int:
        self.buffers.append(Buffer(name, (slot or next(self._free_slots)) << _SLOT_BITS, data))
        return self.buffers[-1].address

    def _place_arrays(self, args: Mapping[int, object]) -> Iterator[tuple[int, int]]:
        """Largest first, so that an array which is a view of another stays one for the kernel."""
        arrays = {}
        for index, value in args.items():
            if isinstance(value, np.ndarray):
                with fields.about(f"argument {index}"):
                    arrays[index] = bytes_of(value)
        for index, data in sorted(arrays.items(), key=lambda item: -item[1].size):
            for other in self.buffers:
                if other.data is not None and np.shares_memory(data, other.data):
                    offset = data.ctypes.data - other.data.ctypes.data
                    if not 0 <= offset <= other.size - data.size:
                        raise InputError(f"argument {index} overlaps only part of {other.name}")
                    yield index, other.address + offset
                    break
            else:
                yield index, self._add(f"argument {index}", data, slot=index + 1)

    def _encode(self, value: object, name: str, scalar_type: str = "", size: int = 0) -> bytes:
        if isinstance(value, np.ndarray | bytes):
            return value if isinstance(value, bytes) else value.tobytes()
        if _is_pointer(value):
            return _pointer(self._add(name))
        if isinstance(value, str) and ":" in value:
            value = dict([value.split(":", 1)])
        if not isinstance(value, dict):
            if scalar_type not in scalars.TYPES:
                raise InputError(
                    f'{fields.shown(value)} needs a type, as in {{"u32": 1}}, '
                    '{"struct": ...} or {"tensor_map": ...}'
                )
            return scalars.encode_scalar(value, scalar_type)

        kinds = ("buffer", "offset", "tensor_map", "struct", "bytes", *scalars.TYPES)
        given = fields.table(value, kinds)
        if "buffer" in given and given.keys() <= {"buffer", "offset"}:
            offset = fields.integer(given.get("offset", 0), -INVENTED_BYTES, INVENTED_BYTES)
            return _pointer(self.address_of(given["buffer"]) + offset)
        if not given:
            self.blanks.append(name)
            return bytes(size)
        (kind, content), *others = given.items()
        if others or kind == "offset":
            raise InputError(f"expected one kind of value, not {' and '.join(given)}")
        if kind == "tensor_map" and (missing := missing_keys(content)):
            self.blanks += [f"{name}, {key}" for key in missing]
            return bytes(ENCODING.size)
        if kind == "tensor_map":
            return read_tensor_map(content, lambda base: self._base(base, name)).encode()
        if kind == "struct":
            return self._struct(content, name, size)
        if kind == "bytes":
            return _from_hex(content)
        return scalars.encode_scalar(content, kind)

    def _base(self, value: object, name: str) -> int:
        if isinstance(value, str) and value in self._addresses:
            return self._addresses[value]
        if isinstance(value, dict):
            value = fields.table(value, ("buffer", "offset"))
        return int.from_bytes(self._encode(value, name, "u64"), "little")

    def _struct(self, content: object, name: str, size: int) -> bytes:
        if not size:
            raise InputError("a struct can only be a whole argument. List its fields in its place")
        members = [(fields.integer(key, 0), item) for key, item in fields.entries(content).items()]
        packed = bytearray()
        for offset, item in sorted(members, key=lambda member: member[0]):
            with fields.about(f"offset {offset}"):
                encoded = self._encode({} if item is None else item, f"{name}, offset {offset}")
                if offset < len(packed):
                    raise InputError("it overlaps the field before it")
                if offset + len(encoded) > size:
                    raise InputError(f"it ends outside the struct's {size} bytes")
                packed += bytes(offset - len(packed)) + encoded
        return bytes(packed).ljust(size, b"\0")

    def _data(self, name: str, given: dict[str, object]) -> Bytes | None:
        if sum(source in given for source in _SOURCES) > 1:
            raise InputError(f"give only one of {', '.join(_SOURCES)}")
        if "type" in given and "values" not in given:
            raise InputError(
                '"type" goes only with "values": "zeros" counts bytes, and a file has its own'
            )
        if "zeros" in given:
            return np.zeros(fields.integer(given["zeros"], 0, INVENTED_BYTES), np.uint8)
        if "values" in given:
            element = fields.choice(given["type"], scalars.TYPES) if "type" in given else ""
            items = enumerate(fields.listed(given["values"]))
            encoded = bytearray().join(self._encode(x, f"{name}[{i}]", element) for i, x in items)
            return np.frombuffer(encoded, np.uint8)
        if "file" not in given:
            return None
        path = inside(self._folder, given["file"])
        if path.suffix.lower() != ".safetensors":
            return read_npy(path)
        tensor = fields.text(given.get("tensor", name))
        if tensor not in self._tensors(path):
            raise InputError(f"{path} has no tensor {tensor!r}")
        return self._tensors(path)[tensor].copy()


def _is_pointer(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "pointer"


def _pointer(address: int) -> bytes:
    return scalars.encode_scalar(address, "u64")


def _from_hex(content: object) -> bytes:
    try:
        return bytes.fromhex(fields.text(content))
    except ValueError:
        raise InputError(
            f"expected pairs of hexadecimal digits, not {fields.shown(content)}"
        ) from None
