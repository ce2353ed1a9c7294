"""Source files, and binaries as people build them."""

import shutil
import subprocess
from pathlib import Path

import pytest

import fencepost
from fencepost.capture.cuda import nvcc

PROGRAM = """
#include <cstdio>
#include "settings.h"
__global__ __launch_bounds__(64) void exchange(int* out) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (SYNCHRONIZED) __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x ^ 32];
}
int main(int, char** arguments) {
  int* out;
  cudaMallocManaged(&out, 256);
  exchange<<<1, 64>>>(out);
  cudaDeviceSynchronize();
  std::printf("%s %d\\n", arguments[1], out[1]);
}
"""
# It stands for a library with kernels and variables of its own.
LIBRARY = """
__device__ int counter;
__global__ void count() { ++counter; }
extern "C" int count_twice() {
  int value;
  count<<<1, 1>>>();
  count<<<1, 1>>>();
  cudaMemcpyFromSymbol(&value, counter, 4);
  return value;
}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "a folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    Path("program.cu").write_text(PROGRAM)
    Path("settings.h").write_text("#define SYNCHRONIZED true\n")


def shared_runtime():
    return f"-cudart none -l:libcudart.so.{nvcc.toolkit_major()}"


def build(line):
    subprocess.run(line, shell=True, check=True)


def test_a_source_file_is_built_and_run(toolkit, command):
    done = command("run --arch sm_80 program.cu result")
    assert (done.status, done.out) == (0, "result 33\n")
    assert "1 launch on a simulated sm_80" in done.err


def test_a_source_file_needs_no_writable_cache(toolkit, command, monkeypatch):
    monkeypatch.setattr(nvcc, "cache_folder", lambda: Path("program.cu/cache"))
    assert command("check --arch 90 program.cu").status == 0


def test_a_source_file_is_compiled_again_only_after_a_change(toolkit, command):
    assert command("check --arch 90 program.cu").status == 0
    ptx = max(nvcc.cache_folder().rglob("*.ptx"), key=lambda file: file.stat().st_mtime_ns)
    built = ptx.stat().st_mtime_ns
    assert fencepost.check("program.cu", arch="H100").verdict == "clean"
    assert ptx.stat().st_mtime_ns == built

    Path("settings.h").write_text("#define SYNCHRONIZED false\n")
    done = command("check --arch 90 program.cu")
    assert done.status == 1
    assert "program.cu:6" in done.out and "program.cu:8" in done.out


def test_flags_reach_nvcc_and_its_complaint_comes_back(toolkit, command):
    Path("settings.h").write_text("")
    done = command("check --arch 90 program.cu")
    assert done.status == 2
    assert 'identifier "SYNCHRONIZED" is undefined' in done.err
    assert command("check --arch 90 --nvcc-flags -DSYNCHRONIZED=0 program.cu").status == 1


def test_kernels_may_be_in_another_file_or_a_shared_library(toolkit, command):
    Path("library.cu").write_text(LIBRARY)
    Path("main.cu").write_text(
        'extern "C" int count_twice(); int main() { return count_twice() - 2; }'
    )
    assert command("run --arch 80 --nvcc-flags library.cu main.cu").status == 0
    build(f"nvcc -arch=sm_80 -shared -Xcompiler -fPIC {shared_runtime()} library.cu -o libcount.so")
    build("c++ -x c++ main.cu -L. -lcount -Wl,-rpath,'$ORIGIN',--allow-shlib-undefined -o main")
    assert "--arch" in command("run main").err
    done = command("run --arch 90 main")
    assert done.status == 0
    assert "in 2 launches" in done.err


def test_a_static_runtime_is_refused(toolkit, command):
    build("nvcc -arch=compute_80 program.cu -o program")
    done = command("run --arch 80 program")
    assert done.status == 2
    assert "-cudart shared" in done.err


def test_a_binary_without_ptx_is_refused(toolkit, command):
    build(f"nvcc -gencode arch=compute_90a,code=sm_90a {shared_runtime()} program.cu -o program")
    for options in ("", "--arch 90"):
        done = command(f"run {options} program")
        assert done.status == 2
        assert "no PTX" in done.err and "code=compute_" in done.err


def test_a_binary_without_cuda_is_refused(toolkit, command):
    done = command(f"run --arch 90 {shutil.which('true')}")
    assert done.status == 2
    assert "does not use the CUDA runtime" in done.err


@pytest.mark.parametrize("verb", ["run", "check"])
def test_a_missing_nvcc_is_named(command, monkeypatch, verb):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    done = command(f"{verb} --arch 90 program.cu")
    assert done.status == 2
    assert "nvcc is not on PATH" in done.err and "pip install" in done.err
