// Builds a GEMM from CUTLASS's collectives, runs it through the device adapter, and checks it.
#pragma once

#include <cutlass/cutlass.h>
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

#include "checks.h"

using namespace cute;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

// A configuration derives from this, and adds Arch, Tile, Cluster and its two schedules.
struct Defaults {
  using A = cutlass::half_t;
  using B = cutlass::half_t;
  using Operation = cutlass::arch::OpClassTensorOp;
  using Scheduler = void;
  static constexpr int kAlignment = 8;  // in elements
  static constexpr bool kIsSparse = false;  // then A stores half of its elements
};

template <class Config>
struct Build {
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      typename Config::Arch, typename Config::Operation,
      typename Config::Tile, typename Config::Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float,
      float, RowMajor, 4,
      float, RowMajor, 4,
      typename Config::EpilogueSchedule>::CollectiveOp;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      typename Config::Arch, typename Config::Operation,
      typename Config::A, RowMajor, Config::kAlignment * (1 + Config::kIsSparse),
      typename Config::B, ColumnMajor, Config::kAlignment,
      float, typename Config::Tile, typename Config::Cluster,
      cutlass::gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
      typename Config::MainloopSchedule>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<
      Shape<int, int, int, int>, Mainloop, Epilogue, typename Config::Scheduler>;
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
};

template <class Stride>
Stride dense(int rows, int columns) {
  return cutlass::make_cute_packed_stride(Stride{}, {rows, columns, 1});
}

// `complete` fills in the operands, and whatever else is special to the kernel.
template <class Config, class Complete>
void run_with(Problem const& problem, Complete complete) {
  using Gemm = typename Build<Config>::Gemm;
  using Kernel = typename Gemm::GemmKernel;
  int m = problem.m, n = problem.n, k = problem.k;
  DeviceArray c(converted<float>(problem.c));
  DeviceArray<float> d(m * n);

  typename Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  if constexpr (!Config::kIsSparse) arguments.mainloop.dA = dense<typename Kernel::StrideA>(m, k);
  arguments.mainloop.dB = dense<typename Kernel::StrideB>(n, k);
  arguments.epilogue = {{Problem::kAlpha, Problem::kBeta},
                        c.data, dense<typename Kernel::StrideC>(m, n),
                        d.data, dense<typename Kernel::StrideD>(m, n)};
  arguments.hw_info = cutlass::KernelHardwareInfo::make_kernel_hardware_info<Kernel>();
  complete(arguments);

  DeviceArray<char> workspace(Gemm::get_workspace_size(arguments));
  REQUIRE(Gemm::can_implement(arguments) == cutlass::Status::kSuccess);
  REQUIRE(Gemm{}.run(arguments, workspace.data) == cutlass::Status::kSuccess);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  problem.check(d.to_host());
}

template <class Config, class Adjust>
void run(Problem const& problem, Adjust adjust) {
  DeviceArray a(converted<typename Config::A>(problem.a));
  DeviceArray b(converted<typename Config::B>(problem.b));
  run_with<Config>(problem, [&](auto& arguments) {
    arguments.mainloop.ptr_A = a.data;
    arguments.mainloop.ptr_B = b.data;
    adjust(arguments);
  });
}

// Several tiles for each CTA, with a part of a tile left in each dimension; then a single trip.
template <class Config>
void run_both_shapes() {
  run<Config>({600, 392, 720}, [](auto&) {});
  run<Config>({64, 64, 32}, [](auto&) {});
}
