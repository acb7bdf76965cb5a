// Kernels written in a test, which have one array of words to work on.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "../tested_gpu.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::test {

// `body` may use `words`, `shared` and `thread`.
inline std::string kernel_source(const std::string& body) {
  return R"(#include "axfold/floats.hpp"
#include "axfold/detail/gpu/portability.hpp"
struct Arguments { unsigned* words; };
extern "C" __global__ void axfold_kernel(AXFOLD_GRID_CONSTANT Arguments arguments) {
  [[maybe_unused]] unsigned* words = arguments.words;
  [[maybe_unused]] unsigned* shared = reinterpret_cast<unsigned*>(axfold_shared_memory);
  [[maybe_unused]] const unsigned thread = threadIdx.x;
)" + body +
         "\n}\n";
}

// Returns the words: one for each thread of the grid, and zero at the start.
inline std::vector<unsigned> run_kernel(const std::string& body,
                                        const detail::gpu::Grid& grid = {1, 1, 0},
                                        Device device = tested_gpu()) {
  namespace gpu = detail::gpu;
  const gpu::Kernel& kernel = gpu::load_kernel(device, kernel_source(body), "small_kernel");
  std::vector<unsigned> words(static_cast<std::size_t>(grid.blocks * grid.threads));
  const std::size_t bytes = std::span(words).size_bytes();
  const gpu::Buffer buffer(device, bytes, nullptr);
  void* const data = buffer.data();
  gpu::fill_with_zeros(device, data, bytes, nullptr);
  gpu::launch(kernel, grid, std::as_bytes(std::span(&data, 1)), nullptr);
  gpu::copy_and_wait(device, words.data(), data, bytes, nullptr);
  return words;
}

}  // namespace axfold::test
