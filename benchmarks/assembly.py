"""PTX that Triton cannot produce: lanes that really diverge, and a very long file."""

_KERNEL = """.version 8.0
.target sm_80
.address_size 64
.visible .entry {name}(.param .u64 out)
.reqntid 128
{{
  .reg .pred %p<3>;
  .reg .b32 %r<{registers}>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %tid.x;
  mov.u32 %r1, %ctaid.x;
  mad.lo.u32 %r0, %r1, 128, %r0;
  ld.param.u64 %rd1, [out];
  mad.wide.u32 %rd2, %r0, 4, %rd1;
{body}
  ret;
}}
"""

COLLATZ = _KERNEL.format(
    name="collatz",
    registers=4,
    body="""
  add.u32 %r1, %r0, 2;
  mov.u32 %r2, 0;
AGAIN:
  and.b32 %r3, %r1, 1;
  setp.eq.u32 %p1, %r3, 0;
  @%p1 bra EVEN;
  mad.lo.u32 %r1, %r1, 3, 1;
  bra COUNT;
EVEN:
  shr.u32 %r1, %r1, 1;
COUNT:
  add.u32 %r2, %r2, 1;
  setp.ne.u32 %p2, %r1, 1;
  @%p2 bra AGAIN;
  st.global.u32 [%rd2], %r2;""",
)


def long_file(lines: int) -> str:
    forms = ("add.u32 {}, {}, {n};", "xor.b32 {}, {}, %r0;", "mad.lo.u32 {}, {}, 3, %r1;")
    body = [forms[n % 3].format(f"%r{n + 2}", f"%r{n + 1}", n=n % 64) for n in range(lines)]
    body.append(f"st.global.u32 [%rd2], %r{lines + 1};")
    return _KERNEL.format(name="long", registers=lines + 2, body="\n".join(body))
