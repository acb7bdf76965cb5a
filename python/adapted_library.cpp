// PyTorch, CuPy and JAX: each is reached through a few Python functions, so that the extension is
// tied to no version of any of them.
#include <cstdint>

#include "arguments.hpp"
#include "library.hpp"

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

class AdaptedLibrary final : public Library {
 public:
  explicit AdaptedLibrary(nb::handle adapter)
      : adapter_(nb::borrow(adapter)),
        array_type_(adapter.attr("array_type")),
        describe_(adapter.attr("describe")),
        allocate_(adapter.attr("allocate")),
        current_stream_(adapter.attr("current_stream")),
        strides_in_bytes_(nb::cast<bool>(adapter.attr("strides_in_bytes"))),
        must_wait_(nb::cast<bool>(adapter.attr("must_wait"))) {}

  [[nodiscard]] bool owns(nb::handle value) const override {
    const int found = PyObject_IsInstance(value.ptr(), array_type_.ptr());
    if (found < 0) throw nb::python_error();
    return found != 0;
  }

  [[nodiscard]] Borrowed borrow(nb::handle array, const char* role, Access access) const override {
    const auto parts = nb::cast<nb::tuple>(describe_(array, role, access == Access::write));
    const DType dtype = dtype_named(parts[2]);
    const auto unit = static_cast<std::int64_t>(strides_in_bytes_ ? 1 : size_of(dtype));
    const int gpu = nb::cast<int>(parts[5]);
    return {View::from_bytes(to_pointer(parts[1]), dtype, to_dims(parts[3]),
                             to_dims(parts[4], unit), gpu < 0 ? Device::cpu() : Device::cuda(gpu)),
            parts[0]};
  }

  [[nodiscard]] Borrowed allocate(nb::handle like, Device device, const Dims& shape,
                                  DType dtype) const override {
    return adopt(allocate_(like, to_tuple(shape), python_name(dtype)), dtype, shape, device);
  }

  [[nodiscard]] Borrowed upload(nb::handle like, Device device, Borrowed host) const override {
    return adopt(adapter_.attr("upload")(like, host.owner), host.view.dtype(), host.view.shape(),
                 device);
  }

  [[nodiscard]] DType parse_dtype(nb::handle dtype) const override {
    return dtype_named(adapter_.attr("dtype_name")(dtype));
  }

  [[nodiscard]] DType result_dtype(Stat stat, DType natural) const override {
    return dtype_named(adapter_.attr("result_dtype")(python_name(stat), python_name(natural)));
  }

  [[nodiscard]] Stream current_stream(Device device) const override {
    return device == Device::cpu() ? nullptr : to_pointer(current_stream_(device.index));
  }

  [[nodiscard]] bool must_wait() const override { return must_wait_; }

  void mark_written(nb::handle array) const override {
    if (owns(array)) adapter_.attr("mark_written")(array);
  }

 private:
  static Borrowed adopt(nb::handle allocation, DType dtype, const Dims& shape, Device device) {
    const auto parts = nb::cast<nb::tuple>(allocation);
    return {View::from_bytes(to_pointer(parts[1]), dtype, shape, device), parts[0]};
  }

  nb::object adapter_;
  // What every call uses is looked up once.
  nb::object array_type_;
  nb::object describe_;
  nb::object allocate_;
  nb::object current_stream_;
  bool strides_in_bytes_;
  bool must_wait_;
};

}  // namespace

std::unique_ptr<Library> make_adapted_library(nb::handle adapter) {
  return std::make_unique<AdaptedLibrary>(adapter);
}

}  // namespace axfold::python
