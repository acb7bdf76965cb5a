#include "call.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "arguments.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "errors.hpp"
#include "gpu/runtime.hpp"
#include "numpy_library.hpp"
#include "plan/typing.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

// A smaller reduction takes about a microsecond. Giving up the GIL for it could cost a wait of
// milliseconds to get it back.
constexpr std::int64_t kElementsWorthTheGil = 1024;

// Until 3.14, Python ends a daemon thread that wants the GIL back during shutdown by unwinding its
// stack, which aborts the process at a destructor. Here it sleeps instead, as in later versions.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

// The real type in which the mean of `input` accumulates.
DType weak_weight_dtype(DType input) {
  const bool wide = detail::is_integral(input) || detail::real_part_of(input) == DType::float64;
  return wide ? DType::float64 : DType::float32;
}

// Waits for the first GPU plan, so that importing axfold searches no directory.
void offer_nvrtc_packages() {
  static bool offered = false;
  if (offered) return;
  for (const nb::handle path : nb::module_::import_("axfold._nvrtc").attr("directories")()) {
    detail::gpu::add_compiler_directory(nb::cast<nb::bytes>(path).c_str());
  }
  offered = true;
}

class Call {
 public:
  Call(Library& library, const Arguments& arguments)
      : library_(library),
        arguments_(arguments),
        input_(library.borrow(arguments.x, "the input", Access::read)) {
    options_.axes = parse_axes(arguments.axis);
    options_.keepdims = parse_flag(arguments.keepdims);
    options_.skipna = parse_flag(arguments.skipna);
    options_.threads = parse_threads(arguments.threads);
    if (!arguments.ord.is_none()) options_.ord = parse_real(arguments.ord, "ord");
    read_correction();
    read_requests();
    if (!arguments.dtype.is_none())
      detail::share_dtype(library.parse_dtype(arguments.dtype), requests_);
    read_where();
    read_weights();
    read_initial();
  }

  [[nodiscard]] Plan plan() const {
    // A plan keeps its requests' own initial values, so it cannot serve another call.
    if (PyDict_Check(arguments_.initial.ptr())) return make_plan();
    const PlanKey key(requests_, input_.view, options_, weak_weights_);
    if (std::optional<Plan> known = library_.plans().find(key)) return *std::move(known);
    Plan made = make_plan();
    library_.plans().insert(key, made);
    return made;
  }

  nb::object reduce_one() {
    if (arguments_.out.is_none()) {
      const Plan found = plan();
      Borrowed result = allocate(found, 0);
      run(found, {&result.view, 1});
      return library_.deliver(std::move(result.owner));
    }
    const Borrowed out = borrow_writable(arguments_.out, "out");
    options_.out = out.view;
    run(plan(), {&out.view, 1});
    library_.mark_written(arguments_.out);
    return nb::borrow(arguments_.out);
  }

  nb::object reduce_several() {
    const bool allocating = arguments_.out.is_none();
    const nb::tuple outs = allocating ? nb::tuple() : several_outs();
    const Plan found = plan();
    std::vector<View> views;
    std::vector<nb::object> owners;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      Borrowed result = allocating ? allocate(found, i) : borrow_writable(outs[i], "out");
      views.push_back(result.view);
      owners.push_back(std::move(result.owner));
    }
    run(found, views);
    for (const nb::handle out : outs) library_.mark_written(out);
    if (!allocating) return nb::list(outs);
    nb::list results;
    for (nb::object& owner : owners) results.append(library_.deliver(std::move(owner)));
    return results;
  }

 private:
  [[nodiscard]] Device device() const { return input_.view.device(); }

  void read_correction() {
    if (!arguments_.correction.is_none() && !arguments_.ddof.is_none()) {
      fail(value, "correction and ddof are both given; expected one of them");
    }
    if (!arguments_.ddof.is_none()) options_.correction = parse_real(arguments_.ddof, "ddof");
    if (!arguments_.correction.is_none()) {
      options_.correction = parse_real(arguments_.correction, "correction");
    }
  }

  void read_requests() {
    if (!PyTuple_Check(arguments_.stats.ptr())) {
      std::string_view name = parse_string(arguments_.stats, "the statistic");
      if (name.starts_with("nan")) {
        name.remove_prefix(3);
        options_.skipna = true;
      }
      requests_.emplace_back(stat_named(name));
      return;
    }
    if (const std::size_t count = nb::len(arguments_.stats); count > detail::kMaxFolds) {
      fail(value, count, " statistics are requested; expected 1 to ", detail::kMaxFolds);
    }
    for (const nb::handle name : arguments_.stats) {
      requests_.emplace_back(stat_named(parse_string(name, "a statistic")));
    }
  }

  void read_where() {
    if (arguments_.where.is_none() || arguments_.where.is(Py_True)) return;
    Borrowed where = borrow_operand(arguments_.where, "where", DType::boolean);
    options_.where = where.view;
    where_owner_ = std::move(where.owner);
  }

  void read_weights() {
    const nb::handle given = arguments_.weights;
    if (given.is_none()) return;
    weak_weights_ = is_python_number(given) && !PyComplex_Check(given.ptr());
    std::optional<DType> weak;
    if (weak_weights_) weak = weak_weight_dtype(input_.view.dtype());
    Borrowed weights = borrow_operand(given, "weights", weak);
    options_.weights = weights.view;
    weights_owner_ = std::move(weights.owner);
  }

  void read_initial() {
    const nb::handle given = arguments_.initial;
    if (given.is_none()) return;
    if (!PyDict_Check(given.ptr())) {
      options_.initial = borrow_initial(given);
      return;
    }
    for (const auto [name, initial] : nb::borrow<nb::dict>(given)) {
      const Stat stat = stat_named(parse_string(name, "a key of initial"));
      const auto request = std::ranges::find(requests_, stat, &Request::stat);
      if (request == requests_.end()) {
        fail(value, "initial has a value for ", name_of(stat),
             "; expected only requested statistics");
      }
      request->initial = borrow_initial(initial);
    }
  }

  Scalar borrow_initial(nb::handle given) {
    if (is_python_number(given)) return parse_python_number(given);
    Borrowed initial = library_.owns(given) ? library_.borrow(given, "initial", Access::read)
                                            : borrow_host_data(given, "initial");
    initial_owners_.push_back(std::move(initial.owner));
    return initial.view;
  }

  // Scalars and lists follow the input to its device. An array stays where it is, and the plan
  // refuses one on another device.
  Borrowed borrow_operand(nb::handle given, const char* role, std::optional<DType> weak) const {
    if (library_.owns(given)) return library_.borrow(given, role, Access::read);
    Borrowed host = borrow_host_data(given, role, weak);
    const bool follows =
        host.view.rank() == 0 || PyList_Check(given.ptr()) || PyTuple_Check(given.ptr());
    if (device() == Device::cpu() || !follows) return host;
    return library_.upload(arguments_.x, device(), std::move(host));
  }

  Borrowed borrow_writable(nb::handle given, const char* role) const {
    if (library_.owns(given)) return library_.borrow(given, role, Access::write);
    if (is_numpy_array(given)) return borrow_numpy(given, role, Access::write);
    fail(type, role, " is a ", class_name(given), "; expected an array of the input's library");
  }

  [[nodiscard]] nb::tuple several_outs() const {
    const nb::handle out = arguments_.out;
    if (!PyTuple_Check(out.ptr()) && !PyList_Check(out.ptr())) {
      fail(type, "out is a ", class_name(out),
           "; expected a tuple of one array for each statistic");
    }
    if (nb::len(out) != requests_.size()) {
      fail(value, "out has ", nb::len(out), " arrays; expected ", requests_.size());
    }
    return nb::tuple(out);
  }

  [[nodiscard]] Borrowed borrow_workspace() const {
    Borrowed workspace = borrow_writable(arguments_.workspace, "workspace");
    const View& view = workspace.view;
    if (view.device() != device()) {
      fail(value, "workspace is on ", name_of(view.device()), "; expected the input's device, ",
           name_of(device()));
    }
    const auto element = static_cast<std::int64_t>(size_of(view.dtype()));
    if (view.rank() != 1 || (view.size() > 1 && view.byte_strides()[0] != element)) {
      fail(value, "workspace has shape ", view.shape(), " and byte strides ", view.byte_strides(),
           "; expected a contiguous array of rank 1");
    }
    if (!view.writable()) fail(value, "workspace is read-only; expected a writable array");
    return workspace;
  }

  [[nodiscard]] Plan make_plan() const {
    Options typing = options_;
    if (weak_weights_) typing.weights.reset();
    std::vector<Request> requests = requests_;
    for (Request& request : requests) {
      if (request.dtype) continue;
      const DType natural = detail::choose_fold(request, input_.view.dtype(), 1, typing).result;
      request.dtype = library_.result_dtype(request.stat, natural);
    }
    if (device() != Device::cpu()) offer_nvrtc_packages();
    const ReleasedGil unlocked;  // it may compile a kernel
    return {requests, input_.view, options_};
  }

  [[nodiscard]] Borrowed allocate(const Plan& plan, std::size_t request) const {
    return library_.allocate(arguments_.x, device(), plan.result_shape(),
                             plan.result_dtype(request));
  }

  void run(const Plan& plan, std::span<const View> outs) const {
    RunOptions options{.stream = library_.current_stream(device()),
                       .where = options_.where,
                       .weights = options_.weights,
                       .initial = options_.initial};
    nb::object workspace_owner;
    if (!arguments_.workspace.is_none()) {
      auto [view, owner] = borrow_workspace();
      options.workspace = {view.mutable_data(),
                           static_cast<std::size_t>(view.size()) * size_of(view.dtype())};
      workspace_owner = std::move(owner);
      // An empty array may have a null address, which the plan would take for no workspace.
      if (options.workspace.bytes < plan.workspace_bytes()) {
        fail(value, "the workspace has ", options.workspace.bytes, " bytes; expected at least ",
             plan.workspace_bytes());
      }
    }
    const bool on_gpu = device() != Device::cpu();
    std::optional<ReleasedGil> unlocked;
    if (on_gpu || input_.view.size() + outs[0].size() >= kElementsWorthTheGil) unlocked.emplace();
    plan.run(input_.view, outs, options);
    if (on_gpu && library_.must_wait()) synchronize(device(), options.stream);
  }

  Library& library_;
  const Arguments& arguments_;
  Borrowed input_;
  std::vector<Request> requests_;
  Options options_;
  bool weak_weights_ = false;
  nb::object where_owner_;
  nb::object weights_owner_;
  std::vector<nb::object> initial_owners_;
};

std::string_view operation_name(nb::handle stats) {
  return PyUnicode_Check(stats.ptr()) ? parse_string(stats, "the statistic") : "stats";
}

}  // namespace

nb::object reduce(Library& library, const Arguments& arguments) {
  try {
    Call call(library, arguments);
    return PyTuple_Check(arguments.stats.ptr()) ? call.reduce_several() : call.reduce_one();
  } catch (...) {
    rethrow_naming(operation_name(arguments.stats));
  }
}

Plan plan(Library& library, const Arguments& arguments) {
  try {
    return Call(library, arguments).plan();
  } catch (...) {
    rethrow_naming(operation_name(arguments.stats));
  }
}

}  // namespace axfold::python
