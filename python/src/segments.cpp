#include "segments.hpp"

#include <nanobind/stl/vector.h>

#include <cstring>

#include "api/reduction.hpp"
#include "arguments.hpp"
#include "call_parts.hpp"
#include "errors.hpp"
#include "gpu/driver/runtime.hpp"
#include "numpy_library.hpp"
#include "plan/segments.hpp"

namespace axfold::python {
namespace {

// They stay in axfold's own memory, since not every library has int64.
struct RunOffsets {
  Array offsets;
  std::int64_t keys;  // how many
};

nb::tuple find_runs(const Library& library, nb::handle given, nb::handle threads) try {
  const Borrowed keys = library.owns(given) ? library.borrow(given, "keys", Access::read)
                                            : borrow_host_data(given, "keys");
  const Device device = keys.view.device();
  const Stream stream = library.current_stream(device);
  const int max_threads = parse_threads(threads);
  if (device != Device::cpu()) offer_nvrtc_packages();
  const Runs runs = [&] {
    const ReleasedGil unlocked;
    return detail::runs_of(keys.view, max_threads, stream, nullptr);
  }();

  Borrowed firsts = library.allocate(given, device, runs.keys.shape(), runs.keys.dtype());
  if (const std::size_t bytes =
          static_cast<std::size_t>(runs.keys.size()) * size_of(runs.keys.dtype())) {
    const ReleasedGil unlocked;
    if (device == Device::cpu()) {
      std::memcpy(firsts.view.mutable_data(), runs.keys.data(), bytes);
    } else {
      detail::gpu::copy_and_wait(device, firsts.view.mutable_data(), runs.keys.data(), bytes,
                                 stream);
    }
  }
  return nb::make_tuple(library.deliver(std::move(firsts.owner)),
                        RunOffsets{runs.offsets, keys.view.size()});
} catch (...) {
  rethrow_naming("reduce_runs");
}

}  // namespace

Borrowed borrow_offsets(const Library& library, nb::handle given, nb::handle like, Device device,
                        const Dims& shape, const Axes& axes) {
  if (nb::isinstance<RunOffsets>(given)) {
    auto& [offsets, keys] = nb::cast<RunOffsets&>(given);
    if (offsets.device() == Device::cpu() && device != Device::cpu()) {
      offsets = Array::copy_of(offsets, device, library.current_stream(device));
    }
    detail::check_keys({keys}, offsets.device(), shape, axes, device);
    return {offsets.borrowed(), nb::borrow(given)};  // or a cached plan would keep them
  }
  if (library.owns(given)) return library.borrow(given, "offsets", Access::read);
  Borrowed host = borrow_host_data(given, "offsets");
  if (device == Device::cpu()) return host;
  detail::check_offsets(detail::segments_of(host.view), detail::address_of(host.view),
                        Device::cpu(), shape[detail::segmented_axis(axes, shape.size())], {});
  return library.upload(like, device, std::move(host));
}

Borrowed borrow_labels(const Library& library, nb::handle given, nb::handle like, Device device) {
  if (library.owns(given)) return library.borrow(given, "labels", Access::read);
  Borrowed host = borrow_host_data(given, "labels");
  return device == Device::cpu() ? host : library.upload(like, device, std::move(host));
}

void bind_segments(nb::module_& module, nb::class_<Library>& library) {
  nb::class_<RunOffsets>(module, "RunOffsets").def("to_list", [](const RunOffsets& self) {
    return self.offsets.to_vector<std::int64_t>();
  });
  library.def("find_runs", find_runs, nb::arg("keys").none(), nb::arg("threads").none());
}

}  // namespace axfold::python
