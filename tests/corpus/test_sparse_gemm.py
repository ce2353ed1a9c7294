"""The ISA only draws where `mma.sp` finds its metadata, so CUTLASS and PyTorch are the check."""

import importlib.util
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.sparse._semi_structured_conversions import sparse_semi_structured_from_dense_cutlass

from tests.launching import launch_ptx

pytestmark = pytest.mark.corpus

SIZE, DEPTH = 64, 256
SOURCE = """
#include <cutlass/gemm/device/gemm_sparse.h>
using namespace cutlass;
using namespace cutlass::gemm;
using Sparse = device::SparseGemm<
    Element, layout::RowMajor, Element, layout::ColumnMajor, Sum, layout::RowMajor, Sum,
    arch::OpClassTensorOp, arch::Sm80, GemmShape<SIZE, SIZE, 2 * K>, GemmShape<32, 32, 2 * K>,
    GemmShape<16, 8, K>, epilogue::thread::LinearCombination<Sum, 4>,
    threadblock::GemmIdentityThreadblockSwizzle<>, 3>::GemmKernel;

__global__ void product(Element* a, Element* b, Sparse::ElementE* metadata, Sum* d) {
  extern __shared__ Sparse::SharedStorage shared[];
  Sparse::Params parameters({SIZE, SIZE, DEPTH}, {1, 1, 1}, {a, DEPTH / 2}, {b, DEPTH},
                            {d, SIZE}, {d, SIZE}, {metadata, 2 * SIZE});
  Sparse()(parameters, *shared);
}
"""


@pytest.mark.parametrize(
    ("dtype", "element", "k"),
    [
        (torch.float16, "cutlass::half_t", 32),
        (torch.float32, "cutlass::tfloat32_t", 16),
        (torch.int8, "int8_t", 64),
    ],
)
def test_sparse_gemm(tmp_path, dtype, element, k):
    rng, chunk = np.random.default_rng(0), 2 if dtype == torch.float32 else 4
    kept = rng.random((SIZE, DEPTH // chunk, chunk)).argsort() < chunk // 2
    a, b = rng.choice([-3, -1, 2, 5], (2, SIZE, DEPTH))
    a *= kept.reshape(a.shape)
    packed, metadata = sparse_semi_structured_from_dense_cutlass(torch.tensor(a).to(dtype))
    d = np.zeros((SIZE, SIZE), "i4" if dtype == torch.int8 else "f4")

    (package,) = importlib.util.find_spec("cutlass_library").submodule_search_locations
    (tmp_path / "sparse.cu").write_text(
        f"#include <cutlass/numeric_types.h>\nusing Element = {element};\n"
        f"using Sum = {'int' if dtype == torch.int8 else 'float'};\n"
        f"constexpr int SIZE = {SIZE}, DEPTH = {DEPTH}, K = {k};\n" + SOURCE
    )
    flags = ["-std=c++17", "--expt-relaxed-constexpr", f"-I{Path(package, 'source/include')}"]
    subprocess.run(["nvcc", "-ptx", "-arch=sm_80", *flags, "sparse.cu"], cwd=tmp_path, check=True)
    ptx = (tmp_path / "sparse.ptx").read_text()
    assert f"m16n8k{k}" in ptx

    operands = (tensor.numpy() for tensor in (packed, torch.tensor(b).to(dtype), metadata))
    result = launch_ptx(ptx, *operands, d, block=128, smem=65536)
    assert result.gaps == ()
    assert [finding for finding in result.findings if finding.level == "error"] == []
    np.testing.assert_array_equal(d, a @ b.T)
