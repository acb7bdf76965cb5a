// PyTorch, CuPy and JAX: each is reached through a few Python functions, so that the extension is
// tied to no version of any of them.
#pragma once

#include <memory>

#include "library.hpp"

namespace axfold::python {

// The library that a Python object describes; see _Adapter in _core.pyi.
class AdaptedLibrary : public Library {
 public:
  explicit AdaptedLibrary(nb::handle adapter);

  [[nodiscard]] bool owns(nb::handle value) const override;
  [[nodiscard]] Borrowed borrow(nb::handle array, const char* role, Access access) const override;
  [[nodiscard]] Borrowed allocate(nb::handle like, Device device, const Dims& shape,
                                  DType dtype) const override;
  [[nodiscard]] Borrowed upload(nb::handle like, Device device, Borrowed host) const override;
  [[nodiscard]] DType parse_dtype(nb::handle dtype) const override;
  [[nodiscard]] DType result_dtype(Stat stat, DType natural, DType input,
                                   std::optional<DType> weights) const override;
  [[nodiscard]] Stream current_stream(Device device) const override;
  [[nodiscard]] nb::object stream_owner(Device device) const override;
  [[nodiscard]] bool must_wait() const override { return must_wait_; }
  void mark_written(nb::handle array) const override;

 private:
  nb::object adapter_;
  // What every call uses is looked up once.
  nb::object array_type_;
  nb::object describe_;
  nb::object allocate_;
  nb::object current_stream_;
  bool strides_in_bytes_;
  bool must_wait_;
};

// The same, with short cuts for plain tensors. `torch` is the module.
std::unique_ptr<Library> make_torch_library(nb::handle adapter, nb::handle torch);

}  // namespace axfold::python
