// What the programs share: inputs, and comparing results.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define REQUIRE(condition)                                         \
  if (!(condition)) {                                              \
    std::printf("%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
    std::exit(1);                                                  \
  }

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t size) : size_(size) {
    REQUIRE(cudaMalloc(&data, size * sizeof(T)) == cudaSuccess);
  }
  explicit DeviceArray(std::vector<T> const& values) : DeviceArray(values.size()) {
    REQUIRE(cudaMemcpy(data, values.data(), size_ * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
  }
  DeviceArray(DeviceArray const&) = delete;
  ~DeviceArray() { cudaFree(data); }

  std::vector<T> to_host() const {
    std::vector<T> values(size_);
    REQUIRE(cudaMemcpy(values.data(), data, size_ * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
    return values;
  }

  T* data = nullptr;

 private:
  size_t size_;
};

// Small integers keep every sum exact, so results can be compared for equality.
inline std::vector<int> random_integers(size_t size, int least = -3, int most = 3) {
  static std::mt19937 generator;
  std::vector<int> values(size);
  for (int& value : values) value = std::uniform_int_distribution<int>(least, most)(generator);
  return values;
}

template <class T>
std::vector<T> converted(std::vector<int> const& values) {
  std::vector<T> result;
  for (int value : values) result.push_back(T(float(value)));
  return result;
}

// D = kAlpha A B + kBeta C, with A and B contiguous along k, and C and D along n.
struct Problem {
  static constexpr float kAlpha = 2, kBeta = -1;
  int m, n, k;
  std::vector<int> a = random_integers(m * k), b = random_integers(n * k);
  std::vector<int> c = random_integers(m * n);

  void check(std::vector<float> const& d) const {
    for (int row = 0; row < m; ++row) {
      for (int column = 0; column < n; ++column) {
        int const *left = &a[row * k], *right = &b[column * k];
        int sum = 0;
        for (int i = 0; i < k; ++i) sum += left[i] * right[i];
        REQUIRE(d[row * n + column] == kAlpha * sum + kBeta * c[row * n + column]);
      }
    }
    std::printf("%d x %d x %d matches\n", m, n, k);
  }
};
