// Hopper's persistent TMA GEMM: two warpgroups share a tile, and a cluster multicasts A and B.
#include "universal_gemm.h"

struct Cooperative : Defaults {
  using Arch = cutlass::arch::Sm90;
  using Tile = Shape<_128, _128, _64>;
  using Cluster = Shape<_2, _2, _1>;
  using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecializedCooperative;
};

int main() { run_both_shapes<Cooperative>(); }
