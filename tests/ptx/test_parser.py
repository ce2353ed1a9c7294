import random
import re
import struct

import pytest

from fencepost.findings.model import SourceLine
from fencepost.launch.errors import InputError
from fencepost.ptx.allocation import allocate_registers
from fencepost.ptx.calls import inline_calls
from fencepost.ptx.dataflow import Dataflow
from fencepost.ptx.flow import arrange
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.signature import signature
from fencepost.ptx.syntax import Address, Discard, Group, Immediate, Register, Special, Symbol
from tests.ptx.front_end import HEADER, instructions, kernel, kernel_text, parse_text

R1, R2, RD1 = Register("%r1", "b32"), Register("%r2", "b32"), Register("%rd1", "b64")

PROGRAM = f"""// made by a compiler
{HEADER}
.extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);
.extern .shared .align 16 .b8 smem[];
.global .align 4 .s32 table[2][2] = {{{{1, -2}}, {{3}}}};
.func (.param .b32 out) twice(.param .b32 in) {{
  .reg .b32 %r<3>;
  .loc 1 3 1
  ld.param.b32 %r1, [in+0]; shl.b32 %r2, %r1, 1; st.param.b32 [out], %r2; ret;
}}
.global .u64 pointers[2] = {{twice, generic(table)+4}};
.visible .entry k(.param .u64 .ptr .global .align 1 a, .param .align 64 .b8 map[128])
.reqntid 128 .maxnreg 168 .language "ptx", 5
{{
  .reg .pred %p<3>; .reg .b32 %r<9>; .reg .b64 %rd<4>; .reg .v2 .f32 v;
  .local .align 8 .b8 depot[16];
  .loc 1 10 2
  ld.param.u64 %rd1, [a]; /* a comment
  of two lines */ mov.u32 %r1, smem;
  .loc 1 5 2, function_name $L__info0+2, inlined_at 1 10 2
  .loc_intermediate 1 1 1
  ld.global.L2::128B.v2.b32 {{%r2, _}}, [ %rd1 + -8 ];
  st.shared.v2.b32 [%r1+4], {{%r2, 0f3F800000}};
  {{ .reg .pred done;
  WAIT: mbarrier.try_wait.parity.shared::cta.b64 done, [%r1], (1 << 2) & 1; @!done bra WAIT; }}
  cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
    [%r1], [map, {{%r2}}], [smem+8];
  ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r4}}, [%r1];
  wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {{%r5, %r6}}, %rd1, %rd1, 1, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; bar.sync 0;
  cases: .branchtargets ONE, TWO;
  brx.idx %r2, cases;
ONE:
  .pragma "nounroll";
  {{ .param .b32 p; .param .b32 q; st.param.b32 [p], %r2;
  shape: .callprototype (.param .b32 _) _ (.param .b32 _);
  call (q), %rd1, (p), shape; ld.param.b32 %r3, [q]; }}
  cvta.local.u64 %rd2, depot; st.u32 [%rd2], %r3; atom.add.u32 %r3, [%rd1], WARP_SZ;
TWO:
  shfl.sync.idx.b32 %r3|%p1, %r3, %tid.x, 31, -1; mov.f32 v.x, 1.5;
  @%p1 bra ONE;
  ret;
}}
.file 1 "dir/a.cu", 0, 0
.section .debug_str {{ $L__info0: .b8 95, 0 }}
.nv_intermediate_source_section {{ .code_block {{ .ir_name: "TileIR" .sourceFileName: 1
.source_begin f() {{ " /* }} .source_end }} }}
"""


def summary(module):
    body = instructions(module.functions["k"].body)
    return module.variables, [(i.mnemonic, i.operands, i.guard, i.line, i.source) for i in body]


def test_reads_a_whole_program():
    module = parse_text(PROGRAM)
    assert (module.version, module.target) == ((8, 8), "sm_100a")
    assert [bool(f.body) for f in module.functions.values()] == [False, True, True]
    k = module.functions["k"]
    assert (k.reqntid, k.maxnreg) == ((128, 1, 1), 168)
    assert [(p.size, p.align, p.is_pointer) for p in k.parameters] == [(8, 8, 1), (128, 64, 0)]
    load = instructions(k.body)[2]
    assert load.modifiers == ("global", "L2::128B", "v2", "b32")
    assert "ld.global.L2" in PROGRAM.splitlines()[load.line - 1]
    assert load.source == (SourceLine("dir/a.cu", 5), SourceLine("dir/a.cu", 10))


@pytest.mark.parametrize(
    "saved", [PROGRAM.replace("\n", "\r\n"), "\ufeff" + PROGRAM, PROGRAM + "// \ufffd\n\0"]
)
def test_a_file_means_the_same_however_it_was_saved(saved):
    assert summary(parse_text(saved)) == summary(parse_text(PROGRAM))


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("!%p1", Register("%p1", "pred", negated=True)),
        ("%r1.b2", Register("%r1", "b32", selector="b2")),
        ("%ctaid.y", Special("%ctaid.y")),
        ("_", Discard()),
        ("%r1|%p1", Group((R1, Register("%p1", "pred")))),
        ("{ %r1, 0 }", Group((R1, Immediate(0)))),
        ("[%rd1+-4]", Address(RD1, -4)),
        ("[%rd1 - 4*2 + 0x10]", Address(RD1, 8)),
        ("[%rd1+010]", Address(RD1, 8)),
        ("[a+4]", Address(Symbol("a"), 4)),
        ("[256]", Address(None, 256)),
        ("[%rd1, {%r1, %r2}]", Address(RD1, 0, (R1, R2))),
        ("a+8", Symbol("a", 8)),
        ("WARP_SZ", Immediate(32)),
        ("0b101U", Immediate(5)),
        ("1 + 2 * 3 << 1", Immediate(14)),
        ("-7 / 2", Immediate(-3)),
        ("-1 < 1U", Immediate(0)),
        ("-8 >> 1", Immediate(-4)),
        ("~0 >> 60", Immediate(15)),
        ("(.s64) ~0", Immediate(-1)),
        ("!0 && 2 ? 7 % 4 : 9", Immediate(3)),
        ("1.5e1 / .5", Immediate(30.0)),
        ("-0f3F800000", Immediate(0xBF800000, 32)),
        ("0d3FF0000000000000", Immediate(0x3FF << 52, 64)),
    ],
)
def test_operands(text, operand):
    assert kernel(f"future.op %r2, {text};").body[0].operands == (R2, operand)


def test_each_scope_has_its_own_names():
    block = "{ .reg .b32 %r1; .shared .b32 s; bra L; L: mov.b32 %r1, s; bra OUT; }"
    body = kernel(f"{block}\n{block}\nL: OUT: mov.b32 %r1, 0;").body
    moves = [i for i in instructions(body) if i.opcode == "mov"]
    assert len({i.operands[0] for i in moves}) == len({i.operands[1] for i in moves}) == 3
    assert [body[n].operands[0] for n in (0, 3, 4, 7)] == [body[n] for n in (1, 9, 5, 9)]
    assert len({body[1], body[5], body[8]}) == 3


def test_a_vector_register_is_its_components():
    first, second = kernel(".reg .v2 .f32 v; ld.v2.f32 v, [%rd1]; neg.f32 v.y, v.r;").body
    assert first.operands[0].items == second.operands[::-1]


def test_source_lines_follow_inlining_and_survive_line_zero():
    body = kernel(
        """.loc 1 30 1
        .loc 2 20 1, function_name f, inlined_at 1 30 1
        .loc 2 10 1, function_name g, inlined_at 2 20 1
        trap;
        .loc 1 0 1
        trap;""",
        after='.file 1 "caf\\303\\251 //.cu"\n.file 2 "lib" "b.h"',
    ).body
    stack = (SourceLine("lib/b.h", 10), SourceLine("lib/b.h", 20), SourceLine("café //.cu", 30))
    assert [i.source for i in body] == [stack, stack]


def test_inline_assembly_keeps_the_line_of_its_statement():
    body = kernel(
        """.loc 1 5 18
        // begin inline asm
        .loc 1 5 18
        trap;
        .loc 1 6 18
        trap;
        // end inline asm
        .loc 1 7 18
        trap;""",
        after='.file 1 "k.py"',
    ).body
    assert [i.source[0].line for i in body] == [5, 5, 7]


def test_a_debug_build_has_a_header_called_from_the_line_before():
    text = """.version 8.0\n.target sm_80, debug\n.address_size 64
        .entry k() { .loc 1 48 1\n.loc 2 80 1\n.loc 2 87 1\ntrap;\n.loc 1 49 1\ntrap; }
        .func f() { .loc 2 5 1\ntrap; }
        .file 1 "a.cu"\n.file 2 "cuda/include/h.h"
    """
    bodies = (function.body for function in parse_text(text).functions.values())
    lines = [[frame.line for frame in i.source] for body in bodies for i in body]
    assert lines == [[87, 48], [49], [5]]


def test_initializers():
    packed = ", ".join(f"0xFF{'00' * byte}(generic(x))" for byte in range(8))
    text = f""".global .s16 x[][2] = {{{{1, -1}}, {{2}}}};
        .const .f32 y[3] = {{0f3F800000, 2}};
        .global .u64 p[2] = {{x+2, generic(y)}};
        .global .u8 s[9] = {{7, {packed}}};"""
    x, y, p, s = parse_text(HEADER + text).variables
    assert (x.size, x.initial) == (8, struct.pack("<4h", 1, -1, 2, 0))
    assert y.initial == struct.pack("<3f", 1, 2, 0)
    assert p.initial_addresses == ((0, Symbol("x", 2)), (8, Symbol("y", is_generic=True)))
    assert s.initial_addresses == ((1, Symbol("x", is_generic=True)),)


def dumped(*modules):
    banner = "\nFatbin {} code:\n================\narch = sm_100a\ncompressed\nptxasOptions = \n\n"
    return "".join(banner.format("elf") + banner.format("ptx") + module for module in modules)


def test_the_modules_of_a_dump_keep_their_own_variables_and_lines():
    first = kernel_text("mov.u64 %rd1, $str;", before=".global .b8 $str[1] = {1};")
    text = dumped(first, first.replace("k(", "other(").replace("{1}", "{2}"))
    module = parse_text(text)
    values = {variable.name: variable.initial for variable in module.variables}
    moves = [function.body[0] for function in module.functions.values()]
    assert [values[move.operands[1].name] for move in moves] == [b"\1", b"\2"]
    assert [text.splitlines()[move.line - 1][:3] for move in moves] == ["mov", "mov"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: there is no PTX"),
        ("\nimport torch", "2: not PTX: it starts with 'import'"),
        ("\x7fELF\2\1", "1: a binary, not PTX; get that with `cuobjdump -ptx`"),
        (HEADER.replace("64", "32"), "3: 32-bit addresses"),
        (dumped(HEADER, HEADER.replace("100a", "80")), "33: it has PTX for both sm_100a and sm_80"),
        (kernel_text("add.s32 %r1, %r")[:-3], "6: the file ends inside a function"),
        (HEADER + ".entry k(.param", "4: expected a type, found the end of the file"),
        (kernel_text("mov.b32 %r20, 0;"), "6: the register '%r20' is not declared"),
        (kernel_text("{ .reg .b32 x; }\nmov.b32 x, 0;"), "7: the name 'x' is not declared"),
        (kernel_text("bra L;\n{ L: ret; }"), "6: the label 'L' is not defined"),
        (kernel_text("L:\nL: ret;"), "7: the label 'L' is defined twice"),
        (kernel_text("@%r1 ret;"), "6: the guard '%r1' is not a predicate"),
        (kernel_text("mov.b32 %r1, 0\nret;"), "6: expected ',' or ';', found 'ret'"),
        (kernel_text("mov.b32 %r1, \x1b[2J;"), r"6: expected a number, found '\x1b'"),
        (kernel_text("mov.b32 %r1, 1 / 0;"), "6: a constant is divided by zero"),
        (kernel_text("{" * 5000), "6: scopes are nested more than 64 deep"),
        (kernel_text(f"mov.b32 %r1, {'(' * 5000};"), "6: an expression is nested more than"),
        (kernel_text(".reg .b32 x<99999999999>;"), "6: more than 10,000,000 registers"),
        (HEADER + ".global .b8 x[1 << 31] = {1};", "4: initializers take more than 256 MiB"),
        (HEADER + ".global .b8 x[1] = {1, 2};", "4: 'x' has too many initial values"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match="^" + re.escape(f"k.ptx:{message}")):
        parse_text(text)


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("@!%p1 add.s32 %r1, %r2, 1", "%r1", "%r2 %p1"),
        ("setp.lt.and.s32 %p1|%p2, %r1, 0, !%p3", "%p1 %p2", "%r1 %p3"),
        ("addc.cc.u32 %r1, %r2, %r3", "%r1 %carry", "%r2 %r3 %carry"),
        ("st.v2.b32 [%rd1], {%r1, %r2}", "", "%rd1 %r1 %r2"),
        ("bar.sync %r1, %r2", "", "%r1 %r2"),
        ("barrier.red.or.pred %p1, %r1, %p2", "%p1", "%r1 %p2"),
        ("nanosleep.u32 %r1", "", "%r1"),
        ("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, %r2", "", "%r1 %r2"),
        ("tcgen05.ld.red.sync.aligned.x2.max.f32 {%r1, %r2}, %r3, [%r4]", "%r1 %r2 %r3", "%r4"),
        ("mbarrier.arrive.b64 %rd1, [%rd2], %r1", "%rd1", "%rd2 %r1"),
        ("mbarrier.pending_count.b64 %r1, %rd1", "%r1", "%rd1"),
        ("cp.async.bulk.tensor.1d [%r1], [%rd1, {%r2}], [%r3]", "", "%r1 %rd1 %r2 %r3"),
        ("wgmma.mma_async {%r1}, %rd1, %rd2, %p1", "%r1", "%r1 %rd1 %rd2 %p1"),
    ],
)
def test_registers_written_and_read(text, written, read):
    (instruction,) = kernel(text + ";").body
    assert [register.name for register in writes(instruction)] == written.split()
    assert [register.name for register in reads(instruction)] == read.split()


def run_front_end(text):
    module = parse_text(text)
    for function in module.functions.values():
        function = inline_calls(module, function) if function.is_kernel else None
        if function and function.body:
            body = arrange(function.body)
            allocate_registers(body, 1, set())
            dataflow = Dataflow(body, module.variables)
            signature(module, function, dataflow)
            dataflow.schedule_limits()
            dataflow.loads_behind(body[-1], control=True)
            dataflow.pinning(body[-1])


def mutated(text, rng):
    pieces = re.findall(r"[\w%$]+|\s+|.", text)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces))
        length = rng.choice((0, 1, 1, 1, 2, 3, 8))
        pieces[start : start + length] = rng.choices(pieces, k=rng.randint(0, 2))
    return "".join(pieces[: rng.randrange(len(pieces) * 20)])


def test_a_damaged_file_raises_nothing_but_input_errors():
    rng, refused = random.Random(1), 0
    for _ in range(1500):
        try:
            run_front_end(mutated(PROGRAM, rng))
        except InputError as error:
            assert re.fullmatch(r"k\.ptx:\d+: [ -~]+", str(error))
            refused += 1
    assert 500 < refused < 1450
