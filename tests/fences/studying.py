"""Studies a kernel that is given as a body for the frame of the rule cases."""

from dataclasses import dataclass, replace
from pathlib import Path

from fencepost.analysis.fences.study import study_kernel
from fencepost.analysis.fences.trials import run_and_restore
from fencepost.edits.applying import apply_edits
from fencepost.options import Options
from tests.rules.case import Case


@dataclass(frozen=True)
class Written(Case):
    body: str

    @property
    def lines(self):
        return self.body.splitlines()


def launch_of(body, options="block=64"):
    return Written(Path("kernel.ptx"), f"// launch: {options}{body}").launch("fixed")


def study(*launches, **options):
    options = Options(**options)
    checked = {launch: run_and_restore(launch, options.settings) for launch in launches}
    return study_kernel(checked, options.settings, options)


def edited(launch, edits, comment="//"):
    text = apply_edits(launch.assembly.text, edits, comment).text
    return replace(launch, assembly=replace(launch.assembly, text=text))


def changes(repair):
    """Each edit with the mnemonic that it stands beside."""
    return [(edit.text, edit.where, edit.statement.site.instruction) for edit in repair.edits]
