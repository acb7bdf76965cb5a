// AMD's HIP runtime.
#include "gpu/driver/driver.hpp"

#include <filesystem>

#include "base/environment.hpp"
#include "gpu/driver/hip/abi.hpp"
#include "gpu/driver/hip/compiler.hpp"
#include "gpu/driver/shared_library.hpp"

namespace axfold::detail::gpu::hip {
namespace {

namespace fs = std::filesystem;

// In ROCm 5, pools may refuse the null stream, and the types of memory have other numbers.
constexpr int kOldestMajorVersion = 6;

// Each copy of the runtime knows only its own memory and streams, so one that is loaded already
// comes first. PyTorch's wheels drop the version from their copy's name.
std::vector<std::string> candidates() {
  for (const char* name : {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"}) {
    if (SharedLibrary::is_loaded(name)) return {name};
  }
  const std::vector<std::string> names{"libamdhip64.so.7", "libamdhip64.so.6"};
  std::vector<std::string> found = names;
  for (const fs::path root : {environment("ROCM_PATH"), std::string("/opt/rocm")}) {
    for (const std::string& name : names) {
      std::error_code unreadable;
      if (!root.empty() && fs::exists(root / "lib" / name, unreadable))
        found.push_back(root / "lib" / name);
    }
  }
  return found;
}

Api open_library() {
  std::string reasons;
  for (const std::string& candidate : candidates()) {
    try {
      const SharedLibrary library(candidate);
      Api opened;
#define AXFOLD_BIND(name, ...) library.bind(opened.name, "hip" #name);
      AXFOLD_HIP_FUNCTIONS(AXFOLD_BIND)
#undef AXFOLD_BIND
      return opened;
    } catch (const Error& error) {
      reasons += text(reasons.empty() ? "" : "; ", error.what());
    }
  }
  fail(Error::Kind::device, "no HIP runtime (", reasons, "); install ROCm ", kOldestMajorVersion,
       " or later, or set ROCM_PATH to where it is");
}

constinit Api api;  // set once, before the driver is made

// HIP also keeps a failure as the thread's last error, where PyTorch, or any caller that checks its
// own launches, would take it for its own.
template <auto kFunction, class... Parameters>
Status call(Parameters... arguments) {
  const Status status = (api.*kFunction)(arguments...);
  if (status != kSuccess) api.GetLastError();
  return status;
}

// Some releases report success, and give a null pointer, when memory has run out.
Status allocate_from_pool(void** data, std::size_t bytes, Handle pool, Stream stream) {
  const Status status = call<&Api::MallocFromPoolAsync>(data, bytes, pool, stream);
  return status == kSuccess && *data == nullptr ? kOutOfMemory : status;
}

class HipDriver final : public Driver {
 public:
  HipDriver()
      : Driver({.exchange_capture_mode = call<&Api::ThreadExchangeStreamCaptureMode>,
                .capture_status = call<&Api::StreamIsCapturing>,
                .synchronize = call<&Api::StreamSynchronize>,
                .create_pool = call<&Api::MemPoolCreate>,
                .set_pool_attribute = call<&Api::MemPoolSetAttribute>,
                .trim_pool = call<&Api::MemPoolTrimTo>,
                .allocate = allocate_from_pool,
                .free = call<&Api::FreeAsync>,
                .fill = call<&Api::MemsetD8Async>}),
        runtime_{SharedLibrary::file_of(api.Init).parent_path()} {
    require_started(call<&Api::Init>(0U));
    require_started(call<&Api::RuntimeGetVersion>(&runtime_.version));
    if (runtime_.major_version() < kOldestMajorVersion) {
      fail(Error::Kind::device, "this process has loaded the HIP runtime of ROCm ",
           runtime_.major_version(), "; expected ROCm ", kOldestMajorVersion, " or later");
    }
    int count = 0;
    require_started(call<&Api::GetDeviceCount>(&count));
    for (int index = 0; index < count; ++index) cards_.push_back(read_card(index));
  }

  [[nodiscard]] std::string describe(Status status) const override {
    return text(api.GetErrorString(status), " (", api.GetErrorName(status), ")");
  }

  [[nodiscard]] std::optional<int> enter(int index) const override {
    int current = 0;
    check(call<&Api::GetDevice>(&current), "read the current HIP device");
    if (current == index) return std::nullopt;
    check(call<&Api::SetDevice>(index), "open ", Device::hip(index));
    return current;
  }

  void leave(int entered) const override { call<&Api::SetDevice>(entered); }

  [[nodiscard]] std::string cache_key(const Card& card) const override {
    return Compiler::cache_key(card.target, runtime_);
  }

  [[nodiscard]] std::string compile(const Card& card, const std::string& source,
                                    const std::string& label) const override {
    return Compiler::of(runtime_).compile(card.target, source, label);
  }

  Status load(const char* image, const char* name, int /*index*/, Handle& function) const override {
    Handle module = nullptr;
    const Status status = call<&Api::ModuleLoadData>(&module, static_cast<const void*>(image));
    return status == kSuccess ? call<&Api::ModuleGetFunction>(&function, module, name) : status;
  }

  // Some releases call memory that they do not know an invalid value.
  Status locate(const void* data, Location& location) const override {
    PointerAttributes found{};
    const Status status = call<&Api::PointerGetAttributes>(&found, data);
    if (status == kSuccess)
      location = {found.type, found.device, found.is_managed != 0, found.on_device};
    return status == kInvalidValue ? kSuccess : status;
  }

  Status copy(void* to, const void* from, std::size_t bytes, Stream stream) const override {
    return call<&Api::MemcpyAsync>(to, from, bytes, kCopyAnywhere, stream);
  }

  Status launch(Handle function, const Card& /*card*/, const Grid& grid,
                std::span<const std::byte> arguments, Stream stream) const override {
    return call<&Api::ModuleLaunchKernel>(function, static_cast<unsigned>(grid.blocks), 1U, 1U,
                                          static_cast<unsigned>(grid.threads), 1U, 1U,
                                          static_cast<unsigned>(grid.shared_bytes), stream, nullptr,
                                          LaunchArguments(arguments, kLaunchEnd).list());
  }

  // ROCm 6 has only handles, which a later stream may get while an earlier one's work still runs.
  [[nodiscard]] std::optional<std::uint64_t> identify(Stream /*stream*/) const override {
    return std::nullopt;
  }

 private:
  void require_started(Status status) const {
    if (status == kSuccess) return;
    fail(Error::Kind::device, "the HIP runtime did not start: ", describe(status),
         "; check rocminfo, HIP_VISIBLE_DEVICES and this user's access to /dev/kfd");
  }

  [[nodiscard]] Card read_card(int index) const {
    DeviceProperties properties{};
    require_started(call<&Api::GetDeviceProperties>(&properties, index));
    return {.name = properties.name.data(),
            .target = properties.target.data(),
            .warp_size = properties.warp_size,
            .multiprocessors = properties.multiprocessors,
            .shared_bytes = 48 << 10,
            .grid_bits = 24};  // for under 2^32 threads
  }

  Installation runtime_;
};

}  // namespace

std::unique_ptr<Driver> start_driver() {
  api = open_library();
  return std::make_unique<HipDriver>();
}

}  // namespace axfold::detail::gpu::hip
