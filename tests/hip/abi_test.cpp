// The library's own declarations of HIP, against ROCm's.
#include "gpu/driver/hip/abi.hpp"

#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "../gpu_runtime/signatures.hpp"

// From ROCm 6 on, a macro gives these names a later revision.
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipGetDeviceProperties
using TheirProperties = hipDeviceProp_tR0000;
extern "C" hipError_t hipGetDeviceProperties(TheirProperties*, int);
#else
using TheirProperties = hipDeviceProp_t;
#endif

namespace axfold::test {

using namespace detail::gpu::hip;

template <>
constexpr bool kStandsFor<const PoolProperties, const hipMemPoolProps> = true;
template <>
constexpr bool kStandsFor<DeviceProperties, TheirProperties> = true;
template <>
constexpr bool kStandsFor<PointerAttributes, hipPointerAttribute_t> = true;
// hipRTC only reads its lists of strings.
template <>
constexpr bool kStandsFor<const char* const*, const char**> = true;

// C++ adds a template of this name, which would leave its type ambiguous.
using Allocate = hipError_t(void**, std::size_t, hipMemPool_t, hipStream_t);
std::remove_pointer_t<decltype(static_cast<Allocate*>(::hipMallocFromPoolAsync))>
    hipMallocFromPoolAsync;

namespace {

TEST(HipAbi, RuntimeFunctions){
#define COMPARE(name, ...) \
  EXPECT_TRUE((kCompatible<decltype(Api::name), decltype(&hip##name)>)) << #name;
    AXFOLD_HIP_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(HipAbi, CompilerFunctions){
#define COMPARE(name, ...) \
  EXPECT_TRUE((kCompatible<decltype(Hiprtc::name), decltype(&hiprtc##name)>)) << #name;
    AXFOLD_HIPRTC_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(HipAbi, Constants) {
  EXPECT_EQ(kSuccess, hipSuccess);
  EXPECT_EQ(kSuccess, HIPRTC_SUCCESS);
  EXPECT_EQ(kInvalidValue, hipErrorInvalidValue);
  EXPECT_EQ(kOutOfMemory, hipErrorOutOfMemory);
  EXPECT_EQ(kNotSupported, hipErrorNotSupported);
  EXPECT_EQ(kImplicitCapture, hipErrorStreamCaptureImplicit);
  EXPECT_EQ(kNotCapturing, hipStreamCaptureStatusNone);
  EXPECT_EQ(kRelaxedCapture, hipStreamCaptureModeRelaxed);
  EXPECT_EQ(kPoolReleaseThreshold, hipMemPoolAttrReleaseThreshold);
  EXPECT_EQ(kCopyAnywhere, hipMemcpyDefault);
  const auto number = [](void* tag) { return reinterpret_cast<std::uintptr_t>(tag); };
  EXPECT_EQ(kLaunchArguments, number(HIP_LAUNCH_PARAM_BUFFER_POINTER));
  EXPECT_EQ(kLaunchArgumentsSize, number(HIP_LAUNCH_PARAM_BUFFER_SIZE));
  EXPECT_EQ(kLaunchEnd, number(HIP_LAUNCH_PARAM_END));
}

TEST(HipAbi, TypesOfMemory) {
  if (HIP_VERSION_MAJOR < 6) GTEST_SKIP() << "ROCm 6 renumbered these";
  EXPECT_EQ(kHostMemory, hipMemoryTypeHost);
  EXPECT_EQ(kDeviceMemory, hipMemoryTypeDevice);
}

TEST(HipAbi, Layouts) {
  EXPECT_EQ(sizeof(DeviceProperties), sizeof(TheirProperties));
  EXPECT_EQ(offsetof(DeviceProperties, name), offsetof(TheirProperties, name));
  EXPECT_EQ(offsetof(DeviceProperties, warp_size), offsetof(TheirProperties, warpSize));
  EXPECT_EQ(offsetof(DeviceProperties, multiprocessors),
            offsetof(TheirProperties, multiProcessorCount));
  EXPECT_EQ(offsetof(DeviceProperties, target), offsetof(TheirProperties, gcnArchName));

  EXPECT_EQ(sizeof(PointerAttributes), sizeof(hipPointerAttribute_t));
  EXPECT_EQ(offsetof(PointerAttributes, device), offsetof(hipPointerAttribute_t, device));
  EXPECT_EQ(offsetof(PointerAttributes, on_device), offsetof(hipPointerAttribute_t, devicePointer));
  EXPECT_EQ(offsetof(PointerAttributes, is_managed), offsetof(hipPointerAttribute_t, isManaged));
}

TEST(HipAbi, PoolPropertiesHaveTheSameBytes) {
  hipMemPoolProps theirs{};
  theirs.allocType = hipMemAllocationTypePinned;
  theirs.handleTypes = hipMemHandleTypeNone;
  theirs.location = {hipMemLocationTypeDevice, 5};
  const PoolProperties ours{.device = 5};
  ASSERT_EQ(sizeof ours, sizeof theirs);
  EXPECT_EQ(std::memcmp(&ours, &theirs, sizeof ours), 0);
}

}  // namespace
}  // namespace axfold::test
