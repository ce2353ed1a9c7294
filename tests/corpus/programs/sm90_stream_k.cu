// Hopper's stream-K GEMM: CTAs share the K loop of a tile, and add their parts in global memory.
#include "universal_gemm.h"

struct StreamK : Defaults {
  using Arch = cutlass::arch::Sm90;
  using Tile = Shape<_128, _128, _64>;
  using Cluster = Shape<_1, _1, _1>;
  using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecializedCooperative;
  using Scheduler = cutlass::gemm::StreamKScheduler;
};

int main() {
  using namespace cutlass::gemm::kernel::detail;
  for (auto reduction : {ReductionMode::Deterministic, ReductionMode::Nondeterministic}) {
    run<StreamK>({300, 264, 2000}, [&](auto& arguments) {
      arguments.scheduler.decomposition_mode = DecompositionMode::StreamK;
      arguments.scheduler.reduction_mode = reduction;
    });
  }
  run<StreamK>({200, 136, 2000}, [](auto& arguments) {
    arguments.scheduler.decomposition_mode = DecompositionMode::SplitK;
    arguments.scheduler.splits = 3;
  });
}
