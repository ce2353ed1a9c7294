"""Good files for each target, from our own cases, and the damage that is done to them."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
_PIECE = re.compile(r'"[^"\n]*"|\s+|[\w%$]+(?:::\w+)?|.')
_NUMBERS = [sign + str((1 << bits) - less) for sign in ("", "-") for less in (0, 1)
            for bits in (0, 1, 2, 3, 5, 8, 10, 16, 31, 32, 63, 64, 200)]  # fmt: skip
_NUMBERS += ["9" * 400, "9" * 5000, "0x" + "f" * 5000, "|" * 3000, "(" * 3000, "-" * 3000]
_NUMBERS += ["1.5", "1e999", "0x", "08", "NaN", "null", "[]", "{}", '""', "\u0663"]
_WAVE_OPERANDS = [
    "v1",
    "v2",
    "v3",
    "-|v4|",
    "v5.h",
    "v[2:3]",
    "v[8:15]",
    "s4",
    "s[2:3]",
    "7",
    "0.5",
]
_WAVE_MODIFIERS = ["", "", "", " clamp", " op_sel:[0,1]", " neg_lo:[1,0,0]", " mul:2", " offset:8"]


def _ptx() -> Iterator[str]:
    from tests.instructions.catalogue import BATCHES
    from tests.instructions.form import Batch
    from tests.ptx.test_parser import PROGRAM
    from tests.rules.case import CASES

    yield PROGRAM
    yield (ROOT / "examples/pipeline.ptx").read_text()
    yield from (case.text("fixed") for case in CASES if case.path.suffix == ".ptx")
    for forms in BATCHES.values():
        yield from (Batch([form]).text("sm_120a") for form in forms[:: len(forms) // 4 + 1])


def _gfx1250() -> Iterator[str]:
    from fencepost.amdgcn.kernel import DECODERS
    from tests.amdgcn.assembling import assemble
    from tests.amdgcn.test_rules import CASES, MACROS
    from tests.fences.test_gfx1250 import KERNEL

    yield KERNEL
    yield assemble('.file 1 "src" "a.py"\n.loc 1 7 3 ; a.py:7:3 @[ b.py:41:9 ]\ns_trap 2')
    for case in CASES:
        lines = (line.lstrip("+- ") for line in case.values[-1].splitlines())
        yield assemble("\n".join(MACROS.get(line, line) for line in lines), "global_buffer")
    rng, names = random.Random(0), sorted(DECODERS)
    for first in range(0, len(names), 8):
        lines = (
            f"{name} {', '.join(rng.choices(_WAVE_OPERANDS, k=rng.randint(1, 4)))}"
            + rng.choice(_WAVE_MODIFIERS)
            for name in names[first : first + 8]
        )
        yield assemble("\n".join(lines), "global_buffer", "by_value")


def _launch() -> Iterator[str]:
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/launch-files.md").read_text(), re.S)
    document = json.loads(example[1]) | {"block": "32,4", "sms": 2, "cooperative": False}
    tensor_map = {
        **{"data_type": "f32", "box_dim": [4, 4], "swizzle": "none", "oob_fill": "nan"},
        **{"global_address": {"buffer": "a"}, "global_dim": [8, 8], "global_strides": [32]},
        **{"element_strides": [1, 2], "interleave": "none", "tensor_rank": 2},
    }
    for buffer in (
        {"zeros": 4096, "address": "0x7f0000000000"},
        {"file": "a.npy"},
        {"file": "data.safetensors", "tensor": "a"},
        {"values": [{"buffer": "offsets", "offset": 4}, "bf16:0.5", {"bytes": "00ff"}]},
        {"values": [{"tensor_map": tensor_map}]},
    ):
        buffers = document["buffers"] | {"a": buffer}
        changes = {"kernel": "k", "buffers": buffers, "dependent_buffers": ["a"]}
        yield json.dumps(document | changes, indent=1)


_SEEDS = {"ptx": _ptx, "gfx1250": _gfx1250, "launch": _launch}


class Seeds:
    def __init__(self, target: str) -> None:
        self.texts = list(_SEEDS[target]())
        self._lines = sorted({line for text in self.texts for line in text.splitlines(True)})
        self._words: dict[str, list[str]] = {}
        for word in sorted({word for text in self.texts for word in _PIECE.findall(text)}):
            self._words.setdefault(_kind(word), []).append(word)
        self._words["number"] += _NUMBERS

    def damaged(self, text: str, rng: random.Random) -> str:
        """Changes whole words and lines, so that most results get past the first syntax check."""
        lines = text.splitlines(True) or [""]
        at = rng.randrange(len(lines))
        if rng.random() < 0.4:
            lines.insert(at, rng.choice(rng.choice((lines, self._lines))))
        pieces = _PIECE.findall(lines[at])
        if words := [n for n, piece in enumerate(pieces) if not piece.isspace()]:
            start = rng.choice(words)
            if rng.random() < 0.6:
                pieces[start] = rng.choice(self._words.get(_kind(pieces[start]), pieces))
            else:
                others = rng.choices(rng.choice((pieces, _NUMBERS)), k=rng.randint(0, 2))
                pieces[start : start + rng.choice((0, 1, 2, 3, 99))] = others
        lines[at] = "".join(pieces)
        return "".join(lines)


def _kind(word: str) -> str:
    if word[0].isalpha():
        return "long name" if "_" in word else "name"
    return "number" if word[0].isdigit() else word[0]
