"""Explicit SIMD. Running a Python function on `Vector`s records its operations as LLVM IR.

It compiles in milliseconds where Numba takes tenths of a second, which suits the hundreds of
small variants that an instruction set has. Integers wrap at their own width.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from fencepost.native.function import Compiled


class Kind(NamedTuple):
    family: Literal["unsigned", "signed", "float"]
    bits: int

    def __repr__(self) -> str:
        return f"{self.family[0]}{self.bits}"

    @property
    def llvm(self) -> Any:
        if self.family == "float":
            return {16: ir.HalfType, 32: ir.FloatType, 64: ir.DoubleType}[self.bits]()
        return ir.IntType(self.bits)


BOOL, U8, U16, U32, U64, U128 = (Kind("unsigned", bits) for bits in (1, 8, 16, 32, 64, 128))
S8, S16, S32, S64, S128 = (Kind("signed", bits) for bits in (8, 16, 32, 64, 128))
F16, F32, F64 = (Kind("float", bits) for bits in (16, 32, 64))

_HAS_AVX512 = llvm.get_host_cpu_features().get("avx512f", False)
REGISTER_FILE_BITS = 32 * 512 if _HAS_AVX512 else 16 * 256

_builders: list[Any] = []


def _builder() -> Any:
    return _builders[-1]


def _arithmetic(unsigned: str, signed: str, floating: str = "", swap: bool = False) -> Any:
    def operator(self: "Vector", other: "Operand") -> "Vector":
        name = {"unsigned": unsigned, "signed": signed, "float": floating}[self.kind.family]
        values = self.value, self.like(other).value
        return Vector(getattr(_builder(), name)(*values[:: -1 if swap else 1]), self.kind)

    return operator


def _comparison(symbol: str) -> Any:
    def operator(self: "Vector", other: "Operand") -> "Vector":
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = floating if self.kind.family == "float" else f"icmp_{self.kind.family}"
        return Vector(getattr(_builder(), name)(symbol, self.value, self.like(other).value), BOOL)

    return operator


Binary = Callable[["Vector", "Operand"], "Vector"]


class Vector:
    """Lanes of one kind. Comparisons follow IEEE 754; `//` and `%` truncate, as in C.

    As in LLVM, a shift by the width or more, division by zero and a float too large for the
    integer it is converted to are undefined: rule them out first.
    """

    def __init__(self, value: Any, kind: Kind) -> None:
        self.value, self.kind = value, kind

    def __len__(self) -> int:
        return int(self.value.type.count)

    def __bool__(self) -> bool:
        raise TypeError("a vector is not known until it runs: use select")

    __add__: Binary = _arithmetic("add", "add", "fadd")
    __sub__: Binary = _arithmetic("sub", "sub", "fsub")
    __rsub__: Binary = _arithmetic("sub", "sub", "fsub", swap=True)
    __mul__: Binary = _arithmetic("mul", "mul", "fmul")
    __truediv__: Binary = _arithmetic("", "", "fdiv")
    __rtruediv__: Binary = _arithmetic("", "", "fdiv", swap=True)
    __floordiv__: Binary = _arithmetic("udiv", "sdiv")
    __mod__: Binary = _arithmetic("urem", "srem")
    __and__: Binary = _arithmetic("and_", "and_")
    __or__: Binary = _arithmetic("or_", "or_")
    __xor__: Binary = _arithmetic("xor", "xor")
    __lshift__: Binary = _arithmetic("shl", "shl")
    __rlshift__: Binary = _arithmetic("shl", "shl", swap=True)
    __rshift__: Binary = _arithmetic("lshr", "ashr")
    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__
    __lt__: Binary = _comparison("<")
    __le__: Binary = _comparison("<=")
    __gt__: Binary = _comparison(">")
    __ge__: Binary = _comparison(">=")
    __eq__: Binary = _comparison("==")  # type: ignore[assignment]
    __ne__: Binary = _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Vector":
        negate = _builder().fneg if self.kind.family == "float" else None
        return Vector(negate(self.value), self.kind) if negate else 0 - self

    def __invert__(self) -> "Vector":
        return self ^ -1

    def __abs__(self) -> "Vector":
        if self.kind.family == "float":
            return intrinsic("fabs", self)
        return intrinsic("abs", self, False) if self.kind.family == "signed" else self

    def is_nan(self) -> "Vector":
        return self != self

    def as_bits(self) -> "Vector":
        return self.view(Kind("unsigned", self.kind.bits))

    def as_signed(self) -> "Vector":
        return self.view(Kind("signed", self.kind.bits))

    def like(self, other: "Operand") -> "Vector":
        """A number as a vector of this kind and length."""
        if isinstance(other, Vector):
            assert other.value.type == self.value.type, f"{self.kind} and {other.kind} differ"
            return other
        return constant([other] * len(self), self.kind)

    def to(self, kind: Kind) -> "Vector":
        """Converts the value: integers wrap, floats round to nearest or toward zero integers."""
        source = self.kind
        if source.llvm == kind.llvm:
            return Vector(self.value, kind)
        if "float" not in (source.family, kind.family):
            widen = "sext" if source.family == "signed" else "zext"
            name = widen if kind.bits > source.bits else "trunc"
        elif source.family == kind.family:
            name = "fpext" if kind.bits > source.bits else "fptrunc"
        else:
            name = (
                f"{source.family[0]}itofp" if kind.family == "float" else f"fpto{kind.family[0]}i"
            )
        return Vector(getattr(_builder(), name)(self.value, _type(kind, len(self))), kind)

    def view(self, kind: Kind) -> "Vector":
        """The same bits as another kind, in more or fewer lanes if its width differs."""
        lanes = len(self) * self.kind.bits // kind.bits
        return Vector(_builder().bitcast(self.value, _type(kind, lanes)), kind)

    def pick(self, lanes: Sequence[int], more: "Vector | None" = None) -> "Vector":
        """Lanes by index. Those of `more` are numbered after this vector's."""
        second = (self if more is None else more).value
        picked = _builder().shuffle_vector(self.value, second, constant(lanes, U32).value)
        return Vector(picked, self.kind)

    def repeat(self, lanes: int) -> "Vector":
        return self.pick([lane % len(self) for lane in range(lanes)])


Operand = Vector | int | float


def _type(kind: Kind, lanes: int) -> Any:
    return ir.VectorType(kind.llvm, lanes)


def constant(values: Sequence[int | float], kind: Kind) -> Vector:
    items = [float(v) if kind.family == "float" else int(v) % (1 << kind.bits) for v in values]
    return Vector(ir.Constant(_type(kind, len(items)), items), kind)


def select(condition: Vector, if_true: Operand, if_false: Operand) -> Vector:
    """At least one of the choices must be a vector."""
    model = if_true if isinstance(if_true, Vector) else if_false
    assert isinstance(model, Vector)
    choices = model.like(if_true).value, model.like(if_false).value
    return Vector(_builder().select(condition.value, *choices), model.kind)


def intrinsic(name: str, *operands: Vector | bool, result: Kind | None = None) -> Vector:
    """An LLVM intrinsic by its base name, such as `fma`, `ctlz` or `fptosi.sat`."""
    first = operands[0]
    assert isinstance(first, Vector)
    values = [o.value if isinstance(o, Vector) else BOOL.llvm(o) for o in operands]
    overloads = [first.kind] if result is None else [result, first.kind]
    suffixes = [f"v{len(first)}{'f' if k.family == 'float' else 'i'}{k.bits}" for k in overloads]
    symbol, module = ".".join(["llvm", name, *suffixes]), _builder().module
    signature = ir.FunctionType(_type(overloads[0], len(first)), [value.type for value in values])
    function = module.globals.get(symbol) or ir.Function(module, signature, symbol)
    return Vector(_builder().call(function, values), overloads[0])


def minimum(a: Vector, b: Operand) -> Vector:
    """`b` if either is NaN."""
    return select(a < b, a, b)


def maximum(a: Vector, b: Operand) -> Vector:
    """`b` if either is NaN."""
    return select(a > b, a, b)


def clamp(value: Vector, low: Operand, high: Operand) -> Vector:
    """NaN becomes `low`."""
    return minimum(maximum(value, low), high)


def fma(a: Vector, b: Operand, c: Operand) -> Vector:
    return intrinsic("fma", a, a.like(b), a.like(c))


def concatenate(parts: Sequence[Vector]) -> Vector:
    """Joins a power of two of equally long vectors."""
    if len(parts) == 1:
        return parts[0]
    low, high = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return low.pick(range(2 * len(low)), high)


def permute(vector: Vector, indices: Vector) -> Vector:
    """Lanes by indices that are known only at run time, taken modulo 32, of a vector of 32."""

    def look_up(table: Vector, part: Vector) -> Vector:  # LLVM makes this one instruction
        builder, result = _builder(), table.value
        for lane in map(U32.llvm, range(16)):
            value = builder.extract_element(table.value, builder.extract_element(part.value, lane))
            result = builder.insert_element(result, value, lane)
        return Vector(result, table.kind)

    low, high, halves = vector.pick(range(16)), vector.pick(range(16, 32)), []
    for part in (indices.pick(range(16)), indices.pick(range(16, 32))):
        halves.append(select(part & 16 == 0, look_up(low, part & 15), look_up(high, part & 15)))
    return concatenate(halves)


def _pointer(address: Vector, pointee: Any) -> Any:
    scalar = _builder().extract_element(address.value, U32.llvm(0))
    return _builder().inttoptr(scalar, pointee.as_pointer())


def load(address: Vector, kind: Kind, lanes: int = 1) -> Vector:
    """Addresses are one-lane S64 vectors."""
    return Vector(_builder().load(_pointer(address, _type(kind, lanes)), align=1), kind)


def store(address: Vector, vector: Vector) -> None:
    _builder().store(vector.value, _pointer(address, vector.value.type), align=1)


@contextlib.contextmanager
def when(condition: Vector) -> Iterator[None]:
    """Runs the block if a one-lane condition holds. Its values do not outlive it."""
    with _builder().if_then(_builder().extract_element(condition.value, U32.llvm(0))):
        yield


def store_where(lanes: Vector, address: Vector, vector: Vector) -> None:
    """`lanes` has a bit for each of 32. Without mask registers it pays to skip the merge."""
    is_whole = lanes.to(S32) == -1 if not _HAS_AVX512 else constant([0], BOOL)
    with when(is_whole):
        store(address, vector)
    with when(~is_whole):
        old = load(address, vector.kind, len(vector))
        store(address, select(lanes.to(U32).view(BOOL), vector, old))


def spill(parts: Sequence[Vector]) -> Vector:
    """The address of a copy of the vectors, end to end, that lasts until the function returns."""
    size = len(parts[0]) * parts[0].kind.bits // 8
    with _builder().goto_entry_block():
        room = _builder().alloca(ir.ArrayType(U8.llvm, size * len(parts)))
    room.align = 64
    address = Vector(_builder().bitcast(_builder().ptrtoint(room, S64.llvm), _type(S64, 1)), S64)
    for number, part in enumerate(parts):
        store(address + number * size, part)
    return address


def repeat(
    count: Vector,
    step: Callable[[Vector, list[Vector]], list[Vector]],
    start: Sequence[Vector] = (),
) -> list[Vector]:
    """A loop that passes `step` its index and last results. It runs at least once."""
    builder = _builder()
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    initial = [count.like(0), *start]
    index, *carried = (Vector(builder.phi(v.value.type), v.kind) for v in initial)
    following = [index + 1, *step(index, carried)]
    for phi, first, later in zip([index, *carried], initial, following, strict=True):
        phi.value.add_incoming(first.value, before)
        phi.value.add_incoming(later.value, builder.block)
    again = builder.extract_element((following[0] < count).value, U32.llvm(0))
    after = builder.append_basic_block()
    builder.cbranch(again, body, after)
    builder.position_at_end(after)
    return following[1:]


class Traced(Compiled[..., int]):
    """A function whose parameters, integers or pointers, reach `body` as one-lane S64 vectors.

    `name` must tell apart everything that `body` closes over. `module` is where it was written.
    """

    def __init__(
        self, name: str, module: str, parameters: list[Any], body: Callable[..., Vector | None]
    ) -> None:
        super().__init__(f"{module}.{name}", module, parameters, int)
        self.body = body

    def build(self) -> llvm.ModuleRef:
        module, word = ir.Module(), S64.llvm
        signature = ir.FunctionType(word, [word] * len(self.parameters))
        function = ir.Function(module, signature, self.symbol)
        _builders.append(builder := ir.IRBuilder(function.append_basic_block()))
        try:
            words = (Vector(builder.bitcast(a, _type(S64, 1)), S64) for a in function.args)
            result = self.body(*words)
            builder.ret(word(0) if result is None else builder.bitcast(result.to(S64).value, word))
        finally:
            _builders.pop()
        return llvm.parse_assembly(str(module))


def traced(body: Callable[..., Vector | None], *parameters: Any) -> Traced:
    return Traced(body.__name__, body.__module__, list(parameters), body)
