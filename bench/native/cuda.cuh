#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "timing.hpp"

namespace bench {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  std::exit(EXIT_FAILURE);
}

template <class T>
T* allocate(std::size_t count) {
  T* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  return data;
}

// A call of reduce(storage, bytes), which has its storage ready.
template <class Reduce>
auto with_storage(const Reduce& reduce) {
  std::size_t needed = 0;
  check(reduce(nullptr, needed));
  const std::shared_ptr<char> storage(bench::allocate<char>(needed), cudaFree);
  return [=] {
    std::size_t bytes = needed;
    check(reduce(storage.get(), bytes));
  };
}

// Scattered values of -1, 0 and 1, whose sum is exact in any order.
template <class T>
__global__ void fill_exactly(T* data) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = static_cast<T>((i * 2654435761U >> 8) % 3) - 1;
}

// By the host's clock, of calls made back to back.
template <class Call>
double seconds_each(const Call& call, int calls, cudaStream_t stream) {
  const auto batch = [&] {
    for (int i = 0; i < calls; ++i) call();
    check(cudaStreamSynchronize(stream));
  };
  return seconds_of(batch) / calls;
}

}  // namespace bench
