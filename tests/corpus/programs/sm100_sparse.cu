// Blackwell's sparse GEMMs, one for each layout of the metadata: f16 in pairs of CTAs, TF32 and FP8.
#include "sparse_gemm.h"

struct Half : Sparse {
  using Tile = Shape<_256, _128, _128>;
  using Cluster = Shape<_2, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelSparseTmaWarpSpecialized2SmSm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized2Sm;
};

template <class Value, int Depth>
struct OneCta : Sparse {
  using A = Value;
  using B = Value;
  using Tile = Shape<_128, _128, Int<Depth>>;
  using Cluster = Shape<_1, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelSparseTmaWarpSpecialized1SmSm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized1Sm;
  static constexpr int kAlignment = 16 / sizeof(Value);
};

int main() {
  run_sparse<Half>({600, 392, 720});
  run_sparse<OneCta<float, 32>>({200, 136, 176});
  run_sparse<OneCta<cutlass::float_e4m3_t, 128>>({200, 136, 736});
}
