"""Structs and arrays that Python and compiled code see at the same address.

    class Cell(Struct):
        count: int          # 64 bits; I32 for 32
        neighbour: "Cell"   # a pointer; false when null
        weights: F64s       # a pointer to elements

Integers of every width are read as Python's `int`, so compiled arithmetic is all 64-bit signed.
"""

import ctypes
import functools
import typing
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast

I32 = Annotated[int, ctypes.c_int32]
T = TypeVar("T")


class Pointer:
    """An address, and whatever keeps the memory there alive."""

    address: int

    def __bool__(self) -> bool:
        return self.address != 0


P = TypeVar("P", bound=Pointer)


def view(kind: type[P], address: int) -> P:
    """The `kind` that lies at `address`."""
    pointer = object.__new__(kind)
    pointer.address = address
    return pointer


def sizeof(kind: type) -> int:
    return layout(kind).size


class _Owner(Pointer):
    def _allocate(self, size: int) -> None:
        self._memory = ctypes.create_string_buffer(size)
        self.address = ctypes.addressof(self._memory)


class Array(_Owner, Generic[T]):
    """Elements side by side. `array + n` starts n elements later. Indices are not checked."""

    element: ClassVar[Any]

    def __init__(self, values: Iterable[T]) -> None:
        items = list(values)
        self._memory = (self.element * len(items))(*items)
        self.address = ctypes.addressof(self._memory)

    def __class_getitem__(cls, element: Any) -> Any:
        if isinstance(element, type) and hasattr(element, "_allocate"):
            return _struct_array(element)
        return super().__class_getitem__(element)  # type: ignore[misc]

    def __add__(self, count: int) -> Self:
        return view(type(self), self.address + count * ctypes.sizeof(self.element))

    def __getitem__(self, index: int) -> T:
        return self.element.from_address((self + index).address).value  # type: ignore[no-any-return]

    def __setitem__(self, index: int, value: T) -> None:
        self.element.from_address((self + index).address).value = value

    def first(self, count: int) -> list[T]:
        """Python only."""
        return [self[index] for index in range(count)]


@functools.cache
def _struct_array(kind: type["Struct"]) -> type[Array[Any]]:
    def item(self: Array[Any], index: int) -> Struct:
        return view(kind, self.address + index * sizeof(kind))

    return type(f"{kind.__name__}Array", (Array,), {"element": kind, "__getitem__": item})


class U8s(Array[int]):
    element = ctypes.c_uint8


class U16s(Array[int]):
    element = ctypes.c_uint16


class I32s(Array[int]):
    element = ctypes.c_int32


class U32s(Array[int]):
    element = ctypes.c_uint32


class I64s(Array[int]):
    element = ctypes.c_int64


class F64s(Array[float]):
    element = ctypes.c_double


class Field(typing.NamedTuple):
    offset: int
    kind: Any
    """A ctypes scalar or a `Pointer` class."""


class Layout(typing.NamedTuple):
    size: int
    fields: dict[str, Field]


class _Member:
    def __init__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name

    @functools.cached_property
    def _place(self) -> tuple[int, Any, Any]:
        """Its offset, the ctypes scalar there, and the class that it points to, if any."""
        offset, kind = layout(self.owner).fields[self.name]
        return (offset, ctypes.c_int64, kind) if issubclass(kind, Pointer) else (offset, kind, None)

    def __get__(self, struct: Any, owner: type) -> Any:
        if struct is None:
            return self
        offset, scalar, pointee = self._place
        value = scalar.from_address(struct.address + offset).value
        if pointee is None:
            return value
        kept = struct.__dict__.get(self.name)
        return kept if kept is not None and kept.address == value else view(pointee, value)

    def __set__(self, struct: Any, value: Any) -> None:
        offset, scalar, pointee = self._place
        if pointee is not None:
            struct.__dict__[self.name] = value  # keeps what is pointed to alive
            value = value.address
        scalar.from_address(struct.address + offset).value = value


class Struct(_Owner):
    """Constructing one allocates it, zeroed but for the fields given. A subclass adds fields."""

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            assert not hasattr(cls, name), f"{cls.__name__} already has a field {name}"
            setattr(cls, name, _Member(cls, name))

    def __init__(self, **values: int | Pointer) -> None:
        size, fields = layout(cast(type, type(self)))
        self._allocate(size)
        for name, value in values.items():
            if name not in fields:
                raise TypeError(f"{type(self).__name__} has no field {name}")
            setattr(self, name, value)


def storage(annotation: Any) -> Any:
    """The ctypes scalar or `Pointer` class that holds values of an annotated type."""
    if annotation in (int, bool):
        return ctypes.c_int64
    if annotation is float:
        return ctypes.c_double
    return annotation.__metadata__[0] if typing.get_origin(annotation) is Annotated else annotation


@functools.cache
def layout(struct: Any) -> Layout:
    fields, end = {}, 0
    for name, annotation in typing.get_type_hints(struct, include_extras=True).items():
        if name != "address":
            kind = storage(annotation)
            size = 8 if issubclass(kind, Pointer) else ctypes.sizeof(kind)
            end += -end % size
            fields[name] = Field(end, kind)
            end += size
    return Layout(end + -end % 8, fields)
