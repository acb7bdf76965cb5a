#include "call_parts.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"
#include "numpy_library.hpp"
#include "plan/checks.hpp"

namespace axfold::python {

using detail::fail;
using enum Error::Kind;

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    while (true) pause();
  }
}

void ReleasedGil::run_signal_handlers() {
  // Only the main thread has any, so the others need not wait for the GIL.
  if (syscall(SYS_gettid) != getpid()) return;
  const nb::gil_scoped_acquire locked;
  check_signals();
}

void offer_nvrtc_packages() {
  static bool offered = false;
  if (offered) return;
  for (const nb::handle path : nb::module_::import_("axfold._nvrtc").attr("directories")()) {
    detail::gpu::add_compiler_directory(nb::cast<nb::bytes>(path).c_str());
  }
  offered = true;
}

Scalar borrow_initial(const Library& library, nb::handle given, std::vector<nb::object>& owners) {
  if (is_python_number(given)) return parse_python_number(given);
  Borrowed initial = library.owns(given) ? library.borrow(given, "initial", Access::read)
                                         : borrow_host_data(given, "initial");
  return initial.kept_in(owners);
}

Borrowed borrow_writable(const Library& library, nb::handle given, const char* role) {
  if (library.owns(given)) return library.borrow(given, role, Access::write);
  if (is_numpy_array(given)) return borrow_numpy(given, role, Access::write);
  fail(type, role, " is a ", class_name(given), "; expected an array of the input's library");
}

BorrowedWorkspace borrow_workspace(const Library& library, nb::handle given, Device device,
                                   std::size_t needed_bytes) {
  auto [view, owner] = borrow_writable(library, given, "workspace");
  detail::check_device(view, device, "workspace");
  const auto element = static_cast<std::int64_t>(size_of(view.dtype()));
  if (view.rank() != 1 || (view.size() > 1 && view.byte_strides()[0] != element)) {
    fail(value, "workspace has shape ", view.shape(), " and byte strides ", view.byte_strides(),
         "; expected a contiguous array of rank 1");
  }
  if (!view.writable()) fail(value, "workspace is read-only; expected a writable array");
  // An empty array may have a null address, which a plan would take for no workspace.
  const auto bytes = static_cast<std::size_t>(view.size() * element);
  if (bytes < needed_bytes) {
    fail(value, "the workspace has ", bytes, " bytes; expected at least ", needed_bytes);
  }
  return {{view.mutable_data(), bytes}, std::move(owner)};
}

}  // namespace axfold::python
