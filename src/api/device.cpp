#include "axfold/device.hpp"

#include "base/fail.hpp"
#include "cpu/backend.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold {

std::vector<Device> devices() {
  std::vector<Device> found{Device::cpu()};
  for (const auto kind : {Device::Kind::cuda, Device::Kind::hip}) {
    const int count = detail::gpu::device_count(kind);
    for (int index = 0; index < count; ++index) found.push_back({kind, index});
  }
  return found;
}

std::string name_of(Device device) {
  if (device.kind == Device::Kind::cpu) return "cpu";
  return detail::text(device.kind == Device::Kind::hip ? "hip:" : "cuda:", device.index);
}

std::string describe(Device device) {
  if (device.kind == Device::Kind::cpu) return detail::cpu::describe_processor();
  return detail::gpu::card(device).name;
}

void synchronize(Device device, Stream stream) {
  if (device.kind != Device::Kind::cpu) detail::gpu::synchronize(device, stream);
}

}  // namespace axfold
