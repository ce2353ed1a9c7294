// Each CTA of a pair loads half of a tile for both, and all threads sum it.
#include <cuda.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;
constexpr int kRows = 16, kColumns = 32;

struct Work {
  float* sums;
  int tiles;
  float scale;
  CUtensorMap map;
};

__device__ __forceinline__ void meet() {
  ptx::barrier_cluster_arrive();
  ptx::barrier_cluster_wait();
}

extern "C" __global__ void __cluster_dims__(2) __launch_bounds__(64)
    sum_tiles(const __grid_constant__ Work work) {
  extern __shared__ __align__(1024) float tile[];
  __shared__ uint64_t full;
  int half = ptx::get_sreg_cluster_ctarank() * kRows / 2;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 1);
  meet();
  float sum = 0;
  for (int n = 0; n < work.tiles; ++n) {
    if (threadIdx.x == 0) {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full,
                                     kRows * kColumns * sizeof(float));
      ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile + half * kColumns,
                                &work.map, {0, n * kRows + half}, &full, uint16_t{3});
    }
    while (!ptx::mbarrier_try_wait_parity(&full, n % 2)) {}
    for (int i = threadIdx.x; i < kRows * kColumns; i += blockDim.x) sum += tile[i];
    ptx::fence_proxy_async();
#ifdef FAULTY
    __syncthreads();
#else
    meet();
#endif
  }
  work.sums[blockIdx.x * blockDim.x + threadIdx.x] = sum * work.scale;
  meet();
}
