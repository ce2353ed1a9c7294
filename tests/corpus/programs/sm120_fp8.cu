// The FP8 GEMM of Blackwell's GeForce GPUs: TMA feeds ldmatrix and mma.sync.
#include "universal_gemm.h"

struct Fp8 : Defaults {
  using A = cutlass::float_e4m3_t;
  using B = A;
  using Arch = cutlass::arch::Sm120;
  using Tile = Shape<_128, _64, _64>;
  using Cluster = Shape<_1, _1, _1>;
  using MainloopSchedule = cutlass::gemm::collective::KernelScheduleAuto;
  using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
  static constexpr int kAlignment = 16;
};

int main() { run_both_shapes<Fp8>(); }
