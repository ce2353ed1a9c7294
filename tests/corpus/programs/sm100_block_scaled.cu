// Blackwell's MXFP8 GEMM, with one scale for each 32 elements.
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

// Draws scales of 1, 2 and 4, and multiplies the reference's operand by them.
template <class Layout>
std::vector<Scale> apply_scales(std::vector<int>& operand, int k, Layout layout) {
  std::vector<int> scales = random_integers(cosize(layout), 0, 2);
  for (int& scale : scales) scale = 1 << scale;
  for (int i = 0; i < int(operand.size()); ++i) operand[i] *= scales[layout(i / k, i % k, 0)];
  return converted<Scale>(scales);
}

int main() {
  using Scales = Build<BlockScaled>::Mainloop::Sm1xxBlkScaledConfig;
  Problem problem{600, 392, 23 * kBlock};
  auto shape = make_shape(problem.m, problem.n, problem.k, 1);
  auto layout_a = Scales::tile_atom_to_shape_SFA(shape);
  auto layout_b = Scales::tile_atom_to_shape_SFB(shape);
  DeviceArray a(converted<Value>(problem.a)), b(converted<Value>(problem.b));
  DeviceArray scales_a(apply_scales(problem.a, problem.k, layout_a));
  DeviceArray scales_b(apply_scales(problem.b, problem.k, layout_b));
  run_with<BlockScaled>(problem, [&](auto& arguments) {
    auto& mainloop = arguments.mainloop;
    mainloop = {a.data, mainloop.dA, b.data, mainloop.dB,
                scales_a.data, layout_a, scales_b.data, layout_b};
  });
}
