// CUB's scans and sorts of whole arrays, whose blocks pass partial results through global memory.
#include <algorithm>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>

#include "checks.h"

constexpr int kSize = 100003;

struct Less {
  __device__ bool operator()(int a, int b) const { return a < b; }
};

// CUB is called twice: for the size of its scratch memory, then for the work.
template <class Call, class Expect>
void run(char const* name, Call call, Expect expect) {
  std::vector<int> values = random_integers(kSize, -10000, 10000);
  DeviceArray input(values);
  DeviceArray<int> output(kSize);
  size_t bytes = 0;
  REQUIRE(call(nullptr, bytes, input.data, output.data) == cudaSuccess);
  DeviceArray<char> scratch(bytes);
  REQUIRE(call(scratch.data, bytes, input.data, output.data) == cudaSuccess);
  expect(values);
  REQUIRE(output.to_host() == values);
  std::printf("%s matches\n", name);
}

int main() {
  auto sort = [](auto& values) { std::sort(values.begin(), values.end()); };
  run("scan",
      [](auto&&... arguments) { return cub::DeviceScan::InclusiveSum(arguments..., kSize); },
      [](auto& values) { std::partial_sum(values.begin(), values.end(), values.begin()); });
  run("radix sort",
      [](auto&&... arguments) { return cub::DeviceRadixSort::SortKeys(arguments..., kSize); },
      sort);
  run("merge sort",
      [](auto&&... arguments) {
        return cub::DeviceMergeSort::SortKeysCopy(arguments..., kSize, Less{});
      },
      sort);
}
