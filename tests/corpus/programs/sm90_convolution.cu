// Hopper's implicit-GEMM convolution in two dimensions, with multicast in 2 x 2 clusters.
#include "convolution.h"

struct Hopper {
  using Arch = cutlass::arch::Sm90;
  using Layout = cutlass::layout::TensorNHWC;
  using Tile = Shape<_64, _64, Shape<_64>>;
  using Cluster = Shape<_2, _2, _1>;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized;
};

// Images, filters, the padding before and after, strides, dilations and groups.
int main() {
  auto mode = cutlass::conv::Mode::kCrossCorrelation;
  run<Hopper>(Sizes<2>(mode, {3, 9, 11, 72}, {80, 3, 3, 72}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 1));
  run<Hopper>(Sizes<2>(mode, {5, 20, 17, 64}, {96, 2, 5, 64}, {0, 3}, {2, 1}, {3, 2}, {2, 1}, 1));
}
