"""One form of an instruction, and the kernel that runs many of them over seeded inputs."""

import itertools
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fencepost.engine import run_launch
from tests.instructions.number_types import Integer, type_named
from tests.launching import make_launch

THREADS = 384
BLACKWELL = "sm_100a sm_103a sm_120a"
_OPERAND = re.compile(r"([=$])(\w+)")


@dataclass(frozen=True)
class Form:
    text: str
    """PTX in which `=s32` stands for a result of that type, and `$s32` for a source."""
    reference: Callable
    """From one thread's sources to its result, or a list of them. None is unspecified."""
    targets: str = "sm_80"
    """Alternatives. A target with no suffix includes all later ones."""
    version: str = "8.8"
    tolerance: Callable | None = None
    """The ISA's bound on the absolute error, given the true result and the sources."""

    threads: ClassVar = THREADS

    def types(self, role):
        return [type_named(name) for mark, name in _OPERAND.findall(self.text) if mark == role]

    def sources(self):
        """The bits of each thread's sources: every pair of edge values, then random ones."""
        rng, types = random.Random(self.text), self.types("$")
        pairs = itertools.product(*(type.edges() for type in types[:2]))
        rows = [[*pair, *(rng.choice(type.edges()) for type in types[2:])] for pair in pairs]
        rows += ([type.random(rng) for type in types] for _ in range(self.threads - len(rows)))
        return rows

    def expected(self, rows):
        """Each thread's results, from the values of its sources."""
        results = [self.reference(*row) for row in rows]
        return [result if isinstance(result, list) else [result] for result in results]

    def values(self, role, rows):
        types = self.types(role)
        return [[type.decode(bits) for type, bits in zip(types, row, strict=True)] for row in rows]

    def faults(self, results, peer=None):
        """Describes wrong results. Exact ones must also equal a `peer`'s, but for NaN payloads."""
        sources = self.values("$", self.sources())
        expected, actual = self.expected(sources), self.values("=", results)
        peers = self.values("=", peer) if peer and not self.tolerance else actual
        for row, *outcomes in zip(sources, expected, actual, peers, strict=True):
            for type, wanted, got, other in zip(self.types("="), *outcomes, strict=True):
                if not self._agree(type, wanted, got, other, row):
                    also = f" (the peer has {other})" if peer else ""
                    yield f"{self.text} of {row} is {got}{also}, not {wanted}"

    def _agree(self, type, wanted, got, other, sources):
        if wanted is None:
            return True
        if isinstance(got, tuple):
            elements = zip(wanted, got, other, strict=True)
            return all(self._agree(type.element, *three, sources) for three in elements)
        if isinstance(type, Integer):
            return got == other == (type.wrap(wanted) if type.unit == 1 else wanted)
        if self.tolerance and math.isfinite(wanted) and wanted != 0:
            return abs(got - wanted) <= self.tolerance(wanted, *sources)
        return repr(got) == repr(other) == repr(float(wanted))


def each(function):
    """Applies a reference to the elements of packed sources in turn."""
    return lambda *a: tuple(map(function, *a)) if isinstance(a[0], tuple) else function(*a)


def uniform(mnemonic, type, arity, reference, *options, **keywords):
    """A form whose result and sources all have the type that ends its mnemonic."""
    text = f"{mnemonic}.{type} ={type}" + f", ${type}" * arity
    return Form(text, each(reference), *options, **keywords)


class Batch:
    """A kernel with one argument: a table with a row of 8-byte cells for each operand."""

    def __init__(self, forms):
        self.forms, (self.threads,) = forms, {form.threads for form in forms}
        self.result_rows, cells, blocks = [], [], []
        for form in forms:
            first, columns = len(cells), zip(*form.sources(), strict=True)
            roles = [role for role, _ in _OPERAND.findall(form.text)]
            cells += [next(columns) if role == "$" else [0] * self.threads for role in roles]
            self.result_rows.append([n for n, role in enumerate(roles, first) if role == "="])
            blocks.append(self._block(form, first))
        self.table = np.array(cells, np.uint64)
        self.targets, self._body = forms[0].targets.split(), "\n".join(blocks)

    def text(self, target):
        return _KERNEL.format(version=self.forms[0].version, target=target, body=self._body)

    def run(self, execute, target):
        """The table after `execute` has run the kernel's launch."""
        table = self.table.copy()
        execute(make_launch(self.text(target), table, block=self.threads))
        return table

    def _block(self, form, first_row):
        before, after = [], []

        def register(match):
            role, bits, row = match[1], type_named(match[2]).bits, first_row + len(before)
            name, cell = f"%v{row}", f"[%cells + {8 * self.threads * row}]"
            if bits == 1:
                load = f"ld.global.b32 %bit, {cell}; setp.ne.b32 {name}, %bit, 0;"
                store = f"selp.b32 %bit, 1, 0, {name}; st.global.b32 {cell}, %bit;"
            else:
                load = f"ld.global.b{bits} {name}, {cell};"
                store = f"st.global.b{bits} {cell}, {name};"
            declaration = f".reg .{'pred' if bits == 1 else f'b{bits}'} {name}; "
            before.append(declaration + load * (role == "$"))
            after.append(store * (role == "="))
            return name

        statement = _OPERAND.sub(register, form.text)
        return "\n".join(["{", *before, statement + ";", *filter(None, after), "}"])

    def faults(self, table, peer=None):
        """The first wrong result of each form, in a table that the kernel has filled."""
        found = []
        for form, rows in zip(self.forms, self.result_rows, strict=True):
            results = [None if t is None else t[rows].T.tolist() for t in (table, peer)]
            found += itertools.islice(form.faults(*results), 1)
        return found


_KERNEL = """.version {version}
.target {target}
.address_size 64
.visible .entry forms(.param .u64 table)
{{
.reg .b64 %cells;
.reg .b32 %bit;
ld.param.u64 %cells, [table];
cvta.to.global.u64 %cells, %cells;
mov.u32 %bit, %tid.x;
mad.wide.u32 %cells, %bit, 8, %cells;
{body}
ret;
}}
"""


def on_executor(launch):
    result = run_launch(launch)
    assert (result.findings, result.gaps) == ((), ())


def faults_against_gpu(batch, gpu):
    target = gpu.choose_target(batch.targets)
    return batch.faults(batch.run(gpu.run, target), peer=batch.run(on_executor, target))
