"""Deletes each fence, wait and barrier of our kernels and the workloads in turn.

    python -m benchmarks.deletions [--repair] [NAME ...]

A deletion must be reported, or else leave all outputs bit-identical under 20 seeded schedules. The
schedules vary the order of warps and the length of their turns, and each copy lands as late as it
may. With --repair, `fences` is also asked to repair each deletion that is reported.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import torch

from benchmarks.late_copies import Delay, new_delay
from benchmarks.workloads import WORKLOADS, randn
from fencepost import engine, kernels
from fencepost.analysis.fences.study import editor_of, study_kernel
from fencepost.analysis.fences.trials import Trials, run_and_restore
from fencepost.capture import simulated_gpu
from fencepost.engine.attempts import Attempts
from fencepost.engine.kernels import find_kernel
from fencepost.findings.policy import Policy
from fencepost.launch.architectures import ARCHITECTURES, find_architecture
from fencepost.launch.settings import Settings
from fencepost.native.memory import view

SCHEDULES = 20
SMS = 2
SETTINGS = Settings(max_steps=20_000_000)


def workload(name):
    WORKLOADS[name](large=False)[0]()


def gemm(fence):
    kernels.gemm(randn(272, 400), randn(400, 144), fence=fence)


def attention():
    # Later keys score higher, so that the output is rescaled. Each cluster takes two tiles.
    q, k, v = randn(1, 256, 2, 256), randn(1, 640, 1, 256), randn(1, 640, 1, 256)
    q[..., 0], k[0, :, 0, 0] = 8, torch.arange(640) / 8
    kernels.attention(q, k, v)


def gemm_fp8(m, n, k):
    a, scale_a = kernels.quantize_activations(randn(m, k))
    b, scale_b = kernels.quantize_weights(randn(n, k))
    kernels.gemm_fp8(a, b, scale_a, scale_b)


def programs():
    """Each with its name and architecture."""
    for fence in ("producer", "consumer"):
        yield f"our gemm, {fence} fence", "sm_90a", partial(gemm, fence)
    for arch in ("sm_100a", "sm_103a"):
        yield "our attention", arch, attention
    for kind, shape in (("decode", (17, 64, 2048)), ("prefill", (260, 256, 1024))):
        yield f"our gemm_fp8, {kind}", "gfx1250", partial(gemm_fp8, *shape)
    for name in WORKLOADS:
        for architecture in ARCHITECTURES:
            yield name, architecture.name, partial(workload, name)


def outputs(launch, seeds):
    """Under each schedule: a digest of what it writes, and the bytes that copies read too late."""
    kernel = find_kernel(launch.assembly, launch.kernel)
    attempts = Attempts(kernel, launch, SETTINGS.max_steps, None)
    digests = set()
    for seed in seeds:
        with attempts.replay(seed=seed, new_observer=partial(new_delay, kernel, launch)) as scene:
            stale = view(Delay, scene.run.access.observer.address).stale
            digests.add((scene.execution.status, scene.execution.digest(), stale))
    return digests


def is_repaired(launch):
    checked = {launch: run_and_restore(launch, SETTINGS)}
    return any(not each.remaining for each in study_kernel(checked, SETTINGS, Policy()).repairs)


def deletions(launch, repair):
    """Yields each deleted statement with a column that it counts in."""
    editor, result = editor_of(launch), run_and_restore(launch, SETTINGS)
    assert not result.gaps and all(each.level == "strict" for each in result.findings), result
    trials, expected = Trials([launch], [result], SETTINGS, editor.COMMENT), outputs(launch, [0])
    assert expected == outputs(launch, [1]) and not any(stale for *_, stale in expected)
    for removal in editor.removals():
        statement = removal.edits[0].statement
        if not result.executions.by_line[statement.site.asm_line]:
            yield statement, "never ran"
            continue
        trial = trials.run(removal.edits)
        text = trials.edited(removal.edits).text
        changed = replace(launch, assembly=replace(launch.assembly, text=text))
        levels = {finding.level for finding in trial.added_to(trials.baseline)}
        if levels - {"strict"}:
            yield statement, "reported"
            # `fences` cannot know the parity that such a wait had.
            if repair and not statement.text.startswith("mbarrier"):
                yield statement, "repaired" if is_repaired(changed) else "not repaired"
        elif trial.gaps:
            yield statement, "inconclusive"
        elif outputs(changed, range(1, SCHEDULES + 1)) != expected:
            yield statement, "DIFFERENT"
        else:
            yield statement, "strict only" if levels else "identical"


def measure(arch, program, repair=False):
    outcomes = []

    def on_launch(launch):
        outcomes.extend(deletions(launch, repair))
        engine.run_launch(launch)

    torch.manual_seed(0)
    with simulated_gpu(find_architecture(arch), SMS, on_launch):
        program()
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of 'NAME on ARCH'")
    parser.add_argument("--repair", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="list what is not reported")
    options = parser.parse_args()
    total = Counter()
    for name, arch, program in programs():
        title = f"{name} on {arch}"
        if not options.names or any(part in title for part in options.names):
            outcomes = measure(arch, program, options.repair)
            total += (counts := Counter(column for _, column in outcomes))
            print(f"{title}: {dict(counts)}", flush=True)
            for statement, column in outcomes if options.verbose else ():
                if column not in ("reported", "repaired"):
                    site = statement.site
                    print(f"  {column}: {site.asm_line} {statement.text}", *site.source[:1])
    print(f"total: {dict(total)}")
    return bool(total["DIFFERENT"] or total["inconclusive"])


if __name__ == "__main__":
    sys.exit(main())
