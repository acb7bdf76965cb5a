#include "numpy_library.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <span>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "base/large_blocks.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

// `module` is set under the GIL: a guarded initialiser could deadlock with it.
nb::handle import_once(nb::handle& module, const char* name) {
  if (!module.is_valid()) module = nb::module_::import_(name).release();
  return module;
}

// The parts of this library that are written in Python.
nb::handle helpers() {
  static nb::handle module;
  return import_once(module, "axfold._numpy");
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

DType dtype_of_array(PyArrayObject* array, const char* role) {
  switch (PyArray_TYPE(array)) {
    case NPY_BOOL: return DType::boolean;
    case NPY_BYTE: return DType::int8;
    case NPY_SHORT: return DType::int16;
    case NPY_INT: return DType::int32;
    case NPY_LONG: return dtype_of<npy_long>;
    case NPY_LONGLONG: return DType::int64;
    case NPY_UBYTE: return DType::uint8;
    case NPY_USHORT: return DType::uint16;
    case NPY_UINT: return DType::uint32;
    case NPY_ULONG: return dtype_of<npy_ulong>;
    case NPY_ULONGLONG: return DType::uint64;
    case NPY_HALF: return DType::float16;
    case NPY_FLOAT: return DType::float32;
    case NPY_DOUBLE: return DType::float64;
    case NPY_CFLOAT: return DType::complex64;
    case NPY_CDOUBLE: return DType::complex128;
    default: break;
  }
  const nb::handle dtype(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
  return dtype_named(helpers().attr("element_name")(dtype, role));
}

View view_of(PyArrayObject* array, DType dtype) {
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(array));
  const Dims shape(std::span(PyArray_DIMS(array), rank));
  const Dims strides(std::span(PyArray_STRIDES(array), rank));
  void* data = PyArray_DATA(array);
  return PyArray_ISWRITEABLE(array)
             ? View::from_bytes(data, dtype, shape, strides)
             : View::from_bytes(static_cast<const void*>(data), dtype, shape, strides);
}

// While it lives, new arrays take their memory from take_block, unless the program has given NumPy
// an allocator of its own. They still own it, so they can be resized.
class BlockAllocation {
 public:
  BlockAllocation() {
    if (!nb::steal(PyDataMem_GetHandler()).is(PyDataMem_DefaultHandler)) return;
    // Arrays may outlive this module's objects.
    static PyObject* const capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
    previous_ = nb::steal(PyDataMem_SetHandler(capsule));
  }
  BlockAllocation(const BlockAllocation&) = delete;
  BlockAllocation& operator=(const BlockAllocation&) = delete;
  ~BlockAllocation() {
    if (previous_.is_valid()) nb::steal(PyDataMem_SetHandler(previous_.ptr()));
  }

 private:
  static inline PyDataMem_Handler handler{
      "axfold",
      1,
      {nullptr, [](void*, std::size_t bytes) { return detail::take_block(bytes); },
       [](void*, std::size_t count, std::size_t size) { return std::calloc(count, size); },
       [](void*, void* block, std::size_t bytes) { return std::realloc(block, bytes); },
       [](void*, void* block, std::size_t bytes) { detail::release_block(block, bytes); }}};

  nb::object previous_;
};

class NumpyLibrary final : public Library {
 public:
  // A subclass may have a mask or units, which borrow_host_data looks for.
  [[nodiscard]] bool owns(nb::handle value) const override {
    return PyArray_CheckExact(value.ptr());
  }

  [[nodiscard]] Borrowed borrow(nb::handle array, const char* role, Access access) const override {
    return borrow_numpy(array, role, access);
  }

  [[nodiscard]] Borrowed allocate(nb::handle /*like*/, Device /*device*/, const Dims& shape,
                                  DType dtype) const override {
    nb::object& descriptor = descriptors_[static_cast<std::size_t>(dtype)];
    if (!descriptor.is_valid()) descriptor = helpers().attr("dtype_named")(python_name(dtype));
    std::array<npy_intp, kMaxRank> lengths;
    std::ranges::copy(shape, lengths.begin());
    std::optional<BlockAllocation> in_blocks;
    const auto elements = static_cast<std::size_t>(detail::elements_up_to(1 << 30, shape));
    if (detail::is_worth_keeping(elements * size_of(dtype))) in_blocks.emplace();
    nb::object array = nb::steal(PyArray_NewFromDescr(
        &PyArray_Type, reinterpret_cast<PyArray_Descr*>(descriptor.inc_ref().ptr()), shape.size(),
        lengths.data(), nullptr, nullptr, 0, nullptr));
    if (!array.is_valid()) throw nb::python_error();
    return {view_of(as_array(array), dtype), std::move(array)};
  }

  [[nodiscard]] DType parse_dtype(nb::handle dtype) const override {
    return dtype_named(helpers().attr("dtype_name")(dtype));
  }

  // An array of rank 0 becomes a scalar.
  [[nodiscard]] nb::object deliver(nb::object array) const override {
    nb::object result = nb::steal(PyArray_Return(as_array(array.release())));
    if (!result.is_valid()) throw nb::python_error();
    return result;
  }

 private:
  mutable std::array<nb::object, kDTypeCount> descriptors_;
};

}  // namespace

std::unique_ptr<Library> make_numpy_library() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  return std::make_unique<NumpyLibrary>();
}

bool is_numpy_array(nb::handle value) { return PyArray_Check(value.ptr()); }

Borrowed borrow_numpy(nb::handle array, const char* role, Access access) {
  if (!is_numpy_array(array)) fail(type, role, " is a ", class_name(array), "; expected an array");
  const DType dtype = dtype_of_array(as_array(array), role);
  if (PyArray_ISNOTSWAPPED(as_array(array))) {
    return {view_of(as_array(array), dtype), nb::borrow(array)};
  }
  if (access == Access::write) {
    fail(type, role, " is byte-swapped ", name_of(dtype), "; expected this machine's byte order");
  }
  return borrow_numpy(helpers().attr("in_native_order")(array), role, access);
}

Borrowed borrow_host_data(nb::handle value, const char* role, std::optional<DType> weak) {
  static nb::handle conversion;
  import_once(conversion, "axfold._conversion");
  const nb::object dtype = weak ? nb::object(python_name(*weak)) : nb::object(nb::none());
  return borrow_numpy(conversion.attr("to_operand")(value, role, dtype), role, Access::read);
}

}  // namespace axfold::python
