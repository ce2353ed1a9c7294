"""The runtime's calls, through the scenarios of one binary."""

import pytest


@pytest.mark.parametrize(
    "name",
    [
        "memory",
        "symbols",
        "streams",
        "shapes",
        "attributes",
        "errors",
        "groups",
        "dependent_launches",
    ],
)
def test_a_scenario_passes_its_own_checks(command, scenarios, name):
    done = command(f"run {scenarios} {name}")
    assert (done.status, done.out) == (0, ""), done.err


def test_tensor_maps_load_tiles_and_a_bad_one_is_explained(command, scenarios):
    done = command(f"run {scenarios} tensor_maps")
    assert (done.status, done.out) == (0, ""), done.err
    assert "a box row of 12 bytes must be a multiple of 16" in done.err


def test_im2col_maps_load_columns_and_a_bad_one_is_explained(command, scenarios):
    done = command(f"run {scenarios} im2col_maps")
    assert (done.status, done.out) == (0, ""), done.err
    assert "a wide im2col map has no swizzle 32b" in done.err


def test_what_kernels_print_comes_in_its_place(command, scenarios):
    assert command(f"run {scenarios} printing").out == "host 1\ndevice 2\nhost 3\n"


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("race", 1, "// races"),
        ("overrun", 1, "error[out-of-bounds]"),
        ("freed", 1, "error[out-of-bounds]"),
        ("no_wait", 1, "error[griddep-wait-missing]"),
        ("errors", 0, "cudaSetDevice returns cudaErrorInvalidDevice"),
        ("too_much_shared", 2, "cudaFuncAttributeMaxDynamicSharedMemorySize"),
        ("too_many_threads", 2, "a block of 2048,1,1"),
        ("graph", 2, "uses cudaGraphCreate, which the simulated CUDA runtime lacks"),
        ("crash", 4, "Segmentation fault"),
        ("bad_pointer", 4, "bad host pointer"),
        ("child", 3, "only the program's first process"),
    ],
)
def test_what_goes_wrong_is_named(command, scenarios, name, status, words):
    done = command(f"run {scenarios} {name}")
    assert done.status == status
    assert words in done.err


def test_saved_launches_keep_their_variables(command, scenarios, tmp_path):
    assert command(f"run --save {tmp_path} {scenarios} symbols").status == 0
    # The last follows a pointer that an earlier one left in a variable.
    done = command(f"check {tmp_path}")
    assert done.status == 0, done.out
    assert "in 4 launches" in done.out


def test_ptx_for_another_gpu_is_refused(command, scenarios):
    done = command(f"run --arch sm_100a {scenarios} memory")
    assert done.status == 2
    assert "no PTX for sm_100a, only for sm_90a" in done.err
