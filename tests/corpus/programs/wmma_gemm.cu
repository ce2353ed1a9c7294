// A GEMM in nvcuda::wmma, through padded tiles in shared memory.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "checks.h"

using namespace nvcuda;

constexpr int kTile = 64, kDepth = 32, kPitch = kDepth + 16;

template <class T, class Sum, int M, int N>
__global__ void gemm(T const* a, T const* b, Sum const* c, Sum* d, int n, int k) {
  __shared__ __align__(32) T tiles[2][kTile][kPitch];
  int warp = threadIdx.x / 32, row = warp / (kTile / N) * M, column = warp % (kTile / N) * N;
  wmma::fragment<wmma::matrix_a, M, N, 16, T, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, M, N, 16, T, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, M, N, 16, Sum> sum, start;
  wmma::fill_fragment(sum, 0);
  for (int base = 0; base < k; base += kDepth) {
    for (int i = threadIdx.x; i < kTile * kDepth; i += blockDim.x) {
      int line = i / kDepth, place = i % kDepth;
      tiles[0][line][place] = a[(blockIdx.y * kTile + line) * k + base + place];
      tiles[1][line][place] = b[(blockIdx.x * kTile + line) * k + base + place];
    }
    __syncthreads();
    for (int step = 0; step < kDepth; step += 16) {
      wmma::load_matrix_sync(left, &tiles[0][row][step], kPitch);
      wmma::load_matrix_sync(right, &tiles[1][column][step], kPitch);
      wmma::mma_sync(sum, left, right, sum);
    }
#ifndef WITHOUT_SECOND_BARRIER
    __syncthreads();
#endif
  }
  int corner = (blockIdx.y * kTile + row) * n + blockIdx.x * kTile + column;
  wmma::load_matrix_sync(start, c + corner, n, wmma::mem_row_major);
  for (int i = 0; i < sum.num_elements; ++i) {
    sum.x[i] = Sum(Problem::kAlpha) * sum.x[i] + Sum(Problem::kBeta) * start.x[i];
  }
  wmma::store_matrix_sync(d + corner, sum, n, wmma::mem_row_major);
}

template <class T, class Sum, int M, int N>
void run() {
  Problem problem{128, 192, 96};
  DeviceArray<T> a(converted<T>(problem.a)), b(converted<T>(problem.b));
  DeviceArray<Sum> c(converted<Sum>(problem.c)), d(problem.c.size());
  dim3 grid(problem.n / kTile, problem.m / kTile);
  gemm<T, Sum, M, N><<<grid, 512>>>(a.data, b.data, c.data, d.data, problem.n, problem.k);
  std::vector<Sum> result = d.to_host();
  problem.check({result.begin(), result.end()});
}

int main() {
  run<half, float, 16, 16>();
  run<half, half, 8, 32>();
  run<nv_bfloat16, float, 32, 8>();
  run<signed char, int, 16, 16>();
}
