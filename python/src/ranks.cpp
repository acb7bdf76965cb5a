// The library's protocol for ranks, over collectives that Python supplies.
#include "axfold/detail/host/ranks.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "accumulator.hpp"
#include "axfold/error.hpp"
#include "errors.hpp"

namespace axfold::python {
namespace {

nb::object memory_of(std::span<const char> bytes, int access) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): `access` says whether it is written
  char* const data = const_cast<char*>(bytes.data());
  return bytes.empty() ? nb::none()
                       : nb::steal(PyMemoryView_FromMemory(data, std::ssize(bytes), access));
}

class PythonRanks final : public detail::Ranks {
 public:
  explicit PythonRanks(nb::handle ranks) : ranks_(ranks) {
    rank = nb::cast<int>(ranks.attr("rank"));
    size = nb::cast<int>(ranks.attr("size"));
  }

  std::vector<std::int64_t> gather(std::int64_t number) override {
    const nb::gil_scoped_acquire locked;  // an update calls this
    return nb::cast<std::vector<std::int64_t>>(ranks_.attr("gather")(number));
  }

  void reduce(std::span<const char> own, std::span<char> all, const Combine& combine,
              std::optional<int> root) override {
    const auto at_addresses = [&](nb::handle left, nb::handle right) {
      combine(static_cast<const char*>(PyLong_AsVoidPtr(left.ptr())),
              static_cast<char*>(PyLong_AsVoidPtr(right.ptr())));
    };
    ranks_.attr("reduce")(memory_of(own, PyBUF_READ), memory_of(all, PyBUF_WRITE), kUnitBytes,
                          nb::cpp_function(at_addresses), root);
  }

 private:
  nb::handle ranks_;
};

Error::Kind kind_of(const nb::python_error& error) {
  if (error.matches(nb::module_::import_("numpy.exceptions").attr("AxisError")))
    return Error::Kind::axis;
  if (error.matches(PyExc_ValueError)) return Error::Kind::value;
  if (error.matches(PyExc_TypeError)) return Error::Kind::type;
  return error.matches(PyExc_MemoryError) ? Error::Kind::memory : Error::Kind::device;
}

// make() gives an Accumulation, update() gives it the share, and finish() takes its results.
void reduce_across(nb::handle collectives, std::optional<int> root, const nb::callable& make,
                   const nb::callable& update, const nb::callable& finish) {
  // The rank that raised gets its own exception back, and the others one of its kind.
  std::exception_ptr raised;
  const auto call = [&](const nb::callable& function) {
    try {
      return function();
    } catch (const nb::python_error& error) {
      raised = std::current_exception();
      const nb::str message(error.value());  // KeyboardInterrupt has none
      throw Error(kind_of(error),
                  (nb::len(message) > 0 ? message : nb::repr(error.value())).c_str());
    }
  };
  nb::object accumulation;
  const auto fold_share = [&](const detail::Subtrees::Locate& locate) -> detail::Subtrees& {
    accumulation = call(make);
    detail::Subtrees& subtrees = nb::cast<Accumulation&>(accumulation).inner.subtrees();
    subtrees.locate_by(locate);
    call(update);
    return subtrees;
  };
  try {
    PythonRanks ranks(collectives);
    detail::reduce_across(ranks, root, fold_share, [&] { call(finish); });
  } catch (...) {
    if (raised) std::rethrow_exception(raised);
    rethrow_naming(root ? "reduce" : "allreduce");
  }
}

}  // namespace

void bind_ranks(nb::module_& module) {
  module.def("reduce_across", reduce_across, nb::arg("ranks"), nb::arg("root").none(),
             nb::arg("make"), nb::arg("update"), nb::arg("finish"));
}

}  // namespace axfold::python
