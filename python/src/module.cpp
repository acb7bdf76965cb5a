// axfold._core. Its interface is described in axfold/_core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include <span>
#include <tuple>

#include "accumulator.hpp"
#include "adapted_library.hpp"
#include "arguments.hpp"
#include "call.hpp"
#include "encoded_call.hpp"
#include "numpy_library.hpp"
#include "segments.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

// Leaves the capsule unconsumed, so that it still keeps the memory alive.
nb::tuple read_dlpack(const nb::capsule& capsule) {
  const auto* tensor =
      static_cast<const nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (tensor == nullptr) throw nb::python_error();
  const auto rank = static_cast<std::size_t>(tensor->ndim);
  if (rank != 0 && tensor->strides == nullptr) throw nb::type_error("the array has no strides");
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor->data) + tensor->byte_offset,
                        to_tuple(std::span(tensor->strides, rank)));
}

void bind(nb::module_& module) {
  // A library and its adapter refer to each other, and last as long as the process.
  nb::set_leak_warnings(false);

  module.attr("version") = AXFOLD_VERSION;
  nb::list dtype_names;
  for (std::size_t i = 0; i < kDTypeCount; ++i) {
    dtype_names.append(python_name(static_cast<DType>(i)));
  }
  module.attr("dtype_names") = nb::tuple(dtype_names);

  nb::class_<Plan>(module, "Plan")
      .def("explain", &Plan::explain)
      .def("workspace_bytes", &Plan::workspace_bytes);

  nb::class_<Library> library(module, "Library");
  bind_calls(module, library);
  bind_term(module);
  bind_map_calls(module);
  bind_accumulator(module);
  bind_ranks(module);
  bind_joined_call(module, library);
  bind_segments(module, library);
  bind_encoded_calls(library);
  bind_xla_handler(module);
  library.def("check", [](const Library& self, nb::handle array, const char* role) {
    std::ignore = self.borrow(array, role, Access::read);
  });
  library.def("is_plain", &Library::is_plain);
  library.def_prop_ro("plans_kept", [](Library& self) { return self.plans.size(); });
  library.def_prop_ro("plans_missed", [](Library& self) { return self.plans.misses(); });

  module.def("numpy_library", make_numpy_library);
  module.def("adapted_library", [](nb::handle adapter) -> std::unique_ptr<Library> {
    return std::make_unique<AdaptedLibrary>(adapter);
  });
  module.def("torch_library", make_torch_library);
  module.def("read_dlpack", read_dlpack);
}

}  // namespace
}  // namespace axfold::python

NB_MODULE(_core, module) { axfold::python::bind(module); }
