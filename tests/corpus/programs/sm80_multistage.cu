// Ampere's GEMM: cp.async, ldmatrix and mma.sync, alone and with K split among CTAs by a semaphore.
#include <cutlass/gemm/device/gemm.h>

#include "checks.h"

using cutlass::half_t;
using cutlass::gemm::GemmShape;
using namespace cutlass::layout;

using Gemm = cutlass::gemm::device::Gemm<
    half_t, RowMajor, half_t, ColumnMajor, float, RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, GemmShape<16, 8, 16>,
    cutlass::epilogue::thread::LinearCombination<float, 4, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>,
    /*Stages=*/4, /*AlignmentA=*/8, /*AlignmentB=*/8, /*SplitKSerial=*/true>;

void run(Problem const& problem, int slices) {
  int m = problem.m, n = problem.n, k = problem.k;
  DeviceArray a(converted<half_t>(problem.a)), b(converted<half_t>(problem.b));
  DeviceArray c(converted<float>(problem.c));
  DeviceArray<float> d(m * n);
  Gemm::Arguments arguments({m, n, k}, {a.data, k}, {b.data, k}, {c.data, n}, {d.data, n},
                            {Problem::kAlpha, Problem::kBeta}, slices);
  DeviceArray<char> workspace(Gemm::get_workspace_size(arguments));
  REQUIRE(Gemm{}(arguments, workspace.data) == cutlass::Status::kSuccess);
  problem.check(d.to_host());
}

int main() {
  run({600, 392, 720}, 1);
  run({200, 136, 720}, 3);
}
