// Blackwell's GEMM: pairs of CTAs share each tcgen05.mma, and take tiles by cluster launch control.
#include "universal_gemm.h"

struct TwoCtas : Defaults {
  using Arch = cutlass::arch::Sm100;
  using Tile = Shape<_256, _128, _64>;
  using Cluster = Shape<_2, _2, _1>;
  using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecialized2SmSm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized2Sm;
};

int main() { run_both_shapes<TwoCtas>(); }
