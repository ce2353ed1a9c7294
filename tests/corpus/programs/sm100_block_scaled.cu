// Blackwell's MXFP8 GEMM, with one scale for each 32 elements.
#include "block_scales.h"
#include "universal_gemm.h"

using Value = cutlass::float_e4m3_t;
using Scale = cutlass::float_ue8m0_t;
constexpr int kBlock = 32;

struct BlockScaled : Defaults {
  using A = cutlass::mx_float8_t<Value>;
  using B = A;
  using Arch = cutlass::arch::Sm100;
  using Operation = cutlass::arch::OpClassBlockScaledTensorOp;
  using Tile = Shape<_256, _128, _128>;
  using Cluster = Shape<_2, _1, _1>;
  using MainloopSchedule = cutlass::gemm::collective::KernelScheduleAuto;
  using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
  static constexpr int kAlignment = 16;
};

int main() {
  using Scales = Build<BlockScaled>::Mainloop::Sm1xxBlkScaledConfig;
  Problem problem{600, 392, 23 * kBlock};
  auto shape = make_shape(problem.m, problem.n, problem.k, 1);
  auto layout_a = Scales::tile_atom_to_shape_SFA(shape);
  auto layout_b = Scales::tile_atom_to_shape_SFB(shape);
  DeviceArray a(converted<Value>(problem.a)), b(converted<Value>(problem.b));
  DeviceArray scales_a(apply_scales<Scale>(problem.a, problem.k, layout_a));
  DeviceArray scales_b(apply_scales<Scale>(problem.b, problem.k, layout_b));
  run_with<BlockScaled>(problem, [&](auto& arguments) {
    auto& mainloop = arguments.mainloop;
    mainloop = {a.data, mainloop.dA, b.data, mainloop.dB,
                scales_a.data, layout_a, scales_b.data, layout_b};
  });
}
