// CUB's scans and sorts within one block.
#include <algorithm>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <numeric>

#include "checks.h"

constexpr int kThreads = 128, kItems = 4, kTile = kThreads * kItems, kBlocks = 3;
using Items = int[kItems];

template <cub::BlockScanAlgorithm algorithm>
struct Scan {
  using Block = cub::BlockScan<int, kThreads, algorithm>;
  __device__ static void apply(Block block, Items& items) { block.InclusiveSum(items, items); }
  static void expect(int* tile) { std::partial_sum(tile, tile + kTile, tile); }
};

struct Sort {
  static void expect(int* tile) { std::sort(tile, tile + kTile); }
};

struct RadixSort : Sort {
  using Block = cub::BlockRadixSort<int, kThreads, kItems>;
  __device__ static void apply(Block block, Items& items) { block.Sort(items); }
};

struct MergeSort : Sort {
  using Block = cub::BlockMergeSort<int, kThreads, kItems>;
  __device__ static void apply(Block block, Items& items) {
    block.Sort(items, [](int a, int b) { return a < b; });
  }
};

template <class Algorithm>
__global__ void in_each_tile(int* data) {
  using Load = cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    typename Algorithm::Block::TempStorage work;
    Store::TempStorage store;
  } storage;
  int* tile = data + blockIdx.x * kTile;
  Items items;
  Load(storage.load).Load(tile, items);
  __syncthreads();
  Algorithm::apply(typename Algorithm::Block(storage.work), items);
  __syncthreads();
  Store(storage.store).Store(tile, items);
}

template <class Algorithm>
void run(char const* name) {
  std::vector<int> values = random_integers(kBlocks * kTile, -1000000, 1000000);
  DeviceArray data(values);
  in_each_tile<Algorithm><<<kBlocks, kThreads>>>(data.data);
  for (int block = 0; block < kBlocks; ++block) Algorithm::expect(&values[block * kTile]);
  REQUIRE(data.to_host() == values);
  std::printf("%s matches\n", name);
}

int main() {
  run<Scan<cub::BLOCK_SCAN_RAKING>>("raking scan");
  run<Scan<cub::BLOCK_SCAN_RAKING_MEMOIZE>>("memoized scan");
  run<Scan<cub::BLOCK_SCAN_WARP_SCANS>>("warp scan");
  run<RadixSort>("radix sort");
  run<MergeSort>("merge sort");
}
