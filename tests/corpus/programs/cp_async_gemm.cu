// One CTA of CUTLASS's cp.async mainloop for Hopper, with the shape fixed so that the only
// arguments are the three matrices: D[64, 64] = A[64, DEPTH] B[DEPTH, 64].
// Define ELEMENT, LAYOUT_A, LAYOUT_B and DEPTH.
#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
using namespace cutlass::layout;

using Element = cutlass::ELEMENT;
constexpr int kSide = 64;
constexpr int kAlignment = 16 / sizeof(Element);
using TileShape = Shape<Int<kSide>, Int<kSide>, Int<128 / sizeof(Element)>>;
using OneCta = Shape<_1, _1, _1>;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp,
    Element, LAYOUT_A, kAlignment,
    Element, LAYOUT_B, kAlignment,
    float, TileShape, OneCta, cutlass::gemm::collective::StageCount<2>,
    cutlass::gemm::KernelCpAsyncWarpSpecialized>::CollectiveOp;
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, TileShape, OneCta,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    void, RowMajor, 4,
    float, RowMajor, 4,
    cutlass::epilogue::NoSmemWarpSpecialized>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue>;

template <class Stride>
__device__ void make_dense(Stride& stride, int columns) {
  if constexpr (is_static_v<decltype(get<1>(Stride{}))>) {
    get<0>(stride) = columns;
  } else {
    get<1>(stride) = kSide;
  }
}

extern "C" __global__ __launch_bounds__(Kernel::MaxThreadsPerBlock)
void cp_async_gemm(Element const* a, Element const* b, float* d) {
  __shared__ __align__(1024) char storage[Kernel::SharedStorageSize];
  Kernel::Params params{};
  params.problem_shape = {kSide, kSide, DEPTH, 1};
  params.mainloop.ptr_A = reinterpret_cast<decltype(params.mainloop.ptr_A)>(a);
  params.mainloop.ptr_B = reinterpret_cast<decltype(params.mainloop.ptr_B)>(b);
  params.epilogue.ptr_D = d;
  params.epilogue.thread = {1.0f};
  make_dense(params.mainloop.dA, DEPTH);
  make_dense(params.mainloop.dB, DEPTH);
  make_dense(params.epilogue.dD, kSide);
  Kernel{}(params, storage);
}
