from pathlib import Path

import pytest

from fencepost.analysis.fences.study import patched_text
from fencepost.api import check
from fencepost.api.files import study_files
from fencepost.options import Options

# Each thread passes two loaded words through LDS to the other wave.
KERNEL = """\
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
	.text
exchange:
	s_load_b128 s[4:7], s[0:1], 0x0
	v_lshlrev_b32 v0, 3, v0
	v_xor_b32 v1, 0x100, v0
	s_wait_kmcnt 0x0
	s_clause 0x1
	global_load_b32 v2, v0, s[4:5]
	global_load_b32 v3, v0, s[4:5] offset:4
	s_wait_loadcnt 0x1 ; the first load
	ds_store_b32 v0, v2
	s_wait_loadcnt 0x0
	ds_store_b32 v0, v3 offset:4
	s_wait_dscnt 0x0
	s_barrier_signal -1
	s_barrier_wait -1
	ds_load_b64 v[2:3], v1
	s_wait_loadcnt_dscnt 0x0
	global_store_b64 v0, v[2:3], s[6:7]
	s_endpgm
.Lfunc_end0:
	.amdhsa_kernel exchange
		.amdhsa_group_segment_fixed_size 512
		.amdhsa_user_sgpr_count 2
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_next_free_vgpr 4
	.end_amdhsa_kernel
	.amdgpu_metadata
amdhsa.kernels:
  - .name: exchange
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer}
      - {.offset: 8, .size: 8, .value_kind: global_buffer}
    .group_segment_fixed_size: 512
    .kernarg_segment_size: 16
    .max_flat_workgroup_size: 64
    .private_segment_fixed_size: 0
    .vgpr_count: 4
    .wavefront_size: 32
	.end_amdgpu_metadata
"""


@pytest.fixture
def study(tmp_path):
    def run(text, **shape):
        path = Path(tmp_path, "kernel.s")
        path.write_text(text)
        report = study_files([path], {"block": 64, **shape}, Options())
        assert not report.rejected
        return report.studies[0]

    return run


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("s_wait_loadcnt 0x1", "s_wait_loadcnt 0x4"),
        ("\ts_wait_dscnt 0x0\n", ""),
        ("\ts_barrier_signal -1\n\ts_barrier_wait -1\n", ""),
        ("\ts_wait_dscnt 0x0\n\ts_barrier_signal -1\n\ts_barrier_wait -1\n", ""),
        ("s_wait_loadcnt_dscnt 0x0", "s_wait_loadcnt_dscnt 0x1"),
    ],
)
def test_the_patch_restores_what_was_taken_out(study, right, wrong):
    assert patched_text([study(KERNEL.replace(right, wrong))], Options().settings) == KERNEL


def test_a_workgroup_barrier_goes_between_two_uses_of_the_clusters(study):
    use = """\
	s_bfe_u32 s10, ttmp8, 0x50019
	s_cbranch_scc1 .Lwait{0}
	s_barrier_signal -3
.Lwait{0}:
	s_barrier_wait -3
""".format
    text = KERNEL.replace("\ts_clause", f"{use(1)}{use(2)}\ts_clause")
    text = text.replace("\tglobal_store_b64 v0, v[2:3], s[6:7]\n", "")
    (repair,) = study(text, grid=2, cluster=2).repairs
    assert [edit.text for edit in repair.edits] == ["s_barrier_signal -1", "s_barrier_wait -1"]
    assert repair.added == 8  # by each of four waves


def test_no_wait_goes_inside_a_clause(study, tmp_path):
    text = KERNEL.replace("\ts_wait_kmcnt 0x0\n", "")
    patched = patched_text([study(text)], Options().settings)
    assert patched == KERNEL
    (tmp_path / "patched.s").write_text(patched)
    check(tmp_path / "patched.s", block=64).assert_clean()


def test_counts_that_could_be_looser(study):
    needs = study(KERNEL.replace("s_wait_loadcnt 0x1", "s_wait_loadcnt 0x0")).needs
    # The first wait now covers both loads, so the second can go.
    assert [(need.statements[0].text, need.status) for need in needs[1:3]] == [
        ("s_wait_loadcnt 0x0", "needed"),
        ("s_wait_loadcnt 0x0", "not needed"),
    ]
    assert [len(need.statements) for need in needs] == [1, 1, 1, 1, 2, 1]
    assert needs[-1].looser == "s_wait_loadcnt_dscnt 0x3f00"
