// Builds a forward convolution from CUTLASS's collectives, and checks it against a direct sum.
// The activations and C are loaded by im2col copies, and D is stored by them.
#pragma once

#include <cutlass/cutlass.h>
#include <cutlass/kernel_hardware_info.h>

#include <cute/tensor.hpp>
#include <cutlass/conv/collective/collective_builder.hpp>
#include <cutlass/conv/convnd_problem_shape.hpp>
#include <cutlass/conv/device/conv_universal_adapter.hpp>
#include <cutlass/conv/kernel/conv_universal.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>

#include "checks.h"

using namespace cute;

constexpr auto kForward = cutlass::conv::Operator::kFprop;
template <int Rank>
using Sizes = cutlass::conv::ConvProblemShape<kForward, Rank>;

// A configuration has Arch, Layout, Tile, Cluster and EpilogueSchedule.
template <class Config>
struct Build {
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      typename Config::Arch, cutlass::arch::OpClassTensorOp,
      typename Config::Tile, typename Config::Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float,
      float, typename Config::Layout, 4,
      float, typename Config::Layout, 4,
      typename Config::EpilogueSchedule>::CollectiveOp;
  using Mainloop = typename cutlass::conv::collective::CollectiveBuilder<
      typename Config::Arch, cutlass::arch::OpClassTensorOp, kForward,
      half_t, typename Config::Layout, 8,
      half_t, typename Config::Layout, 8,
      float, typename Config::Tile, typename Config::Cluster,
      cutlass::conv::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
      cutlass::conv::collective::KernelScheduleAuto>::CollectiveOp;
  using Kernel = cutlass::conv::kernel::ConvUniversal<
      Sizes<Mainloop::DispatchPolicy::NumSpatialDimensions>, Mainloop, Epilogue>;
  using Convolution = cutlass::conv::device::ConvUniversalAdapter<Kernel>;
};

// Where a tap of the filter falls for an output pixel: an offset in A, or -1 in the padding.
template <int Rank>
long source_of(Sizes<Rank> const& sizes, int pixel, int tap) {
  long offset = 0;
  for (int axis = Rank; axis > 0; --axis) {
    int at = pixel % sizes.shape_C[axis] * sizes.traversal_stride[axis - 1] +
             tap % sizes.shape_B[axis] * sizes.dilation[axis - 1] - sizes.lower_padding[axis - 1];
    if (at < 0 || at >= sizes.shape_A[axis]) return -1;
    offset += at * sizes.stride_A[axis];
    pixel /= sizes.shape_C[axis];
    tap /= sizes.shape_B[axis];
  }
  return offset + pixel * sizes.stride_A[0];
}

// The GEMM that the convolution amounts to.
template <int Rank>
Problem unfolded(Sizes<Rank> const& sizes, std::vector<int> const& images) {
  int filters = sizes.shape_B[0], channels = sizes.shape_A[Rank + 1];
  Problem problem{int(sizes.size_C() / filters), filters, int(sizes.size_B() / filters)};
  for (int i = 0; i < problem.m * problem.k; ++i) {
    long source = source_of(sizes, i / problem.k, i % problem.k / channels);
    problem.a[i] = source < 0 ? 0 : images[source + i % channels];
  }
  return problem;
}

template <class Config, int Rank>
void run(Sizes<Rank> const& sizes) {
  using Convolution = typename Build<Config>::Convolution;
  std::vector<int> images = random_integers(sizes.size_A());
  Problem problem = unfolded(sizes, images);
  DeviceArray a(converted<half_t>(images)), b(converted<half_t>(problem.b));
  DeviceArray c(converted<float>(problem.c));
  DeviceArray<float> d(problem.c.size());

  typename Build<Config>::Kernel::StrideC stride;
  for_each(make_seq<Rank + 1>{}, [&](auto i) { get<0, i>(stride) = sizes.stride_C[Rank - i]; });
  typename Convolution::Arguments arguments{
      sizes, {a.data, b.data}, {{Problem::kAlpha, Problem::kBeta}, c.data, stride, d.data, stride}};
  DeviceArray<char> workspace(Convolution::get_workspace_size(arguments));
  REQUIRE(Convolution::can_implement(arguments) == cutlass::Status::kSuccess);
  REQUIRE(Convolution{}.run(arguments, workspace.data) == cutlass::Status::kSuccess);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  problem.check(d.to_host());
}
