import pytest

import fencepost
from fencepost.analysis.profile.model import Pipeline

FRAME = """\
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
	.text
test:
	s_load_b64 s[4:5], s[0:1], 0x0
	s_wait_kmcnt 0x0
{body}
	s_endpgm
.Lfunc_end0:
	.amdhsa_kernel test
		.amdhsa_group_segment_fixed_size 16384
		.amdhsa_user_sgpr_count 2
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_next_free_vgpr {vgprs}
	.end_amdhsa_kernel
	.amdgpu_metadata
amdhsa.kernels:
  - .name: test
    .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]
    .vgpr_count: {vgprs}
    .sgpr_count: 20
    .vgpr_spill_count: 3
    .sgpr_spill_count: 1
	.end_amdgpu_metadata
"""


@pytest.fixture
def profile(tmp_path):
    def run(body, vgprs=32, block=32, **launch):
        path = tmp_path / "test.s"
        path.write_text(FRAME.format(body="\t" + body.replace("; ", "\n\t"), vgprs=vgprs))
        profile = fencepost.profile(path, block=block, **launch)
        assert profile.is_whole and not profile.result.gaps
        assert all(finding.level == "strict" for finding in profile.result.findings)
        return profile

    return run


@pytest.mark.parametrize(
    ("load", "stride", "conflicts"),
    [
        ("b32 v4", 4, 0),
        ("b32 v4", 8, 0),
        ("b32 v4", 16, 1),
        ("b32 v4", 256, 31),
        ("b32 v4", 0, 0),
        ("b128 v[4:7]", 16, 0),
        ("b128 v[4:7]", 128, 16 - 2),
        ("b128 v[4:7]", 144, 0),
    ],
)
def test_sixty_four_banks(profile, load, stride, conflicts):
    total = profile(f"v_mul_u32_u24 v1, {stride}, v0; ds_load_{load}, v1; s_wait_dscnt 0x0").total
    assert (total.shared_requests, total.bank_conflicts) == (1, conflicts)


@pytest.mark.parametrize(("stride", "lines"), [(4, 1), (8, 2), (128, 32)])
def test_cache_lines(profile, stride, lines):
    total = profile(f"v_mul_u32_u24 v1, {stride}, v0; global_store_b32 v1, v0, s[4:5]").total
    assert (total.sectors, total.excess_sectors, total.uncoalesced) == (lines, lines - 1, lines > 1)
    assert (total.stored, total.loaded) == (128, 0)


@pytest.mark.parametrize(("mask", "read"), [(0, 4), (0xF, 1)])
def test_multicast_requests_merge(profile, mask, read):
    body = f"""v_lshlrev_b32 v1, 4, v0; s_mov_b32 m0, {mask}
    cluster_load_async_to_lds_b128 v1, v1, s[4:5]; s_wait_asynccnt 0x0"""
    total = profile(body, grid=4, cluster=4).total
    assert (total.copied_in, total.multicast_saved) == (512 * read, 512 * (4 - read))


@pytest.mark.parametrize("pending", [0, 2])
def test_a_ring_and_its_trip(profile, pending):
    slot = "s_and_b32 s8, {}, 3; v_lshl_add_u32 v2, s8, 9, v1"
    fill = (
        f"{slot.format('s7')}; global_load_async_to_lds_b128 v2, v1, s[4:5]; s_add_co_i32 s7, s7, 1"
    )
    steps = [
        "v_lshlrev_b32 v1, 4, v0; s_mov_b32 s6, 0; s_mov_b32 s7, 0",
        *[fill] * (pending + 1),
        f"\n.LBB0_1:; s_wait_asynccnt {pending}; {slot.format('s6')}",
        "ds_load_b128 v[8:11], v2; ds_load_b128 v[12:15], v2; s_wait_dscnt 0x0; s_nop 0",
        "v_wmma_f32_16x16x32_f16 v[16:23], v[8:15], v[8:15], 0",
        f"{fill}; s_add_co_i32 s6, s6, 1; s_cmp_lt_u32 s6, 10; s_cbranch_scc1 .LBB0_1",
        "s_wait_asynccnt 0x0",
    ]
    ring = profile("; ".join(steps))
    assert ring.pipeline == Pipeline(stages=10, slots=4, in_flight=pending + 1)
    loop = ring.main_loop
    assert (loop.trips, loop.instructions.total()) == (10, 15)
    assert loop.before_first_mma == {"sync": 2, "scalar": 2, "alu": 1, "shared": 2}


@pytest.mark.parametrize(
    ("vgprs", "block", "workgroups", "limit"),
    [
        (520, 128, 1, "registers"),
        (256, 128, 4, "registers"),
        (32, 32, 20, "LDS"),
        (32, 1024, 2, "waves"),
    ],
)
def test_resources_come_from_the_metadata(profile, vgprs, block, workgroups, limit):
    resources = profile("s_nop 0", vgprs, block).resources
    assert (resources.registers, resources.scalar_registers, resources.spills) == (vgprs, 20, 4)
    assert (resources.ctas_per_sm, resources.limited_by) == (workgroups, (limit,))
