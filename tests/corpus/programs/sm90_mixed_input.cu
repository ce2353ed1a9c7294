// Hopper's TMA GEMM with 8-bit A, which is widened in registers and reaches wgmma from there.
#include "universal_gemm.h"

struct MixedInput : Defaults {
  using A = int8_t;
  using Arch = cutlass::arch::Sm90;
  using Tile = Shape<_128, _128, _64>;
  using Cluster = Shape<_2, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecializedCooperative;
  static constexpr int kAlignment = 16;
};

int main() { run_both_shapes<MixedInput>(); }
