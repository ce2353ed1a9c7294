import pytest

from fencepost.launch.errors import InputError
from fencepost.ptx.flow import arrange
from fencepost.ptx.limits import MAX_RECURSIVE_INSTRUCTIONS
from fencepost.ptx.syntax import Group, Immediate, Label, Symbol
from tests.ptx.front_end import inlined, instructions

FUNCTIONS = """
.func (.param .b32 out) fibonacci(.param .b32 in) {
  .reg .pred %p1; .reg .b32 %r<4>;
  .loc 1 7 0
  ld.param.b32 %r1, [in]; st.param.b32 [out], %r1; setp.lt.s32 %p1, %r1, 2; @%p1 ret;
  { .param .b32 x; .param .b32 y; add.s32 %r2, %r1, -1; st.param.b32 [x], %r2;
    call (y), fibonacci, (x); ld.param.b32 %r2, [y]; }
  add.s32 %r3, %r1, -2; call (%r3), fibonacci, (%r3);
  add.s32 %r1, %r2, %r3; st.param.b32 [out], %r1;
}
.func (.reg .b32 y) increment(.reg .b32 x) { add.s32 y, x, 1; ret; }
.func (.reg .b32 y) decrement(.reg .b32 x) { add.s32 y, x, -1; ret; }
.global .u64 table[2] = {increment, decrement};
.extern .func elsewhere(.param .b32 x);
"""


def run(body):
    """The kernel's %r1 at its end, by one thread."""
    body = arrange(inlined(body, before=FUNCTIONS)[1].body)
    places = {item: index for index, item in enumerate(body) if isinstance(item, Label)}
    values, position = {}, 0
    compute = {
        "mov.": lambda a: a,
        "add.": lambda a, b: a + b,
        "setp.lt": lambda a, b: a < b,
        "setp.ne": lambda a, b: a != b,
    }

    def value(operand):
        if isinstance(operand, Immediate):
            return operand.value
        return operand if isinstance(operand, Symbol) else values[operand.name]

    while True:
        item, position = body[position], position + 1
        if isinstance(item, Label) or (item.guard and value(item.guard) == item.guard.negated):
            continue
        if item.opcode in ("ret", "trap"):
            return values["%r1"] if item.opcode == "ret" else "trap"
        if item.opcode == "bra":
            position = places[item.operands[0]]
        else:
            (function,) = [f for prefix, f in compute.items() if item.mnemonic.startswith(prefix)]
            values[item.operands[0].name] = function(*map(value, item.operands[1:]))


def test_recursion_is_unrolled_evenly_up_to_its_limit():
    call = "call (%r1), fibonacci, (9);"
    assert run(call) == 34
    body = inlined(call, before=FUNCTIONS)[1].body
    assert len(body) < 1.2 * MAX_RECURSIVE_INSTRUCTIONS
    assert {i.operands[1] for i in instructions(body) if i.opcode == "call"} == {
        Symbol("fibonacci")
    }


@pytest.mark.parametrize(("guard", "result"), [("%p1", 6), ("!%p1", 5)])
def test_a_guarded_call(guard, result):
    call = f"@{guard} call (%r1), increment, (%r1);"
    assert run(f"mov.b32 %r1, 5; setp.ne.s32 %p1, %r1, 0; {call}") == result


@pytest.mark.parametrize(("pointer", "result"), [("increment", 6), ("decrement", 4), ("0", "trap")])
def test_an_indirect_call(pointer, result):
    assert run(f"mov.u64 %rd1, {pointer}; call (%r1), %rd1, (5), table;") == result


def test_a_call_without_a_body_stays_and_finds_its_arguments_in_local_memory():
    text = "ld.param.b32 %r1, [a]; { .param .b32 x; st.param.b32 [x], %r1; call elsewhere, (x); }"
    _, function = inlined(text, before=FUNCTIONS)
    body = instructions(function.body)
    assert [i.mnemonic for i in body] == ["ld.param.b32", "st.local.b32", "call"]
    assert body[2].operands == (Group(()), Symbol("elsewhere"), Group((Symbol("x"),)))
    assert [(v.name, v.space) for v in function.variables] == [("x", "local")]


def test_calls_share_a_static_variable_and_extend_the_source_stack():
    before = """.func f(.param .b8 s[8]) { .shared .b32 count; .reg .b32 r; .reg .b64 p;
        .loc 1 2 0
        mov.b64 p, s; ld.param.u8 r, [p+1]; red.shared.add.u32 [count], r; }"""
    call = "{ .param .b8 x[8]; st.param.b64 [x], 1; call f, (x); }"
    text = f".shared .b32 count;\n.loc 1 8 0\n{call}\n.loc 1 9 0\n{call}"
    _, function = inlined(text, before=before, after='.file 1 "a.cu"')
    body = instructions(function.body)
    first, second = [i for i in body if i.opcode == "red"]
    assert first.operands[0] == second.operands[0] and first.operands[0].base != Symbol("count")
    assert [[place.line for place in i.source] for i in (first, second)] == [[2, 8], [2, 9]]
    assert {i.modifiers[0] for i in body if i.opcode in ("ld", "st")} == {"local"}


def test_a_call_that_does_not_fit():
    with pytest.raises(InputError, match="does not fit the parameters of 'increment'"):
        inlined("call increment;", before=FUNCTIONS)
