import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import dump_tile, fill_tile, random_bits, registers
from tests.execution.layouts import TYPES

OPERATIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, new: np.where(old >= new, 0, old + 1),
    "dec": lambda old, new: np.where((old == 0) | (old > new), new, old - 1),
    "exch": lambda old, new: new,
}
SCALARS = """add.u32 add.u64 add.f32 add.f64 add.noftz.f16 add.noftz.bf16 add.noftz.f16x2 min.s32
    min.u64 max.u32 max.s64 and.b32 or.b64 xor.b32 inc.u32 dec.u32 exch.b64 exch.b128"""
VECTORS = "add.v4.f32 add.noftz.v2.bf16x2 min.noftz.v4.f16x2 max.noftz.v2.bf16"


def operands(type, size):
    """Two arrays of `size` bytes. Integers are often equal, or zero."""
    dtype = np.dtype(TYPES[type])
    shape = 2, size // dtype.itemsize
    if "f" in type:
        return np.random.default_rng(0).normal(size=shape).astype(dtype)
    old, new = random_bits(shape, dtype)
    old[::4], old[1::8] = new[::4], 0
    return old, new


@pytest.mark.parametrize(
    ("form", "space"),
    [(form, space) for form in SCALARS.split() for space in ("global", "shared")]
    + [(form, "global") for form in VECTORS.split()],
)
def test_atom_returns_the_old_value_and_stores_the_new(run, form, space):
    operation, *_, type = words = form.split(".")
    count = int(words[-2][1]) if words[-2][0] == "v" else 1
    element = type.removesuffix("x2").replace("b128", "b64")
    bits = 8 * np.dtype(TYPES[element]).itemsize * (1 if element == type else 2)
    size, vector = count * bits // 8, f".v{count}" * (count > 1)
    memory, new = operands(element, 32 * size)
    old, out = memory.copy(), np.zeros_like(memory)
    value = {16: "%h0", 32: "%r0", 64: "%x0", 128: "%wide"}[bits]
    value = registers(count).replace("%r", value[:2]) if vector else value
    body = f""".reg .b128 %wide; {fill_tile("memory", old.nbytes) * (space == "shared")}
    mov.u64 %x4, {"tile" if space == "shared" else "%memory"}; mad.wide.u32 %x4, %t, {size}, %x4;
    mad.wide.u32 %x5, %t, {size}, %new; mad.wide.u32 %x6, %t, {size}, %out;
    ld.global{vector}.b{bits} {value}, [%x5];
    atom.{space}.{form} {value}, [%x4], {value};
    st.global{vector}.b{bits} [%x6], {value};
    {dump_tile("memory", old.nbytes) * (space == "shared")}"""
    run(body, memory=memory, new=new, out=out)
    assert_array_equal(out, old)
    assert_array_equal(memory, OPERATIONS[operation](old, new))


@pytest.mark.parametrize(("bits", "name"), [(16, "%h"), (32, "%r"), (64, "%x")])
def test_cas_swaps_only_what_is_equal(run, bits, name):
    memory, guess = operands(f"b{bits}", 4 * bits)
    old, returned = memory.copy(), guess.copy()
    body = f"""mad.wide.u32 %x4, %t, {bits // 8}, %memory;
    mad.wide.u32 %x5, %t, {bits // 8}, %guess;
    ld.global.b{bits} {name}0, [%x5];
    atom.cas.b{bits} {name}0, [%x4], {name}0, 77;
    st.global.b{bits} [%x5], {name}0;"""
    run(body, memory=memory, guess=returned)
    assert_array_equal([returned, memory], [old, np.where(old == guess, 77, old)])


def test_every_thread_of_a_grid_draws_its_own_ticket(run):
    counters, out = np.zeros(2, np.uint32), np.zeros(5 * 70, np.uint32)
    body = """atom.global.add.u32 %r0, [%counters], 1; st.global.u32 [%my_out], %r0;
    red.global.add.u32 [%counters+4], %index;"""
    run(body, grid=5, block=70, counters=counters, out=out)
    assert sorted(out) == list(range(350))
    assert list(counters) == [350, sum(range(350))]


def test_only_global_float_sums_flush_subnormals(run):
    memory = np.ones((2, 1), np.uint32)
    body = """st.shared.u32 [tile], 1; red.shared.add.f32 [tile], 0f00000002;
    ld.shared.u32 %r0, [tile]; st.global.u32 [%memory], %r0;
    red.global.add.f32 [%memory+4], 0f00000002;"""
    run(body, block=1, memory=memory)
    assert_array_equal(memory, [[3], [0]])
