#include "adapted_library.hpp"

#include <cstdint>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::python {
namespace {

void* to_pointer(nb::handle address) {
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (pointer == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return pointer;
}

Dims to_dims(nb::handle values, std::int64_t scale = 1) {
  Dims dims;
  for (const nb::handle value : nb::cast<nb::tuple>(values)) {
    dims.push_back(nb::cast<std::int64_t>(value) * scale);
  }
  return dims;
}

Borrowed adopt(nb::handle allocation, DType dtype, const Dims& shape, Device device) {
  const auto parts = nb::cast<nb::tuple>(allocation);
  return {View::from_bytes(to_pointer(parts[1]), dtype, shape, device), parts[0]};
}

}  // namespace

AdaptedLibrary::AdaptedLibrary(nb::handle adapter)
    : adapter_(nb::borrow(adapter)),
      array_type_(adapter.attr("array_type")),
      describe_(adapter.attr("describe")),
      allocate_(adapter.attr("allocate")),
      current_stream_(adapter.attr("current_stream")),
      strides_in_bytes_(nb::cast<bool>(adapter.attr("strides_in_bytes"))),
      must_wait_(nb::cast<bool>(adapter.attr("must_wait"))) {}

bool AdaptedLibrary::owns(nb::handle value) const {
  const int found = PyObject_IsInstance(value.ptr(), array_type_.ptr());
  if (found < 0) throw nb::python_error();
  return found != 0;
}

Borrowed AdaptedLibrary::borrow(nb::handle array, const char* role, Access access) const {
  const auto parts = nb::cast<nb::tuple>(describe_(array, role, access == Access::write));
  const DType dtype = dtype_named(parts[2]);
  const auto unit = static_cast<std::int64_t>(strides_in_bytes_ ? 1 : size_of(dtype));
  const int gpu = nb::cast<int>(parts[5]);
  const auto vendor = nb::cast<bool>(parts[6]) ? Device::Kind::hip : Device::Kind::cuda;
  return {View::from_bytes(to_pointer(parts[1]), dtype, to_dims(parts[3]), to_dims(parts[4], unit),
                           gpu < 0 ? Device::cpu() : Device{vendor, gpu}),
          parts[0]};
}

Borrowed AdaptedLibrary::allocate(nb::handle like, Device device, const Dims& shape,
                                  DType dtype) const {
  return adopt(allocate_(like, to_tuple(shape), python_name(dtype)), dtype, shape, device);
}

Borrowed AdaptedLibrary::upload(nb::handle like, Device device, Borrowed host) const {
  const bool captured = detail::gpu::is_being_captured(device, current_stream(device));
  if (captured && host.view.rank() != 0) {
    detail::fail(Error::Kind::value, "an option of shape ", host.view.shape(),
                 " is on the host, where a graph cannot keep it; expected an array that was put on "
                 "the GPU before the capture");
  }
  std::optional<detail::gpu::DeviceScope> allows_allocating;
  if (captured) allows_allocating.emplace(device);
  return adopt(adapter_.attr("upload")(like, host.owner, captured), host.view.dtype(),
               host.view.shape(), device);
}

DType AdaptedLibrary::parse_dtype(nb::handle dtype) const {
  return dtype_named(adapter_.attr("dtype_name")(dtype));
}

DType AdaptedLibrary::result_dtype(Stat stat, DType natural, DType input,
                                   std::optional<DType> weights) const {
  const nb::tuple operands =
      nb::make_tuple(python_name(input), python_name(weights.value_or(input)));
  return dtype_named(
      adapter_.attr("result_dtype")(python_name(stat), python_name(natural), operands));
}

Stream AdaptedLibrary::current_stream(Device device) const {
  return device == Device::cpu() ? nullptr : to_pointer(current_stream_(device.index));
}

nb::object AdaptedLibrary::stream_owner(Device device) const {
  if (device == Device::cpu() || !nb::hasattr(adapter_, "stream_owner")) return {};
  return adapter_.attr("stream_owner")(device.index);
}

void AdaptedLibrary::mark_written(nb::handle array) const {
  if (owns(array)) adapter_.attr("mark_written")(array);
}

}  // namespace axfold::python
