"""The state of the simulated runtime, and the table of the calls that it carries out."""

import ctypes
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fencepost.capture.cuda.errors import CallError, Status
from fencepost.capture.cuda.memory import Memory
from fencepost.capture.cuda.modules import Module
from fencepost.capture.cuda.process import Call, Process
from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Dim3, Launch

Int = Annotated[int, "C's int, or an enumeration"]
Handler = TypeVar("Handler", bound=Callable[..., int | None])


@dataclass(frozen=True)
class Symbol:
    """A kernel or a variable, which the program names by the address of its host counterpart."""

    module: Module
    name: str
    attributes: dict[int, int] = field(default_factory=dict)


@dataclass
class Thread:
    last_error: Status = Status.Success
    configurations: list[tuple[Dim3, Dim3, int, int]] = field(default_factory=list)
    """What `<<<grid, block, shared, stream>>>` has pushed."""


@dataclass
class Runtime:
    program: str
    version: int
    gpu: Architecture
    sms: int
    on_launch: Callable[[Launch], None]
    process: Process
    memory: Memory
    modules: dict[int, Module] = field(default_factory=dict)
    kernels: dict[int, Symbol] = field(default_factory=dict)
    variables: dict[int, Symbol] = field(default_factory=dict)
    registered: dict[int, int] = field(default_factory=dict)
    """The sizes of the host's own ranges that kernels may use, by address."""
    handles: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The flags and priority of each stream and event."""
    limits: dict[int, int] = field(default_factory=dict)
    strings: dict[str, int] = field(default_factory=dict)
    busy_stream: int | None = None
    """That of the last launch, while on a GPU it might still be running."""
    thread: Thread = field(default_factory=Thread)
    """The one whose call this is."""
    _threads: dict[int, Thread] = field(default_factory=dict)
    _warnings: set[str] = field(default_factory=set)

    def carry_out(self, call: Call) -> int:
        handler, readers = find_call(call.name)
        self.thread = self._threads.setdefault(call.thread, Thread())
        words = iter(call.words)
        try:
            return handler(self, *[read(words) for read in readers]) or Status.Success
        except CallError as error:
            self.thread.last_error = error.status
            # Many programs never look at the code.
            self.warn(f"{call.name} returns cudaError{error.status.name}")
            return error.status

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            print(f"fencepost: {message}", file=sys.stderr)


_Reader = Callable[[Iterator[int]], Any]
_Entry = tuple[Callable[..., int | None], list[_Reader]]
CALLS: dict[str, _Entry] = {}


def _dim3(words: Iterator[int]) -> Dim3:
    y, x = divmod(next(words), 1 << 32)
    return x, y, next(words) % (1 << 32)


_READERS: dict[object, _Reader] = {
    int: next,
    Int: lambda words: ctypes.c_int32(next(words)).value,
    Dim3: _dim3,
}


def _reader(annotation: Any) -> _Reader:
    if annotation in _READERS:
        return _READERS[annotation]
    readers = [_READERS[kind] for kind in annotation.__annotations__.values()]
    return lambda words: annotation(*[read(words) for read in readers])


def implements(*names: str) -> Callable[[Handler], Handler]:
    """A handler takes the runtime, then as many of the call's arguments as matter to it.

    A plain `int` is a pointer or a size, and a dataclass stands for a run of arguments. It returns
    None for success.
    """

    def register(handler: Handler) -> Handler:
        _, *parameters = inspect.signature(handler).parameters.values()
        readers = [_reader(parameter.annotation) for parameter in parameters]
        CALLS.update(dict.fromkeys(names, (handler, readers)))
        return handler

    return register


def find_call(name: str) -> _Entry:
    # These suffixes choose a default stream for each thread, which changes nothing here.
    if entry := CALLS.get(re.sub(r"_pt(ds|sz)$", "", name)):
        return entry
    raise InputError(f"the program uses {name}, which the simulated CUDA runtime lacks")
