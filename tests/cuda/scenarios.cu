// One scenario for each part of the runtime, chosen by the first argument. Each checks itself.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#define EXPECT(condition) \
  if (!(condition)) std::printf("line %d: not %s\n", __LINE__, #condition), std::exit(1)
#define OK(call) EXPECT((call) == cudaSuccess)
#define SCENARIO(name)                                \
  void name();                                        \
  bool has_##name = (scenarios[#name] = name, true);  \
  void name()

std::map<std::string, void (*)()> scenarios;

__constant__ int step[2] = {1, 2};
__device__ int total = 100;
__device__ int* saved;
__managed__ int shared_with_host = 7;

__global__ void add(int* data, int amount) { data[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void accumulate() { total += step[1], saved = &total; }
__global__ void follow() { shared_with_host += *saved; }
__global__ void greet(int number) { printf("device %d\n", number); }

__global__ void exchange(int* data) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = threadIdx.x;
  data[threadIdx.x] = tile[threadIdx.x ^ 32];  // races
}

struct Shape { char padding; int* out; };
__global__ void describe(char, Shape shape, double scale) {
  if (threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y + blockIdx.z) return;
  unsigned cluster;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster));
  dim3 g = gridDim, b = blockDim;
  *shape.out = scale * (g.x + 10 * (g.y + 10 * (g.z + 10 * (b.x + 10 * (b.y + 10 * b.z))))) + cluster;
}

__global__ void wait_then_add(int* data) {
  cudaGridDependencySynchronize();
  ++*data;
}

__global__ void load_tile(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int tile[2][4];
  __shared__ uint64_t landed;
  asm volatile(
      "{ .reg .pred done; mbarrier.init.shared.b64 [%1], 1;"
      "  mbarrier.arrive.expect_tx.shared.b64 _, [%1], 32;"
      "  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      "    [%0], [%2, {4, 1}], [%1];"
      "  WAIT: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra WAIT; }"
      :: "r"(unsigned(__cvta_generic_to_shared(tile))),
         "r"(unsigned(__cvta_generic_to_shared(&landed))), "l"(&map) : "memory");
  *out = tile[1][3];
}

// The last pixel of an image, then the padding and the first pixel of the next.
__global__ void load_column(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int column[3][4];
  __shared__ uint64_t landed;
  asm volatile(
      "{ .reg .pred done; mbarrier.init.shared.b64 [%1], 1;"
      "  mbarrier.arrive.expect_tx.shared.b64 _, [%1], 48;"
      "  cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      "    [%0], [%2, {0, 3, 0}], [%1], {0};"
      "  WAIT: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra WAIT; }"
      :: "r"(unsigned(__cvta_generic_to_shared(column))),
         "r"(unsigned(__cvta_generic_to_shared(&landed))), "l"(&map) : "memory");
  for (int pixel = 0; pixel < 3; ++pixel) out[pixel] = column[pixel][0];
}

int* managed(int count) {
  int* data;
  OK(cudaMallocManaged(&data, count * sizeof(int)));
  std::memset(data, 0, count * sizeof(int));
  return data;
}

void launch_early(void (*kernel)(int*), int* data) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{1, 1, 0, nullptr, &early, 1};
  OK(cudaLaunchKernelEx(&config, kernel, data));
}
__global__ void add_at_once(int* data) { ++*data; }

SCENARIO(memory) {
  int host[6] = {1, 2, 3, 4, 5, 6}, *device, *pinned, *pitched;
  OK(cudaMalloc(&device, sizeof host));
  OK(cudaMallocHost(&pinned, sizeof host));
  OK(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice));
  add<<<2, 2>>>(device + 1, 10);
  OK(cudaMemset(device, 0xFF, sizeof(int)));
  OK(cudaMemcpyAsync(pinned, device, sizeof host, cudaMemcpyDefault));
  add<<<1, 6>>>(pinned, 1);
  OK(cudaDeviceSynchronize());
  EXPECT(pinned[0] == 0 && pinned[1] == 13 && pinned[4] == 16 && pinned[5] == 7);

  size_t pitch;
  OK(cudaMallocPitch(&pitched, &pitch, 8, 2));
  OK(cudaMemcpy2D(pitched, pitch, host, 12, 8, 2, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(pitched, pitch, 0, 4, 2));
  OK(cudaMemcpy2D(pinned, 8, pitched, pitch, 8, 2, cudaMemcpyDeviceToHost));
  EXPECT(pinned[0] == 0 && pinned[1] == 2 && pinned[2] == 0 && pinned[3] == 5);

  OK(cudaHostRegister(host, sizeof host, 0));
  add<<<1, 6>>>(host, 1);
  OK(cudaHostUnregister(host));
  EXPECT(host[5] == 7);

  cudaPointerAttributes about;
  OK(cudaPointerGetAttributes(&about, device + 2));
  EXPECT(about.type == cudaMemoryTypeDevice && about.devicePointer == device + 2);
  OK(cudaPointerGetAttributes(&about, host));
  EXPECT(about.type == cudaMemoryTypeUnregistered);
  size_t before, after, whole;
  OK(cudaMemGetInfo(&before, &whole));
  OK(cudaFree(device));
  OK(cudaMemGetInfo(&after, &whole));
  EXPECT(after == before + sizeof host);
}

SCENARIO(symbols) {
  int value = 5, *address;
  accumulate<<<1, 1>>>();
  OK(cudaMemcpyToSymbol(step, &value, sizeof value, sizeof value));
  accumulate<<<1, 1>>>();
  OK(cudaGetSymbolAddress((void**)&address, total));
  add<<<1, 1>>>(address, 1000);
  OK(cudaMemcpyFromSymbol(&value, total, sizeof value));
  EXPECT(value == 1107);
  shared_with_host *= 2;
  follow<<<1, 1>>>();
  OK(cudaDeviceSynchronize());
  EXPECT(shared_with_host == 1121);
  EXPECT(cudaMemcpyToSymbol(total, &value, 8) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpyToSymbol(value, &value, 4) == cudaErrorInvalidSymbol);
}

SCENARIO(streams) {
  cudaStream_t stream;
  cudaEvent_t event;
  int* data = managed(1);
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  OK(cudaEventCreate(&event));
  std::thread([&] { add<<<1, 1, 0, stream>>>(data, 3); }).join();
  OK(cudaLaunchHostFunc(stream, [](void* data) { *(int*)data *= 2; }, data));
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(nullptr, event));
  add<<<1, 1>>>(data, 1);
  OK(cudaStreamSynchronize(nullptr));
  EXPECT(*data == 7);
  OK(cudaStreamDestroy(stream));
  EXPECT(cudaStreamQuery(stream) == cudaErrorInvalidResourceHandle);
}

SCENARIO(shapes) {
  int* out = managed(1);
  describe<<<dim3(1, 2, 3), dim3(4, 5, 6)>>>('x', {'y', out}, 10.0);
  OK(cudaDeviceSynchronize());
  EXPECT(*out == 6543211);
  cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributePriority},
                                       {cudaLaunchAttributeClusterDimension}};
  attributes[1].val.clusterDim = {1, 2, 2};
  cudaLaunchConfig_t config{dim3(3, 2, 4), 1, 0, nullptr, attributes, 2};
  OK(cudaLaunchKernelEx(&config, describe, 'x', Shape{'y', out}, 10.0));
  OK(cudaDeviceSynchronize());
  EXPECT(*out == 1114234);
}

#define AGREE(field, attribute)                                       \
  OK(cudaDeviceGetAttribute(&value, cudaDevAttr##attribute, 0));      \
  EXPECT(value > 0 && value == properties.field)

SCENARIO(attributes) {
  cudaDeviceProp properties;
  int value;
  OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT(!std::strcmp(properties.name, "NVIDIA H100") && properties.totalGlobalMem >> 30 == 16);
  AGREE(major, ComputeCapabilityMajor);
  AGREE(warpSize, WarpSize);
  AGREE(multiProcessorCount, MultiProcessorCount);
  AGREE(maxThreadsPerBlock, MaxThreadsPerBlock);
  AGREE(maxThreadsDim[2], MaxBlockDimZ);
  AGREE(maxGridSize[1], MaxGridDimY);
  AGREE(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  AGREE(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
  AGREE(regsPerBlock, MaxRegistersPerBlock);
  AGREE(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
  AGREE(sharedMemPerBlock, MaxSharedMemoryPerBlock);
  AGREE(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
  AGREE(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
  AGREE(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
  AGREE(totalConstMem, TotalConstantMemory);
  AGREE(memPitch, MaxPitch);
  AGREE(textureAlignment, TextureAlignment);
  AGREE(l2CacheSize, L2CacheSize);
  AGREE(memoryBusWidth, GlobalMemoryBusWidth);
  AGREE(canMapHostMemory, CanMapHostMemory);
  AGREE(unifiedAddressing, UnifiedAddressing);
  AGREE(managedMemory, ManagedMemory);
  AGREE(concurrentManagedAccess, ConcurrentManagedAccess);
  AGREE(hostRegisterSupported, HostRegisterSupported);
  AGREE(memoryPoolsSupported, MemoryPoolsSupported);
  AGREE(cooperativeLaunch, CooperativeLaunch);
  AGREE(clusterLaunch, ClusterLaunch);

  OK(cudaFuncSetAttribute(add, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
  cudaFuncAttributes about;
  OK(cudaFuncGetAttributes(&about, add));
  EXPECT(about.maxDynamicSharedSizeBytes == 100000 && about.ptxVersion == 90);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, add, 256, 0));
  EXPECT(value == 8);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, add, 256, 100000));
  EXPECT(value == 2);
  add<<<1, 1, 100000>>>(managed(1), 1);
}

SCENARIO(errors) {
  int host[2], *data = managed(1);
  add<<<0, 1>>>(data, 1);
  std::thread([] { OK(cudaGetLastError()); }).join();
  EXPECT(!std::strcmp(cudaGetErrorName(cudaPeekAtLastError()), "cudaErrorInvalidConfiguration"));
  EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration);
  EXPECT(!std::strcmp(cudaGetErrorString(cudaGetLastError()), "no error"));
  EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice);
  EXPECT(cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(host, host, sizeof host, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaFree(host) == cudaErrorInvalidValue);
  EXPECT(cudaMalloc((void**)host, size_t(1) << 50) == cudaErrorMemoryAllocation);
  add<<<1, 1>>>(data, 1);
}

SCENARIO(tensor_maps) {
  decltype(&cuTensorMapEncodeTiled) encode;
  cudaDriverEntryPointQueryResult found;
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0, &found));
  EXPECT(found == cudaDriverEntryPointSuccess);
  int *matrix = managed(32), *out = managed(1);
  matrix[2 * 8 + 7] = 42;
  CUtensorMap map;
  cuuint64_t dimensions[] = {8, 4}, strides[] = {32};
  cuuint32_t box[] = {3, 2}, steps[] = {1, 1};
  for (CUresult expected : {CUDA_ERROR_INVALID_VALUE, CUDA_SUCCESS}) {
    EXPECT(expected == encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, dimensions, strides,
                              box, steps, {}, {}, {}, {}));
    box[0] = 4;
  }
  load_tile<<<1, 1>>>(map, out);
  OK(cudaDeviceSynchronize());
  EXPECT(*out == 42);
}

SCENARIO(im2col_maps) {
  decltype(&cuTensorMapEncodeIm2col) encode;
  decltype(&cuTensorMapEncodeIm2colWide) encode_wide;
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeIm2col", (void**)&encode, 12000, 0));
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeIm2colWide", (void**)&encode_wide, 12080, 0));
  int *images = managed(32), *out = managed(3), lower = -1, upper = 0;
  for (int i = 0; i < 32; ++i) images[i] = i;
  CUtensorMap map;
  cuuint64_t dimensions[] = {4, 4, 2}, strides[] = {16, 64};
  cuuint32_t steps[] = {1, 1, 1};
  auto type = CU_TENSOR_MAP_DATA_TYPE_INT32;
  for (auto swizzle : {CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B}) {
    CUresult status = encode_wide(&map, type, 3, images, dimensions, strides, lower, upper, 4, 0,
                                  steps, {}, CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128, swizzle, {}, {});
    EXPECT((status == CUDA_SUCCESS) == (swizzle == CU_TENSOR_MAP_SWIZZLE_64B));
  }
  EXPECT(CUDA_SUCCESS == encode(&map, type, 3, images, dimensions, strides, &lower, &upper, 4, 3,
                                steps, {}, {}, {}, {}));
  load_column<<<1, 1>>>(map, out);
  OK(cudaDeviceSynchronize());
  EXPECT(out[0] == 12 && out[1] == 0 && out[2] == 16);
}

SCENARIO(dependent_launches) {
  int* data = managed(1);
  add<<<1, 1>>>(data, 1);
  launch_early(wait_then_add, data);
  OK(cudaDeviceSynchronize());
  launch_early(add_at_once, data);
}

namespace cg = cooperative_groups;

__global__ void sum_the_next_block(int* data, int* out) {
  cg::grid_group grid = cg::this_grid();
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  data[grid.thread_rank()] = grid.thread_rank();
  grid.sync();
  int sum = cg::reduce(tile, data[(grid.thread_rank() + 64) % 128], cg::plus<int>());
  if (tile.thread_rank() == 0) out[blockIdx.x] = sum;
}

SCENARIO(groups) {
  int *data = managed(128), *out = managed(2);
  void* arguments[] = {&data, &out};
  OK(cudaLaunchCooperativeKernel(sum_the_next_block, 2, 64, arguments));
  OK(cudaDeviceSynchronize());
  EXPECT(out[0] == 2016 + 64 * 64 && out[1] == 2016);
}

SCENARIO(printing) {
  std::printf("host 1\n");
  greet<<<1, 1>>>(2);
  OK(cudaDeviceSynchronize());
  std::printf("host 3\n");
}

SCENARIO(race) { exchange<<<1, 64, 256>>>(managed(64)); }
SCENARIO(overrun) { int* data = managed(4); managed(4); add<<<1, 5>>>(data, 1); }
SCENARIO(freed) { int* data = managed(1); cudaFree(data); add<<<1, 1>>>(data, 1); }
SCENARIO(no_wait) { int* data = managed(1); add<<<1, 1>>>(data, 1); launch_early(add_at_once, data); }
SCENARIO(too_much_shared) { add<<<1, 1, 50000>>>(managed(1), 1); }
SCENARIO(too_many_threads) { add<<<1, 2048>>>(managed(1), 1); }
SCENARIO(graph) { cudaGraph_t graph; cudaGraphCreate(&graph, 0); }
SCENARIO(crash) { int* data; cudaMalloc(&data, 4); add<<<1, 1>>>(data, 1); ++*data; }
SCENARIO(bad_pointer) { cudaMemcpy(managed(1), (void*)8, 4, cudaMemcpyHostToDevice); }
SCENARIO(child) { if (fork()) wait(nullptr); else greet<<<1, 1>>>(0); }

int main(int, char** arguments) { scenarios.at(arguments[1])(); }
