// Hopper's persistent TMA GEMM in which two warpgroups take turns, each with a tile of its own.
#include "universal_gemm.h"

struct Pingpong : Defaults {
  using Arch = cutlass::arch::Sm90;
  using Tile = Shape<_64, _128, _64>;
  using Cluster = Shape<_2, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecializedPingpong;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized;
};

int main() { run_both_shapes<Pingpong>(); }
