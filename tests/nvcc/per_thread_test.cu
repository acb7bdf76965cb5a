// Compiled with --default-stream per-thread, and linked after a file that is not.
#include "axfold/device_segmented_reduce.cuh"
#include "support.cuh"

namespace axfold::test {
namespace {

// On the legacy stream, its counters would be those of every thread, and of no graph.
TEST(Streams, TheNullOneIsThatOfTheCallersFile) {
  constexpr int kLength = 300'000;
  const Buffer<short> in(std::vector<short>(kLength, 1));
  const Buffer<int> offsets(std::vector{0, kLength});
  const Buffer<long> out(1);
  std::size_t bytes = 0;
  const auto call = [&](void* storage) {
    check(DeviceSegmentedReduce::Sum(storage, bytes, in.data(), out.data(), 1, offsets.data(),
                                     offsets.data() + 1));
  };
  call(nullptr);
  const Buffer<char> storage(bytes);
  call(storage.data());
  EXPECT_EQ(out[0], kLength);

  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeRelaxed));
  call(storage.data());
  check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  std::size_t nodes = 0;
  check(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT_EQ(nodes, 2U) << "it clears counters of its own, and then launches";
  check(cudaGraphDestroy(graph));
}

}  // namespace
}  // namespace axfold::test
