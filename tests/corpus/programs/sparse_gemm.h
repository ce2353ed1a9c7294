// A GEMM whose A is half zeros. CUTLASS's own kernel compresses it, and lays out its metadata.
#pragma once

#include "block_scales.h"
#include "universal_gemm.h"

#include <cutlass/transform/device/transform_universal_adapter.hpp>
#include <cutlass/transform/kernel/sparse_gemm_compressor.hpp>

using cutlass::KernelHardwareInfo;

struct Sparse : Defaults {
  using Arch = cutlass::arch::Sm100;
  using Operation = cutlass::arch::OpClassSparseTensorOp;
  static constexpr bool kIsSparse = true;
};

// In each chunk of four units, or of two for TF32, a random half becomes zero.
inline void prune(std::vector<int>& a, int unit, int units) {
  static std::mt19937 generator;
  std::vector<int> keeps(units);
  std::fill_n(keeps.begin(), units / 2, 1);
  for (size_t i = 0; i < a.size(); ++i) {
    if (i % (unit * units) == 0) std::shuffle(keeps.begin(), keeps.end(), generator);
    a[i] *= keeps[i / unit % units];
  }
}

// Two 4-bit elements share a byte.
template <class T>
std::vector<T> packed(std::vector<int> const& values) {
  std::vector<T> result(values.size() * cutlass::sizeof_bits<T>::value / 8 / sizeof(T));
  auto elements = recast_ptr<T>(static_cast<void*>(result.data()));
  for (size_t i = 0; i < values.size(); ++i) elements[i] = T(float(values[i]));
  return result;
}

template <class Config>
void run_sparse(Problem problem) {
  using Mainloop = typename Build<Config>::Mainloop;
  using Value = typename Mainloop::ElementA;
  using Layouts = typename Mainloop::SparseConfig;
  using Sizes = Shape<int, int, int, int>;
  using Compressor = cutlass::transform::device::TransformUniversalAdapter<
      cutlass::transform::kernel::StructuredSparseCompressor<
          Sizes, Value, RowMajor, Layouts, typename Config::Arch>>;
  prune(problem.a, Layouts::IsF4 ? 2 : 1, Layouts::IsTF32 ? 2 : 4);
  Sizes sizes{problem.m, problem.n, problem.k, 1};
  auto stride = dense<cutlass::gemm::TagToStrideA_t<RowMajor>>(problem.m, problem.k);
  cutlass::transform::kernel::StructuredSparseCompressorUtility<Sizes, Value, RowMajor, Layouts>
      room(sizes, stride);
  DeviceArray a(packed<Value>(problem.a)), b(packed<typename Mainloop::ElementB>(problem.b));
  DeviceArray<Value> stored(room.get_compressed_tensor_A_bytes() / sizeof(Value));
  DeviceArray<uint8_t> metadata(room.get_tensor_E_bytes());
  typename Compressor::Arguments compression{
      sizes, {a.data, stride, stored.data, metadata.data},
      {KernelHardwareInfo{0, KernelHardwareInfo::query_device_multiprocessor_count()}}};
  REQUIRE(Compressor::can_implement(compression) == cutlass::Status::kSuccess);
  REQUIRE(Compressor{}.run(compression) == cutlass::Status::kSuccess);

  auto multiply = [&](auto... scales) {
    run_with<Config>(problem, [&](auto& arguments) {
      arguments.mainloop = {stored.data, Layouts::fill_layoutA(sizes), b.data, arguments.mainloop.dB,
                            metadata.data, Layouts::fill_layoutE(sizes), scales...};
    });
  };
  if constexpr (is_same_v<typename Config::Operation, Sparse::Operation>) {
    multiply();
  } else {
    using Scale = typename Mainloop::ElementSF;
    auto layout_a = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(sizes);
    auto layout_b = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(sizes);
    DeviceArray scales_a(apply_scales<Scale>(problem.a, problem.k, layout_a));
    DeviceArray scales_b(apply_scales<Scale>(problem.b, problem.k, layout_b));
    multiply(scales_a.data, layout_a, scales_b.data, layout_b);
  }
}
