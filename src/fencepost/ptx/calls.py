"""Inlines device functions, so that a kernel is one flat list of instructions."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from fencepost.launch.errors import InputError
from fencepost.ptx.call_parameters import lower_call_parameters
from fencepost.ptx.flow import jump
from fencepost.ptx.limits import MAX_CALL_DEPTH, MAX_INSTRUCTIONS, MAX_RECURSIVE_INSTRUCTIONS
from fencepost.ptx.operands import allocates_on_stack, symbols_in
from fencepost.ptx.scopes import UniqueNames
from fencepost.ptx.syntax import (
    Address,
    Discard,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Operand,
    Register,
    Symbol,
    Variable,
)
from fencepost.ptx.tokens import quote


def inline_calls(module: Module, kernel: Function) -> Function:
    """A copy of `kernel` in which `ld.param` names only its own parameters.

    A `call` remains where the callee has no body, or past the limits on size and recursion.
    """
    has_calls = any(type(item) is Instruction and item.opcode == "call" for item in kernel.body)
    if not has_calls and all(variable.space != "param" for variable in kernel.variables):
        return replace(kernel, body=list(kernel.body), variables=list(kernel.variables))
    return lower_call_parameters(_Inliner(module, kernel).run())


@dataclass
class _Call:
    instruction: Instruction
    callers: tuple[str, ...]
    in_recursion: bool
    expansion: list["Instruction | Label | _Call"] = field(default_factory=list)


class _Inliner:
    def __init__(self, module: Module, kernel: Function) -> None:
        self._module, self._kernel = module, kernel
        self._variables = list(kernel.variables)
        self._names = UniqueNames()
        self._names.taken = {
            v.name for v in (*module.variables, *kernel.parameters, *kernel.variables)
        } | module.functions.keys()
        self._copies: dict[tuple[str, str, int], str] = {}
        # Breadth first, so that a function that calls itself twice is unrolled evenly.
        self._pending: deque[_Call] = deque()
        self._room = MAX_INSTRUCTIONS - len(kernel.body)
        self._room_for_recursion = MAX_RECURSIVE_INSTRUCTIONS
        self._number = 0

    def run(self) -> Function:
        stack = self._defer_calls(self._kernel.body, (), False)[::-1]
        while self._pending:
            call = self._pending.popleft()
            self._number += 1
            call.expansion = self._expand(call) or [call.instruction]
        body: list[Instruction | Label] = []
        while stack:
            if isinstance(item := stack.pop(), _Call):
                stack += reversed(item.expansion)
            else:
                body.append(item)
        return replace(self._kernel, body=body, variables=self._variables)

    def _defer_calls(
        self, body: list[Instruction | Label], callers: tuple[str, ...], in_recursion: bool
    ) -> list[Instruction | Label | _Call]:
        items: list[Instruction | Label | _Call] = list(body)
        for index, item in enumerate(body):
            if isinstance(item, Instruction) and item.opcode == "call":
                items[index] = call = _Call(item, callers, in_recursion)
                self._pending.append(call)
        return items

    def _expand(self, call: _Call) -> list[Instruction | Label | _Call]:
        instruction, callers, in_recursion = call.instruction, call.callers, call.in_recursion
        target = instruction.operands[1]
        done = Label(f"return {self._number}")
        if isinstance(target, Symbol):
            callee = self._module.functions[target.name]
            in_recursion |= callee.name in callers
            size = len(callee.body)
            room = min(self._room, self._room_for_recursion) if in_recursion else self._room
            if not 0 < size <= room or len(callers) >= MAX_CALL_DEPTH or callee.is_kernel:
                return []
            body = list(self._instance(instruction, callee, callers.count(callee.name)))
            callers += (callee.name,)
        else:
            body = list(self._dispatch(instruction, done))
        self._room -= len(body)
        self._room_for_recursion -= len(body) * in_recursion
        if guard := instruction.guard:
            body.insert(0, jump(done, instruction, replace(guard, negated=not guard.negated)))
        return self._defer_calls([*body, done], callers, in_recursion)

    def _dispatch(self, call: Instruction, done: Label) -> Iterator[Instruction | Label]:
        """An indirect call, as a direct one for each function that the pointer can name."""
        results, pointer, arguments = call.operands
        differs = Register(f"%differs@{self._number}", "pred")
        for callee in self._address_taken:
            if _fits(call, callee):
                other = Label(f"not {callee.name}@{self._number}")
                yield _beside(call, "setp.ne.u64", differs, pointer, Symbol(callee.name))
                yield jump(other, call, differs)
                yield _beside(call, "call", results, Symbol(callee.name), arguments)
                yield jump(done, call)
                yield other
        yield _beside(call, "trap")

    @cached_property
    def _address_taken(self) -> list[Function]:
        functions = self._module.functions
        variables = [*self._module.variables, *(v for f in functions.values() for v in f.variables)]
        names = {symbol.name for v in variables for _, symbol in v.initial_addresses}
        for function in functions.values():
            for item in function.body:
                if isinstance(item, Instruction) and item.opcode != "call":
                    names.update(symbol.name for symbol in symbols_in(item.operands))
        return [
            replace(function, name=name)  # an alias has an address of its own
            for name, function in functions.items()
            if name in names and not function.is_kernel
        ]

    def _instance(
        self, call: Instruction, callee: Function, depth: int
    ) -> Iterator[Instruction | Label]:
        if not _fits(call, callee):
            raise InputError(
                f"{self._module.name}:{call.line}: "
                f"the call does not fit the parameters of {quote(callee.name)}"
            )
        names = {v.name: self._copy(callee, v, depth) for v in callee.variables}
        renaming = _Renaming(f"@{self._number}", names)
        results, arguments = _results_and_arguments(call)
        for formal, actual in zip(callee.parameters, arguments, strict=False):
            if place := self._bind(callee, formal, actual, renaming):
                yield _move(call, formal.type, place, actual)
        for formal in callee.parameters[len(arguments) :]:
            names[formal.name] = self._copy(callee, formal, depth)
        returns = [
            _move(call, formal.type, actual, place)
            for formal, actual in zip(callee.results, results, strict=True)
            if (place := self._bind(callee, formal, actual, renaming))
            and not isinstance(actual, Discard)
        ]
        if allocates_on_stack(callee):
            height = Register(f"%stack@{self._number}", "u64")
            yield _beside(call, "stacksave.u64", height)
            returns.append(_beside(call, "stackrestore.u64", height))
        end = Label(f"end {self._number}")
        for item in callee.body:
            if isinstance(item, Label):
                yield Label(item.name + renaming.suffix)
                continue
            item = renaming.instruction(item, call)
            yield jump(end, item, item.guard) if item.opcode == "ret" else item
        yield end
        yield from returns

    def _bind(
        self, callee: Function, formal: Variable, actual: Operand, renaming: "_Renaming"
    ) -> Register | Symbol | None:
        """Where the callee has `formal`, or None if it uses the caller's variable itself."""
        if formal.space == "reg":
            return Register(formal.name + renaming.suffix, formal.type)
        if isinstance(actual, Symbol):
            renaming.variables[formal.name] = actual.name
            return None
        renaming.variables[formal.name] = self._copy(callee, formal, 0)
        return Symbol(renaming.variables[formal.name])

    def _copy(self, callee: Function, variable: Variable, depth: int) -> str:
        """Each call has its own parameters, and each depth of recursion its own stack frame."""
        copy = {"param": self._number, "local": depth}.get(variable.space, 0)
        key = callee.name, variable.name, copy
        if key not in self._copies:
            self._variables.append(self._names.claim_variable(variable))
            self._copies[key] = self._variables[-1].name
        return self._copies[key]


@dataclass
class _Renaming:
    suffix: str
    variables: dict[str, str]

    def instruction(self, instruction: Instruction, call: Instruction) -> Instruction:
        modifiers, guard = instruction.modifiers, instruction.guard
        if instruction.opcode in ("ld", "cvta") and "param" in modifiers:
            # That is what plain `.param` means in a device function.
            modifiers = tuple("param::func" if word == "param" else word for word in modifiers)
        return Instruction(
            instruction.opcode,
            modifiers,
            tuple(map(self._operand, instruction.operands)),
            guard and self._register(guard),
            instruction.line,
            instruction.source + call.source[-MAX_CALL_DEPTH:],
        )

    def _register(self, old: Register) -> Register:
        return Register(old.name + self.suffix, old.type, old.negated, old.selector)

    def _symbol(self, old: Symbol) -> Symbol:
        return Symbol(self.variables.get(old.name, old.name), old.offset)

    def _operand(self, operand: Operand) -> Operand:
        match operand:
            case Register():
                return self._register(operand)
            case Symbol():
                return self._symbol(operand)
            case Label():
                return Label(operand.name + self.suffix)
            case Group():
                return Group(tuple(map(self._operand, operand.items)))
            case Address(base=base):
                if base is not None:
                    base = self._symbol(base) if isinstance(base, Symbol) else self._register(base)
                return Address(base, operand.offset, tuple(map(self._operand, operand.coordinates)))
        return operand


def _results_and_arguments(call: Instruction) -> tuple[tuple[Operand, ...], tuple[Operand, ...]]:
    results, _, arguments = call.operands
    assert isinstance(results, Group) and isinstance(arguments, Group)
    return results.items, arguments.items


def _fits(call: Instruction, callee: Function) -> bool:
    results, arguments = _results_and_arguments(call)
    formals = callee.parameters
    may_omit_last = bool(formals) and formals[-1].size == 0
    return len(results) == len(callee.results) and (
        len(formals) - may_omit_last <= len(arguments) <= len(formals)
    )


def _move(call: Instruction, type: str, target: Operand, value: Operand) -> Instruction:
    if isinstance(target, Symbol):
        return _beside(call, f"st.param.{type}", Address(target), value)
    if isinstance(value, Symbol):
        return _beside(call, f"ld.param::func.{type}", target, Address(value))
    return _beside(call, f"mov.{type}", target, value)


def _beside(call: Instruction, mnemonic: str, *operands: Operand) -> Instruction:
    opcode, *modifiers = mnemonic.split(".")
    return Instruction(opcode, tuple(modifiers), operands, None, call.line, call.source)
