"""gfx1250: 64 banks (ISA 11.1).

The guide says neither which lanes of a wide request go together, nor how global requests are
merged. So conflicts are those that no grouping avoids, and a sector is a 128-byte cache line.
"""

import math
from contextlib import suppress
from typing import Any

from fencepost.amdgcn.kernel import Code
from fencepost.amdgcn.metadata import kernel_entries
from fencepost.amdgcn.subject import WaveSubject
from fencepost.analysis.profile import vendor
from fencepost.analysis.profile.model import Resources, Terms
from fencepost.analysis.profile.vendor import Classes, Vendor, round_up, tightest
from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.model import Launch
from fencepost.machine.op import LANES, Op
from fencepost.verdicts.subject import Subject

# A flat address passes for global until it turns out to be in LDS.
_CLASSES: Classes = (
    (r"v_s?wmma", "mma", vendor.PLAIN),
    (r"tensor_load|\w+_load_async_to_lds", "copy", vendor.COPIES_IN),
    (r"tensor_store|global_store_async_from_lds", "copy", vendor.COPIES_OUT),
    (r"s_wait|s_barrier|s_sleep|s_wakeup|global_(wb|inv)|ds_\w+_barrier", "sync", vendor.PLAIN),
    (r"ds_(b?permute|swizzle|nop)", "shared", vendor.PLAIN),
    (r"ds_load", "shared", vendor.LOADS),
    (r"ds_", "shared", vendor.STORES),
    (r"scratch_", "local", vendor.PLAIN),
    (r"(global|flat)_prefetch", "global", vendor.PLAIN),
    (r"(global|flat|buffer|cluster)_load", "global", vendor.LOADS),
    (r"(global|flat|buffer)_", "global", vendor.STORES),
    (r"s_(c?branch|endpgm|set_pc|swap_pc|add_pc|trap)", "branch", vendor.PLAIN),
    (r"s_", "scalar", vendor.PLAIN),
    (r"", "alu", vendor.PLAIN),
)

_SIMDS, _WAVES_PER_SIMD, _VGPRS_PER_SIMD, _VGPR_UNIT = 4, 16, 1024, 16
_LDS_BYTES, _LDS_UNIT = 320 << 10, 2048


def _decode(kernel: WaveSubject) -> Code:
    return Code(kernel.function, lambda _site, _effects, ops: ops or [Op()])


def _resources(kernel: Subject[Any], launch: Launch) -> Resources:
    shared = kernel.static_shared_bytes + launch.shared_bytes
    entry = kernel_entries(launch.assembly.text)[launch.kernel]
    stated = {}
    for key, value in entry.items():
        with suppress(InputError):  # What is not a count is as good as unstated.
            stated[key] = fields.integer(value, 0)
    if ".vgpr_count" not in stated:
        return Resources(shared, "the metadata has no .vgpr_count")
    vgprs, waves = stated[".vgpr_count"], -(-math.prod(launch.block) // LANES)
    limits = {
        "registers": _VGPRS_PER_SIMD // round_up(max(vgprs, 1), _VGPR_UNIT) * _SIMDS // waves,
        "LDS": _LDS_BYTES // round_up(max(shared, 1), _LDS_UNIT),
        "waves": _WAVES_PER_SIMD * _SIMDS // waves,
    }
    spills = [stated[key] for key in (".vgpr_spill_count", ".sgpr_spill_count") if key in stated]
    ctas, limited_by = tightest(limits)
    return Resources(
        shared,
        origin="the kernel's metadata",
        registers=vgprs,
        scalar_registers=stated.get(".sgpr_count"),
        spills=sum(spills) if spills else None,
        spill_unit="registers",
        ctas_per_sm=ctas,
        limited_by=limited_by,
    )


VENDOR = Vendor(
    Terms(warp="wave", cta="workgroup", sm="WGP", shared="LDS", sector="cache line"),
    banks=64,
    splits_wide_requests=False,
    sector_bytes=128,
    classes=_CLASSES,
    decode=_decode,
    resources=_resources,
)
