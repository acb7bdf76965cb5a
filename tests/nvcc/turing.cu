// Compiled for Turing, whose multiprocessors hold the fewest threads, with warnings as errors.
// ReduceByKey has the boldest launch bounds, and brings the segments' kernels with it.
#include <cuda/std/functional>

#include "axfold/device_reduce.cuh"

cudaError_t sum_by_key(void* storage, std::size_t& bytes, const int* keys, int* unique,
                       const float* in, float* out, int* runs, int count) {
  return axfold::DeviceReduce::ReduceByKey(storage, bytes, keys, unique, in, out, runs,
                                           cuda::std::plus<>{}, count);
}
