// Loading kernels, through both caches, and launching them.
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/environment.hpp"
#include "gpu/driver/disk_cache.hpp"
#include "gpu/driver/driver.hpp"

namespace axfold::detail::gpu {

struct Kernel {
  Device device;
  const Card& card;
  std::string label;
  std::string image{};  // HIP does not promise to copy it
  Handle function = nullptr;
};

namespace {

// Each source has a lock of its own, so that different kernels compile side by side.
struct Loaded {
  std::mutex mutex;
  std::map<const Card*, Kernel> by_card;
};

Loaded& loaded_from(const std::string& source) {
  static std::mutex mutex;
  static auto* const by_source = new std::unordered_map<std::string, Loaded>;  // never destroyed
  const std::scoped_lock lock(mutex);
  return (*by_source)[source];
}

Status load_image(const Driver& driver, std::string image, Kernel& kernel) {
  kernel.image = std::move(image);
  return driver.load(kernel.image.c_str(), "axfold_kernel", kernel.device.index, kernel.function);
}

Kernel build(Device device, const std::string& source, const std::string& label) {
  const DeviceScope scope(device);
  const Driver& driver = scope.driver();
  Kernel kernel{device, card(device), label};
  const std::string key = driver.cache_key(kernel.card) + '\n' + source;
  const DiskCache cache;
  if (auto image = cache.find(key);
      image && load_image(driver, std::move(*image), kernel) == abi::kSuccess) {
    debug_log("found ", label, " in the disk cache");
    return kernel;
  }
  debug_log("compiling ", label);
  driver.check(load_image(driver, driver.compile(kernel.card, source, label), kernel),
               "load the kernel ", label, " on ", device);
  cache.store(key, kernel.image);
  return kernel;
}

}  // namespace

const Kernel& load_kernel(Device device, const std::string& source, const std::string& label) {
  // This throws in a forked child, where the locks below may be held for good.
  const Card* const gpu = &card(device);
  Loaded& loaded = loaded_from(source);
  const std::scoped_lock lock(loaded.mutex);
  if (const auto found = loaded.by_card.find(gpu); found != loaded.by_card.end()) {
    return found->second;
  }
  return loaded.by_card.emplace(gpu, build(device, source, label)).first->second;
}

void launch(const Kernel& kernel, const Grid& grid, std::span<const std::byte> arguments,
            Stream stream) {
  const Device device = kernel.device;
  const DeviceScope scope(device);
  const Driver& driver = scope.driver();
  debug_log("launch ", kernel.label, " on ", device, ", stream ", stream, ": ", grid.blocks,
            " blocks of ", grid.threads, " threads, ", grid.shared_bytes, " shared bytes");
  driver.check(driver.launch(kernel.function, kernel.card, grid, arguments, stream),
               "launch the kernel ", kernel.label, " on ", device);
  if (debugging() && !driver.is_capturing(stream)) {
    driver.check(driver.calls.synchronize(stream), "run the kernel ", kernel.label, " on ", device);
  }
}

}  // namespace axfold::detail::gpu
