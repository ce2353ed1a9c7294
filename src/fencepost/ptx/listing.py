"""Writes the page that lists the instructions which have a decoder."""

from collections import defaultdict

from fencepost.ptx import families  # noqa: F401
from fencepost.ptx.decoding import DECODERS
from fencepost.ptx.variables import STACK_BYTES

NOT_EXECUTED = {
    "Textures and surfaces": "tex tld4 txq istypep suld sust sured suq",
    "Memory shared by several GPUs": "multimem",
    "Others": "discard spcompress spdecompress",
}
_OPENING = """\
<!-- Generated: python -m fencepost.ptx.listing > docs/instructions.md -->
# PTX instructions

A name below covers the forms that begin with it: `cp.async.bulk` includes `cp.async.bulk.tensor`.
A launch that reaches any other instruction, or a modifier that its decoder does not know, is
inconclusive, and the report names it. Nothing is skipped.

| Module in `fencepost.ptx` | Instructions |
|---|---|"""
_CLOSING = """
## Where the ISA leaves a choice

- A `wmma` fragment holds its elements as `mma` would. Only the alignment of each lane's own 32-bit
  or 64-bit access is checked, not the stricter one that the ISA asks of each row.
- `alloca` has {stack} KiB for each thread. An access beyond that is out of bounds.
- `call` runs any function of the same file, and the driver's `vprintf` and `__assertfail`.
- Sparse metadata that the ISA leaves undefined, such as two equal indices, is not reported.

## Not executed

Among others:

| Group | Instructions |
|---|---|"""

_FORMS = """
Nor are these forms, whose layouts the ISA's text does not give:

| Instruction | Forms |
|---|---|
| Tensor copies | Interleaving; rows narrower than their swizzle; `.im2col::w::128` with a halo |
| `tcgen05.mma.sp` | Metadata at an odd column; a sparsity selector of 2 or 3 |
"""


def _row(title: str, names: list[str]) -> str:
    return f"| {title} | {' '.join(f'`{name}`' for name in sorted(names))} |"


def page() -> str:
    by_module = defaultdict(list)
    for name, decoder in DECODERS.items():
        by_module[decoder.__module__.removeprefix("fencepost.ptx.")].append(name)
    executed = [_row(module, names) for module, names in sorted(by_module.items())]
    missing = [_row(group, names.split()) for group, names in NOT_EXECUTED.items()]
    return "\n".join(
        [_OPENING, *executed, _CLOSING.format(stack=STACK_BYTES >> 10), *missing, _FORMS]
    )


if __name__ == "__main__":
    print(page(), end="")
