// Blackwell's sparse GEMMs with block scaling: NVFP4 in pairs of CTAs, and MXFP8.
#include "sparse_gemm.h"

struct Fp4 : Sparse {
  using A = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
  using B = A;
  using Operation = cutlass::arch::OpClassBlockScaledSparseTensorOp;
  using Tile = Shape<_256, _128, _256>;
  using Cluster = Shape<_2, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelSparseTmaWarpSpecialized2SmNvf4Sm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized2SmNvf4;
  static constexpr int kAlignment = 32;
};

struct Fp8 : Sparse {
  using A = cutlass::mx_float8_t<cutlass::float_e4m3_t>;
  using B = A;
  using Operation = cutlass::arch::OpClassBlockScaledSparseTensorOp;
  using Tile = Shape<_128, _128, _256>;
  using Cluster = Shape<_1, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelSparseTmaWarpSpecialized1SmMxf8f6f4Sm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized1SmMxf8f6f4;
  static constexpr int kAlignment = 16;
};

int main() {
  run_sparse<Fp4>({600, 392, 704});
  run_sparse<Fp8>({200, 136, 704});
}
