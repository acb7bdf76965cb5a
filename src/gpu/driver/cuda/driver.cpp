// NVIDIA's driver, and the contexts that calls run in.
#include "gpu/driver/driver.hpp"

#include <atomic>
#include <deque>
#include <mutex>

#include "gpu/driver/cuda/abi.hpp"
#include "gpu/driver/cuda/compiler.hpp"
#include "gpu/driver/shared_library.hpp"

namespace axfold::detail::gpu::cuda {
namespace {

constexpr int kOldestMajorVersion = 12;

Api open_library() {
  try {
    const SharedLibrary library("libcuda.so.1");
    Api api;
#define AXFOLD_BIND(name, suffix, ...) library.bind(api.name, "cu" #name #suffix);
    AXFOLD_CUDA_FUNCTIONS(AXFOLD_BIND)
#undef AXFOLD_BIND
    return api;
  } catch (const Error& error) {
    fail(Error::Kind::device, "no CUDA driver (", error.what(),
         "); install NVIDIA's driver for CUDA ", kOldestMajorVersion,
         " or later, or give the container access to it");
  }
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(const Api& api)
      : Driver({.exchange_capture_mode = api.ThreadExchangeStreamCaptureMode,
                .capture_status = api.StreamIsCapturing,
                .synchronize = api.StreamSynchronize,
                .create_pool = api.MemPoolCreate,
                .set_pool_attribute = api.MemPoolSetAttribute,
                .trim_pool = api.MemPoolTrimTo,
                .allocate = api.MemAllocFromPoolAsync,
                .free = api.MemFreeAsync,
                .fill = api.MemsetD8Async}),
        api_(api) {
    require_started(api_.Init(0));
    require_started(api_.DriverGetVersion(&version_));
    if (major_version() < kOldestMajorVersion) {
      fail(Error::Kind::device, "the driver supports CUDA ", major_version(),
           "; install one for CUDA ", kOldestMajorVersion, " or later");
    }
    int count = 0;
    require_started(api_.DeviceGetCount(&count));
    for (int index = 0; index < count; ++index) {
      Gpu& gpu = gpus_.emplace_back();
      require_started(api_.DeviceGet(&gpu.handle, index));
      cards_.push_back(read_card(gpu.handle));
    }
  }

  [[nodiscard]] std::string describe(Status status) const override {
    const char* name = nullptr;
    const char* meaning = nullptr;
    if (api_.GetErrorName(status, &name) != kSuccess ||
        api_.GetErrorString(status, &meaning) != kSuccess) {
      return text("CUDA error ", status);
    }
    return text(meaning, " (", name, ")");
  }

  [[nodiscard]] std::optional<int> enter(int index) const override {
    Handle wanted = primary_context(index);
    Handle current = nullptr;
    check(api_.CtxGetCurrent(&current), "read the current CUDA context");
    // Each context has default streams of its own, so the caller's work is in the current one's.
    if (current == wanted || (current != nullptr && is_on(index))) return std::nullopt;
    check(api_.CtxPushCurrent(wanted), "enter the context of ", Device::cuda(index));
    return index;
  }

  void leave(int /*entered*/) const override {
    Handle popped = nullptr;
    api_.CtxPopCurrent(&popped);
  }

  [[nodiscard]] std::string cache_key(const Card& card) const override {
    return Compiler::cache_key(card.architecture, major_version());
  }

  [[nodiscard]] std::string compile(const Card& card, const std::string& source,
                                    const std::string& label) const override {
    return Compiler::for_architecture(card.architecture, major_version()).compile(source, label);
  }

  // Unlike a module's function, a library's kernel can be launched in any context.
  Status load(const char* image, const char* name, int index, Handle& function) const override {
    Handle library = nullptr;
    Status status = api_.LibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (status == kSuccess) status = api_.LibraryGetKernel(&function, library, name);
    // Without this, a launch may have only 48 KiB of shared memory. No kernel has any that is
    // static.
    const auto number = static_cast<std::size_t>(index);
    if (status == kSuccess) {
      status = api_.KernelSetAttribute(kKernelSharedLimit, cards_[number].shared_bytes, function,
                                       gpus_[number].handle);
    }
    // Loading is lazy: it would otherwise fail, or wait for the device, in the first launch.
    Handle in_this_context = nullptr;
    return status == kSuccess ? api_.KernelGetFunction(&in_this_context, function) : status;
  }

  Status locate(const void* data, Location& location) const override {
    unsigned managed = 0;
    std::array attributes{kPointerMemoryType, kPointerIsManaged, kPointerDeviceOrdinal,
                          kPointerOnDevice};
    std::array<void*, attributes.size()> values{&location.type, &managed, &location.device,
                                                static_cast<void*>(&location.on_device)};
    const Status status =
        api_.PointerGetAttributes(attributes.size(), attributes.data(), values.data(), data);
    location.is_managed = managed != 0;
    return status;
  }

  Status copy(void* to, const void* from, std::size_t bytes, Stream stream) const override {
    return api_.MemcpyAsync(to, from, bytes, stream);
  }

  Status launch(Handle function, const Card& card, const Grid& grid,
                std::span<const std::byte> arguments, Stream stream) const override {
    // Before CUDA 12.3 such a launch could not be captured in a graph.
    const bool starts_early = grid.waits_by_itself && card.architecture >= 90 && version_ >= 12030;
    const std::array<LaunchAttribute, 2> attributes{
        {{kEarlyStart, 0, {1}}, {kClusterDimensions, 0, {grid.cluster_blocks, 1, 1}}}};
    const LaunchConfiguration configuration{
        .blocks = {static_cast<unsigned>(grid.blocks), 1, 1},
        .threads = {static_cast<unsigned>(grid.threads), 1, 1},
        .shared_bytes = static_cast<unsigned>(grid.shared_bytes),
        .stream = stream,
        .attributes = attributes.data() + (starts_early ? 0 : 1),
        .attribute_count = (starts_early ? 1U : 0U) + (grid.cluster_blocks > 1 ? 1U : 0U)};
    return api_.LaunchKernelEx(&configuration, function, nullptr,
                               LaunchArguments(arguments, kLaunchEnd).list());
  }

  // Each context's and each thread's default stream has its own.
  [[nodiscard]] std::optional<std::uint64_t> identify(Stream stream) const override {
    unsigned long long id = 0;  // NOLINT(google-runtime-int): the driver's type
    check(api_.StreamGetId(stream, &id), "identify the stream");
    return id;
  }

 private:
  struct Gpu {
    int handle = 0;
    std::mutex mutex;
    std::atomic<Handle> context = nullptr;  // made on first use, since it takes GPU memory
  };

  [[nodiscard]] int major_version() const { return version_ / 1000; }

  void require_started(Status status) const {
    if (status == kSuccess) return;
    fail(Error::Kind::device, "the CUDA driver did not start: ", describe(status), "; ",
         status == kNotInitialized ? text("if this process was forked, ", kForkRemedy)
                                   : "check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }

  [[nodiscard]] Card read_card(int handle) const {
    const auto attribute = [&](int which) {
      int value = 0;
      require_started(api_.DeviceGetAttribute(&value, which, handle));
      return value;
    };
    std::array<char, 256> name{};
    require_started(api_.DeviceGetName(name.data(), name.size() - 1, handle));
    return {.name = name.data(),
            .architecture = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor),
            .warp_size = attribute(kWarpSize),
            .multiprocessors = attribute(kMultiprocessorCount),
            .shared_bytes = attribute(kMostSharedBytes),
            .grid_bits = 31,
            .cluster_blocks = attribute(kCapabilityMajor) >= 9 ? 8 : 1};
  }

  // Of the current context. One that has been destroyed is on no device.
  [[nodiscard]] bool is_on(int index) const {
    int handle = 0;
    return api_.CtxGetDevice(&handle) == kSuccess &&
           handle == gpus_[static_cast<std::size_t>(index)].handle;
  }

  [[nodiscard]] Handle primary_context(int index) const {
    Gpu& gpu = gpus_[static_cast<std::size_t>(index)];
    if (gpu.context == nullptr) {
      const std::scoped_lock lock(gpu.mutex);
      if (gpu.context == nullptr) {
        Handle context = nullptr;
        const int mode = exchange_capture_mode(kRelaxedCapture);
        const Status status = api_.DevicePrimaryCtxRetain(&context, gpu.handle);
        exchange_capture_mode(mode);
        check(status, "open ", Device::cuda(index));
        gpu.context = context;
      }
    }
    return gpu.context;
  }

  Api api_;
  int version_ = 0;  // 12030 for CUDA 12.3
  mutable std::deque<Gpu> gpus_;
};

}  // namespace

std::unique_ptr<Driver> start_driver() { return std::make_unique<CudaDriver>(open_library()); }

}  // namespace axfold::detail::gpu::cuda
