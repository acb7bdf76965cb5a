#include "axfold/device.hpp"

#include "base/fail.hpp"
#include "cpu/backend.hpp"
#include "gpu/runtime.hpp"

namespace axfold {

std::vector<Device> devices() {
  std::vector<Device> found{Device::cpu()};
  for (int index = 0; index < detail::gpu::device_count(); ++index) {
    found.push_back(Device::cuda(index));
  }
  return found;
}

std::string name_of(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : detail::text("cuda:", device.index);
}

std::string describe(Device device) {
  if (device.kind == Device::Kind::cpu) return detail::cpu::describe_processor();
  return detail::gpu::card(device.index).name;
}

void synchronize(Device device, Stream stream) {
  if (device.kind != Device::Kind::cpu) detail::gpu::synchronize(device.index, stream);
}

}  // namespace axfold
