// The emulated CUDA driver's functions, on which the emulated HIP runtime is built.
#pragma once

#include <functional>
#include <vector>

#include "gpu/driver/cuda/abi.hpp"

namespace axfold::emulator {

using detail::gpu::Handle;
using detail::gpu::Status;
using detail::gpu::abi::PoolProperties;
using detail::gpu::cuda::LaunchConfiguration;

using Work = std::function<void()>;
using Graph = std::vector<Work>;

#pragma GCC visibility push(default)
extern "C" {

// Makes a definition that differs from the library's declaration an error.
#define AXFOLD_DECLARE(name, suffix, ...) Status cu##name##suffix(__VA_ARGS__);
AXFOLD_CUDA_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE

// Only tests call these.
Status cuStreamCreate(Handle* stream, unsigned flags);
Status cuStreamDestroy_v2(Handle stream);
Status cuStreamBeginCapture_v2(Handle stream, int mode);
Status cuStreamEndCapture(Handle stream, Graph** graph);
Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long flags);
Status cuGraphLaunch(Graph* executable, Handle stream);
Status cuGraphDestroy(Graph* graph);
Status cuMemAlloc_v2(void** data, std::size_t bytes);
Status cuMemAllocAsync(void** data, std::size_t bytes, Handle stream);
Status cuMemAllocManaged(void** data, std::size_t bytes, unsigned flags);
Status cuMemAllocHost_v2(void** data, std::size_t bytes);
Status cuMemsetD32Async(unsigned* data, unsigned value, std::size_t count, Handle stream);

}  // extern "C"
#pragma GCC visibility pop

}  // namespace axfold::emulator
