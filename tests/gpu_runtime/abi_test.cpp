// The library's own declarations of CUDA, against the toolkit's.
#include "gpu/driver/cuda/abi.hpp"

#include <cuda.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <bit>
#include <cstddef>
#include <cstring>

#include "signatures.hpp"

namespace axfold::test {

using namespace detail::gpu::cuda;

template <>
constexpr bool kStandsFor<void*, CUdeviceptr> = true;
template <>
constexpr bool kStandsFor<const void*, CUdeviceptr> = true;
template <>
constexpr bool kStandsFor<const PoolProperties, const CUmemPoolProps> = true;
template <>
constexpr bool kStandsFor<const LaunchConfiguration, const CUlaunchConfig> = true;

namespace {

#define SPELL(name) #name
#define SPELL_EXPANDED(name) SPELL(name)

TEST(Abi, DriverFunctions){
#define COMPARE(name, suffix, ...)                            \
  EXPECT_STREQ("cu" #name #suffix, SPELL_EXPANDED(cu##name)); \
  EXPECT_TRUE((kCompatible<decltype(Api::name), decltype(&cu##name)>)) << #name;
    AXFOLD_CUDA_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(Abi, CompilerFunctions){
#define COMPARE(name, ...)                                  \
  EXPECT_STREQ("nvrtc" #name, SPELL_EXPANDED(nvrtc##name)); \
  EXPECT_TRUE((kCompatible<decltype(Nvrtc::name), decltype(&nvrtc##name)>)) << #name;
    AXFOLD_NVRTC_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(Abi, Constants) {
  EXPECT_EQ(kSuccess, CUDA_SUCCESS);
  EXPECT_EQ(kSuccess, NVRTC_SUCCESS);
  EXPECT_EQ(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_EQ(kNotSupported, CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(kImplicitCapture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  EXPECT_EQ(kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  EXPECT_EQ(kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(kMostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(kKernelSharedLimit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  EXPECT_EQ(kPointerOnDevice, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
  EXPECT_EQ(kPointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED);
  EXPECT_EQ(kPointerDeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  EXPECT_EQ(kHostMemory, CU_MEMORYTYPE_HOST);
  EXPECT_EQ(kDeviceMemory, CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_EQ(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(kPoolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_EQ(kLaunchEnd, std::uintptr_t{CU_LAUNCH_PARAM_END_AS_INT});
  EXPECT_EQ(kLaunchArguments, std::uintptr_t{CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT});
  EXPECT_EQ(kLaunchArgumentsSize, std::uintptr_t{CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT});
}

TEST(Abi, ALaunchReadsAsCudasOwn) {
  const LaunchAttribute early{kEarlyStart, 0, {1}};
  int stream = 0;
  const LaunchConfiguration ours{{1, 2, 3}, {4, 5, 6}, 7, &stream, &early, 8};
  const auto theirs = std::bit_cast<CUlaunchConfig>(ours);
  EXPECT_EQ(theirs.gridDimX, 1U);
  EXPECT_EQ(theirs.blockDimX, 4U);
  EXPECT_EQ(theirs.sharedMemBytes, 7U);
  EXPECT_EQ(theirs.hStream, ours.stream);
  EXPECT_EQ(static_cast<const void*>(theirs.attrs), &early);
  EXPECT_EQ(theirs.numAttrs, 8U);

  const auto attribute = std::bit_cast<CUlaunchAttribute>(early);
  EXPECT_EQ(attribute.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(attribute.value.programmaticStreamSerializationAllowed, 1);

  const auto cluster =
      std::bit_cast<CUlaunchAttribute>(LaunchAttribute{kClusterDimensions, 0, {5, 6, 7}});
  EXPECT_EQ(cluster.id, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  EXPECT_EQ(cluster.value.clusterDim.x, 5U);
  EXPECT_EQ(cluster.value.clusterDim.z, 7U);
}

TEST(Abi, PoolPropertiesHaveTheSameBytes) {
  CUmemPoolProps theirs{};
  theirs.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  theirs.handleTypes = CU_MEM_HANDLE_TYPE_NONE;
  theirs.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  theirs.location.id = 5;
  const PoolProperties ours{.device = 5};
  ASSERT_EQ(sizeof ours, sizeof theirs);
  EXPECT_EQ(std::memcmp(&ours, &theirs, sizeof ours), 0);
}

}  // namespace
}  // namespace axfold::test
