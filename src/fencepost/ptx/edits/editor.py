"""PTX as `fencepost fences` sees it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fencepost.edits.model import Dial, Edit, Editor, Remedy, Removal, Role, Statement
from fencepost.edits.pairing import split_barriers
from fencepost.edits.routes import Routes
from fencepost.findings.model import Finding
from fencepost.launch.model import Launch
from fencepost.machine.control_flow import reachable
from fencepost.ptx.edits.barriers import Barriers
from fencepost.ptx.edits.remedies import UNFINISHED, Remedies
from fencepost.ptx.edits.statements import read_statements
from fencepost.ptx.edits.waits import BULK, READ_ONLY, dials_of, queue_of
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.subject import parsed

_POLL = re.compile(r"mbarrier\.(?:try|test)_wait\S* ([^,|]+),.*")
_UNJUDGED = {
    r"(fence|membar)\.proxy\.alias": "aliased addresses are not simulated",
    r"(fence|membar)\.(\S+\.)?sys\b": "it may order accesses for the host or another GPU",
    r"fence\.proxy\.tensormap": "it may order a tensor map across launches",
    r"griddepcontrol": "it waits for the launch before this one",
}


def editor(launch: Launch) -> "PtxEditor":
    return PtxEditor(launch)


class PtxEditor(Editor):
    COMMENT = "//"

    def __init__(self, launch: Launch) -> None:
        module = parsed(launch.assembly)
        function = module.functions[launch.kernel]
        self._launch, self._kernel = launch, Kernel(module, function)
        statements, self.successors = read_statements(launch.assembly.text, module, function)
        self.statements = list(map(self._without_idle_strength, statements.values()))

    def _without_idle_strength(self, statement: Statement) -> Statement:
        """An atomic sum or bound whose result is not used gives the same in any order."""
        words = statement.site.instruction.split(".")
        if words[0] != "atom" or "exch" in words or "cas" in words:
            return statement
        kernel = self._kernel
        copies = (i for i in kernel.instructions if i.line == statement.site.asm_line)
        is_used = any(map(kernel.dataflow.is_used, copies))
        return statement if is_used else replace(statement, role=statement.role & ~Role.STRONG)

    def remedies(self, finding: Finding, routes: Routes) -> Iterator[Remedy]:
        return iter(Remedies(finding, routes, Barriers(self._kernel, self._launch, routes)))

    def counters(self, finding: Finding) -> set[str]:
        if finding.rule not in (*UNFINISHED, "proxy-fence-missing-cp-async"):
            return set()
        names = {queue.name for site in finding.sites if (queue := queue_of(site.instruction))}
        return names | {READ_ONLY} if BULK.name in names else names

    def dials(self, text: str) -> list[Dial]:
        return dials_of(text)

    def removals(self) -> Iterator[Removal]:
        arrivals, waits = list[int](), list[int]()
        for n, statement in enumerate(self.statements):
            text, removed = statement.text, Edit(statement, "instead", "")
            if text.startswith("barrier.cluster"):
                (waits if statement.role == Role.WAITS else arrivals).append(n)
            elif poll := _POLL.fullmatch(text):
                yield Removal((replace(removed, text=f"setp.eq.u32 {poll[1]}, 0, 0;"),))
            elif text.startswith("bar.warp.sync") and self._precedes_aligned(n):
                yield Removal((removed,), "it may bring lanes together for an .aligned instruction")
            elif _is_removable(statement):
                reasons = (why for start, why in _UNJUDGED.items() if re.match(start, text))
                yield Removal((removed,), next(reasons, ""))
        yield from map(Removal, split_barriers(self, arrivals, waits))

    def _precedes_aligned(self, start: int) -> bool:
        """The executor brings diverged lanes together by itself, which a GPU need not do."""
        mnemonics = [statement.site.instruction for statement in self.statements]
        others = {n for n, mnemonic in enumerate(mnemonics) if mnemonic == "bar.warp.sync"}
        ahead = reachable(self.successors, self.successors[start], others)
        return any(".aligned" in mnemonics[n] for n in ahead)


def _is_removable(statement: Statement) -> bool:
    """Not what also has a result."""
    words = statement.site.instruction.split(".")
    if words[0] in ("bar", "barrier"):
        return "red" not in words
    return statement.role in (Role.FENCES, Role.WAITS)
