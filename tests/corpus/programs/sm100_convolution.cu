// Blackwell's implicit-GEMM convolution in three dimensions, by pairs of CTAs.
#include "convolution.h"

struct Blackwell {
  using Arch = cutlass::arch::Sm100;
  using Layout = cutlass::layout::TensorNDHWC;
  using Tile = Shape<_256, _64, Shape<_64>>;
  using Cluster = Shape<_2, _1, _1>;
  using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
};

// Images, filters, the padding before and after, strides, dilations and groups.
int main() {
  run<Blackwell>(Sizes<3>(cutlass::conv::Mode::kCrossCorrelation, {3, 7, 12, 10, 72},
                          {80, 2, 3, 3, 72}, {1, 0, 2}, {0, 1, 2}, {2, 3, 1}, {1, 1, 2}, 1));
}
