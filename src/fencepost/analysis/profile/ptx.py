"""NVIDIA: 32 banks (CUDA Programming Guide), and 32-byte sectors (Best Practices Guide)."""

import importlib.util
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fencepost.analysis.profile import vendor
from fencepost.analysis.profile.model import Resources, Terms
from fencepost.analysis.profile.vendor import Classes, Vendor, round_up, tightest
from fencepost.launch.architectures import RESERVED_SHARED_BYTES, find_architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Launch
from fencepost.machine.op import LANES, Op
from fencepost.ptx.kernel import Code
from fencepost.ptx.subject import PtxSubject
from fencepost.verdicts.subject import Subject

# A generic address passes for global until it turns out to be shared.
_CLASSES: Classes = (
    (r"wgmma\.mma|tcgen05\.mma", "mma", vendor.FEEDS_TENSOR_CORE),
    (r"mma\b", "mma", vendor.PLAIN),
    (r"mbarrier\.try_wait", "sync", vendor.MAY_SUSPEND),
    (r"bar|mbarrier|fence|membar|wgmma|griddep|setmaxnreg|nanosleep", "sync", vendor.PLAIN),
    (r"(cp|tcgen05)\..*(commit|wait|fence|mbarrier\.arrive)|clusterlaunch", "sync", vendor.PLAIN),
    (r"cp\..*prefetch", "copy", vendor.PLAIN),
    (r"cp\..*global\.shared::cta", "copy", vendor.COPIES_OUT),
    (r"cp\.", "copy", vendor.COPIES_IN),
    (r"tcgen05\.cp", "tmem", vendor.FEEDS_TENSOR_CORE),
    (r"tcgen05", "tmem", vendor.PLAIN),
    (r"(ld|st)\..*(param|const)", "alu", vendor.PLAIN),
    (r"(ld|st)\..*local", "local", vendor.PLAIN),
    (r"ldmatrix|ld\..*shared", "shared", vendor.LOADS),
    (r"stmatrix|(st|atom|red)\..*shared", "shared", vendor.STORES),
    (r"ldu?\.", "global", vendor.LOADS),
    (r"(st|atom|red)\.", "global", vendor.STORES),
    (r"prefetch|tensormap", "global", vendor.PLAIN),
    (r"(bra|brx|ret|exit|trap)\b", "branch", vendor.PLAIN),
    (r"", "alu", vendor.PLAIN),
)

# As CUDA's cuda_occupancy.h reckons.
_PARTITIONS, _REGISTERS_PER_PARTITION, _REGISTER_UNIT, _SHARED_UNIT = 4, 16384, 256, 128
_MOST_CTAS = {(8, 6): 16, (8, 9): 24, (12, 0): 24}
_USUAL_MOST_CTAS = 32


def _decode(kernel: PtxSubject) -> Code:
    return Code(kernel.ptx, lambda _site, ops: [] if ops else [Op()])


def _assemblers() -> Iterator[str]:
    if on_path := shutil.which("ptxas"):
        yield on_path
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        yield from map(str, sorted(Path(triton.origin).parent.glob("backends/nvidia/bin/ptxas*")))


def _output(*command: str, folder: str | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    return done.stderr + done.stdout


def _resources(kernel: Subject[Any], launch: Launch) -> Resources:
    """One ptxas may be too old for the file, so each gets a try."""
    shared = kernel.static_shared_bytes + launch.shared_bytes
    origin = "no ptxas is on PATH or in Triton, and PTX does not state them"
    options = ["-v", f"-arch={kernel.target}", f"--entry={launch.kernel}", "-o", os.devnull]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(launch.assembly.text, "ascii", "replace")
        for ptxas in _assemblers():
            said = _output(ptxas, *options, "kernel.ptx", folder=folder)
            if not (used := re.search(r"Used (\d+) registers", said)):
                origin = "ptxas refuses the file: " + " ".join(said.partition("\n")[0].split())
                continue
            version = re.findall(r"release ([\d.]+)", _output(ptxas, "--version"))
            ctas, limits = _occupancy(kernel.target, math.prod(launch.block), int(used[1]), shared)
            return Resources(
                shared,
                origin=" ".join(["ptxas", *version]),
                registers=int(used[1]),
                spills=sum(map(int, re.findall(r"(\d+) bytes spill stores", said))),
                spill_unit="bytes",
                ctas_per_sm=ctas,
                limited_by=limits,
            )
    return Resources(shared, origin)


def _occupancy(
    target: str, threads: int, registers: int, shared: int
) -> tuple[int | None, tuple[str, ...]]:
    try:
        gpu = find_architecture(target)
    except InputError:
        return None, ()
    warps = -(-threads // LANES)
    per_partition = _REGISTERS_PER_PARTITION // round_up(max(registers, 1) * LANES, _REGISTER_UNIT)
    granted = round_up(shared + RESERVED_SHARED_BYTES, _SHARED_UNIT)
    return tightest(
        {
            "registers": per_partition * _PARTITIONS // warps,
            "shared memory": gpu.shared_bytes_per_sm // granted,
            "warps": gpu.max_threads_per_sm // LANES // warps,
            "CTA slots": _MOST_CTAS.get(gpu.capability, _USUAL_MOST_CTAS),
        }
    )


VENDOR = Vendor(
    Terms(warp="warp", cta="CTA", sm="SM", shared="shared memory", sector="sector"),
    banks=32,
    splits_wide_requests=True,
    sector_bytes=32,
    classes=_CLASSES,
    decode=_decode,
    resources=_resources,
)
