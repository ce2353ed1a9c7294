// One warpgroup fills a ring of tiles with cp.async; another multiplies them with wgmma.
// As written it lacks a proxy fence. With -DFENCED it is correct. `make examples` compiles both.
#include <stdint.h>

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define SHARED(pointer) "r"((uint32_t)__cvta_generic_to_shared(pointer))
#define GLOBAL(pointer) "l"(__cvta_generic_to_global(pointer))

#define mbarrier_init(barrier, count) PTX("mbarrier.init.shared.b64 [%0], %1;", SHARED(barrier), "r"(count))
#define mbarrier_arrive(barrier) PTX("mbarrier.arrive.shared.b64 _, [%0];", SHARED(barrier))
#define mbarrier_wait(barrier, parity)                                              \
  PTX("{ .reg .pred done; RETRY: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;" \
      " @!done bra RETRY; }", SHARED(barrier), "r"(parity))
#define cp_async(to, from) PTX("cp.async.cg.shared.global [%0], [%1], 16;", SHARED(to), GLOBAL(from))
#define cp_async_arrive(barrier) PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", SHARED(barrier))

// 64 rows of 16 halves, unswizzled: K's second half is 128 bytes on, the next 8 rows 256.
#define DESCRIPTOR(tile) "l"(__cvta_generic_to_shared(tile) >> 4 | 8ull << 16 | 16ull << 32)
#define wgmma(d, a, b)                                                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;" \
               : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w) : DESCRIPTOR(a), DESCRIPTOR(b) : "memory")

constexpr int kStages = 2, kTiles = 8;

extern "C" __global__ void __launch_bounds__(256) pipeline(const uint4* tiles, float4* out) {
  __shared__ alignas(128) uint4 stage[kStages][128];
  __shared__ uint64_t full[kStages], empty[kStages];
  const int lane = threadIdx.x % 128;
  if (threadIdx.x < kStages) {
    mbarrier_init(&full[lane], 128);
    mbarrier_init(&empty[lane], 128);
  }
  __syncthreads();

  float4 sum = {};
#pragma unroll 1
  for (int tile = 0; tile < kTiles; ++tile) {
    const int slot = tile % kStages, parity = tile / kStages % 2;
    if (threadIdx.x < 128) {
      mbarrier_wait(&empty[slot], parity ^ 1);
      cp_async(&stage[slot][lane], &tiles[tile * 128 + lane]);
      cp_async_arrive(&full[slot]);
    } else {
      mbarrier_wait(&full[slot], parity);
#ifdef FENCED
      PTX("fence.proxy.async.shared::cta;");
#endif
      PTX("wgmma.fence.sync.aligned;");
      wgmma(sum, stage[slot], stage[slot]);
      PTX("wgmma.commit_group.sync.aligned;");
      PTX("wgmma.wait_group.sync.aligned 0;");
      mbarrier_arrive(&empty[slot]);
    }
  }
  if (threadIdx.x >= 128) out[lane] = sum;
}
