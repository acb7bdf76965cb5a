#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdio>

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status != cudaSuccess && GTEST_FLAG_GET(filter) != "Host.*") {
    constexpr int kSkipped = 77;
    std::printf("no GPU: %s\n", cudaGetErrorString(status));
    return kSkipped;
  }
  return RUN_ALL_TESTS();
}
