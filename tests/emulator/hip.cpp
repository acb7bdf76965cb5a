// A stand-in for libamdhip64.so.6: the emulated driver, under HIP's names and rules. A thread has a
// current device and no context, and keeps its last failure until that is read.
#include <cstdio>
#include <utility>

#include "driver.hpp"
#include "gpu/driver/hip/abi.hpp"
#include "settings.hpp"

namespace axfold::emulator {
namespace {

using namespace detail::gpu::hip;
namespace cuda = detail::gpu::cuda;

constexpr Status kInvalidConfiguration = 9;

thread_local int current_device = 0;
thread_local Status last_error = kSuccess;

Status noted(Status status) {
  if (status != kSuccess) last_error = status;
  return status;
}

// Calls the driver in the current device's context.
template <class... Parameters>
Status on_device(Status (*function)(Parameters...), std::type_identity_t<Parameters>... arguments) {
  Handle context = nullptr;
  int mode = kRelaxedCapture;
  cuThreadExchangeStreamCaptureMode(&mode);
  cuDevicePrimaryCtxRetain(&context, current_device);
  cuThreadExchangeStreamCaptureMode(&mode);
  cuCtxPushCurrent_v2(context);
  const Status status = function(arguments...);
  cuCtxPopCurrent_v2(&context);
  return noted(status);
}

Status set(auto* result, auto value) {
  *result = value;
  return kSuccess;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Makes a definition that differs from the library's declaration an error.
#define AXFOLD_DECLARE(name, Result, ...) Result hip##name(__VA_ARGS__);
AXFOLD_HIP_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE

// Devices

Status hipInit(unsigned) { return kSuccess; }
Status hipRuntimeGetVersion(int* version) { return set(version, 10'000'000 * hip_version()); }
Status hipGetLastError() { return std::exchange(last_error, kSuccess); }
const char* hipGetErrorName(Status) { return "emulated"; }

const char* hipGetErrorString(Status status) {
  const char* meaning = nullptr;
  cuGetErrorString(status, &meaning);
  return meaning;
}

Status hipGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
Status hipGetDevice(int* index) { return set(index, current_device); }
Status hipSetDevice(int index) { return noted(cuDeviceGet(&current_device, index)); }

Status hipGetDeviceProperties(DeviceProperties* properties, int index) {
  auto& name = properties->name;
  auto& target = properties->target;
  cuDeviceGetName(name.data(), static_cast<int>(name.size()), index);
  std::snprintf(target.data(), target.size(), warp_size() == 64 ? "gfx90a:xnack-" : "gfx1030");
  cuDeviceGetAttribute(&properties->warp_size, cuda::kWarpSize, index);
  return cuDeviceGetAttribute(&properties->multiprocessors, cuda::kMultiprocessorCount, index);
}

// Streams and graphs

Status hipStreamCreateWithFlags(Handle* stream, unsigned flags) {
  return on_device(cuStreamCreate, stream, flags);
}
Status hipStreamDestroy(Handle stream) { return on_device(cuStreamDestroy_v2, stream); }
Status hipStreamSynchronize(Handle stream) { return on_device(cuStreamSynchronize, stream); }
Status hipThreadExchangeStreamCaptureMode(int* mode) {
  return cuThreadExchangeStreamCaptureMode(mode);
}
Status hipStreamIsCapturing(Handle stream, int* capturing) {
  return on_device(cuStreamIsCapturing, stream, capturing);
}
Status hipStreamBeginCapture(Handle stream, int mode) {
  return on_device(cuStreamBeginCapture_v2, stream, mode);
}
Status hipStreamEndCapture(Handle stream, Graph** graph) {
  return on_device(cuStreamEndCapture, stream, graph);
}
Status hipGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long flags) {
  return on_device(cuGraphInstantiateWithFlags, executable, graph, flags);
}
Status hipGraphLaunch(Graph* executable, Handle stream) {
  return on_device(cuGraphLaunch, executable, stream);
}
Status hipGraphDestroy(Graph* graph) { return on_device(cuGraphDestroy, graph); }
Status hipGraphExecDestroy(Graph* executable) { return hipGraphDestroy(executable); }

// Memory

Status hipMemPoolCreate(Handle* pool, const PoolProperties* properties) {
  return on_device(cuMemPoolCreate, pool, properties);
}
Status hipMemPoolSetAttribute(Handle, int, void*) { return kSuccess; }
Status hipMemPoolTrimTo(Handle, std::size_t) { return kSuccess; }
Status hipMallocFromPoolAsync(void** data, std::size_t bytes, Handle pool, Handle stream) {
  return on_device(cuMemAllocFromPoolAsync, data, bytes, pool, stream);
}
Status hipMallocAsync(void** data, std::size_t bytes, Handle stream) {
  return on_device(cuMemAllocAsync, data, bytes, stream);
}
Status hipMalloc(void** data, std::size_t bytes) { return on_device(cuMemAlloc_v2, data, bytes); }
Status hipMallocManaged(void** data, std::size_t bytes, unsigned flags) {
  return on_device(cuMemAllocManaged, data, bytes, flags);
}
Status hipMallocHost(void** data, std::size_t bytes) {
  return on_device(cuMemAllocHost_v2, data, bytes);
}
Status hipFreeAsync(void* data, Handle stream) { return on_device(cuMemFreeAsync, data, stream); }
Status hipFree(void* data) { return hipFreeAsync(data, nullptr); }
Status hipFreeHost(void* data) { return hipFree(data); }

Status hipPointerGetAttributes(PointerAttributes* found, const void* pointer) {
  std::array attributes{cuda::kPointerMemoryType, cuda::kPointerDeviceOrdinal,
                        cuda::kPointerOnDevice, cuda::kPointerIsManaged};
  std::array<void*, attributes.size()> values{
      &found->type, &found->device, static_cast<void*>(&found->on_device), &found->is_managed};
  on_device(cuPointerGetAttributes, attributes.size(), attributes.data(), values.data(), pointer);
  return noted(found->type == 0 ? kInvalidValue : kSuccess);
}

Status hipMemsetD8Async(void* data, unsigned char value, std::size_t bytes, Handle stream) {
  return on_device(cuMemsetD8Async, data, value, bytes, stream);
}
Status hipMemsetD32Async(unsigned* data, unsigned value, std::size_t count, Handle stream) {
  return on_device(cuMemsetD32Async, data, value, count, stream);
}
Status hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, Handle stream) {
  if (kind != kCopyAnywhere) return noted(kInvalidValue);
  return on_device(cuMemcpyAsync, to, from, bytes, stream);
}

// Kernels

Status hipModuleLoadData(Handle* module, const void* image) {
  return on_device(cuLibraryLoadData, module, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
}
Status hipModuleGetFunction(Handle* function, Handle module, const char* name) {
  return on_device(cuLibraryGetKernel, function, module, name);
}

Status hipModuleLaunchKernel(Handle function, unsigned blocks_x, unsigned blocks_y,
                             unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                             unsigned threads_z, unsigned shared_bytes, Handle stream,
                             void** parameters, void** extra) {
  if (std::uint64_t{blocks_x} * threads_x >> 32 != 0) return noted(kInvalidConfiguration);
  if (reinterpret_cast<std::uintptr_t>(extra[4]) != kLaunchEnd) return noted(kInvalidValue);
  const LaunchConfiguration launch{{blocks_x, blocks_y, blocks_z},
                                   {threads_x, threads_y, threads_z},
                                   shared_bytes,
                                   stream,
                                   nullptr,
                                   0};
  return on_device(cuLaunchKernelEx, &launch, function, parameters, extra);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace axfold::emulator
