"""gfx1250 assembly as `fencepost fences` sees it."""

from collections.abc import Iterator

from fencepost.amdgcn.edits.statements import read_statements
from fencepost.amdgcn.edits.waits import ALU_FIELDS, alu_fields, counters_of, dials_of, wait_for
from fencepost.amdgcn.parser import parse
from fencepost.edits.model import Dial, Edit, Editor, Edits, Remedy, Removal, Role
from fencepost.edits.pairing import split_barriers
from fencepost.edits.routes import Routes
from fencepost.findings.model import Finding, Site
from fencepost.launch.model import Launch

_CONFLICTS = ("waitcnt-missing", "async-dest-not-ready", "async-source-overwritten", "data-race")
_BARRIER = "s_barrier_signal -1", "s_barrier_wait -1"
# LLVM puts this wait between tensor copies, whatever they touch.
_QUEUE_LIMIT = "tensorcnt", 10


def editor(launch: Launch) -> "AmdEditor":
    return AmdEditor(launch)


class AmdEditor(Editor):
    COMMENT = ";"

    def __init__(self, launch: Launch) -> None:
        kernel = parse(launch.assembly)[launch.kernel]
        self.statements, self.successors = read_statements(launch.assembly.text, kernel)

    def remedies(self, finding: Finding, routes: Routes) -> Iterator[Remedy]:
        yield Remedy("an insertion", _attempts(finding, routes))

    def counters(self, finding: Finding) -> set[str]:
        return {name for site in finding.sites for name in _counters(finding, site)}

    def dials(self, text: str) -> list[Dial]:
        return [dial for dial in dials_of(text) if dial[:2] != _QUEUE_LIMIT]

    def removals(self) -> Iterator[Removal]:
        halves: dict[str, tuple[list[int], list[int]]] = {}
        for n, statement in enumerate(self.statements):
            mnemonic, _, operand = statement.text.partition(" ")
            if mnemonic.startswith(("s_barrier_signal", "s_barrier_wait")):
                barrier = operand if operand.startswith("-") else "named"
                halves.setdefault(barrier, ([], []))[statement.role == Role.WAITS].append(n)
            elif statement.role in (Role.WAITS, Role.FENCES):
                yield Removal((Edit(statement, "instead", ""),), _unjudged(statement.text))
        for signals, waits in halves.values():
            for edits in split_barriers(self, signals, waits):
                if not any("isfirst" in edit.statement.text for edit in edits):  # it has a result
                    yield Removal(edits)


def _unjudged(text: str) -> str:
    if any(dial[:2] == _QUEUE_LIMIT for dial in dials_of(text)):
        return "the compiler adds it to limit the depth of the hardware's queue"
    fields = alu_fields(text)
    if text.startswith("s_wait_alu") and not (fields and fields.keys() <= ALU_FIELDS.keys()):
        return "only depctr_va_vdst and depctr_vm_vsrc are checked"
    return "it may order accesses for the host or another GPU" if "SCOPE_SYS" in text else ""


def _counters(finding: Finding, site: Site) -> tuple[str, ...]:
    """Those on which this one of its sites might need to be waited for."""
    if finding.rule in _CONFLICTS:
        return counters_of(site.instruction)
    if site != finding.sites[0]:
        return ()
    if finding.rule == "wait-alu-missing":
        return ("va_vdst",) if site.instruction.startswith("v_") else ("vm_vsrc",)
    return ("xcnt",) if finding.rule == "wait-xcnt-missing" else ()


def _attempts(finding: Finding, routes: Routes) -> Iterator[Edits]:
    first, second = finding.sites[0], finding.sites[-1]
    # Of two accesses that nothing orders, either may be the one that was meant to be first.
    orders = [
        (routes.at(own), routes.at(other), list(map(wait_for, _counters(finding, own))))
        for own, other in ((first, second), (second, first))
    ]
    for own, others, waits in orders:
        placements = routes.between(own, others), routes.before_signal(own, others, finding)
        for placement in routes.cheapest_first(*placements) if waits else ():
            yield routes.insert(placement, waits, "a wait")
    for own, others, waits in orders if finding.rule in (*_CONFLICTS, "barrier-misuse") else ():
        for placement in routes.between(own, others):
            yield routes.insert(placement, waits, "a wait") + routes.insert(
                placement, _BARRIER, "a barrier"
            )
