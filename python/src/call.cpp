#include "call.hpp"

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "call_parts.hpp"
#include "errors.hpp"
#include "expr/key.hpp"
#include "options.hpp"
#include "plan/typing.hpp"
#include "segments.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

// The input is a View or an Expr. `like` is one of its arrays, beside which results are made.
template <class Input>
class Call : ReadOptions {
 public:
  Call(Library& library, const Arguments& arguments, const Input& input, nb::handle like)
      : library_(library), arguments_(arguments), input_(input), like_(like) {
    read_settings(library, arguments);
    read_operands(library, arguments, input.dtype(), device(), like);
    read_offsets();
  }

  [[nodiscard]] Plan plan() const {
    // A plan keeps its requests' own initial values, so it cannot serve another call.
    if (PyDict_Check(arguments_.initial.ptr())) return make_plan();
    const auto make = [&] { return make_plan(); };
    if constexpr (kFused) {
      std::string key(PlanKey(requests_, nullptr, options_, weak_weights_).bytes());
      detail::append_key({&input_, 1}, key);
      return library_.plans().find_or_make<Plan>(key, make);
    } else {
      const PlanKey key(requests_, &input_, options_, weak_weights_);
      return library_.plans().find_or_make<Plan>(key.bytes(), make);
    }
  }

  nb::object reduce() {
    return PyTuple_Check(arguments_.stats.ptr()) ? reduce_several() : reduce_one();
  }

 private:
  static constexpr bool kFused = std::same_as<Input, Expr>;

  nb::object reduce_one() {
    if (arguments_.out.is_none()) {
      const Plan found = plan();
      Borrowed result = allocate(found, 0);
      run(found, {&result.view, 1});
      return library_.deliver(std::move(result.owner));
    }
    const Borrowed out = borrow_writable(library_, arguments_.out, "out");
    options_.out = out.view;
    writing_to(library_, std::array{arguments_.out}, [&] { run(plan(), {&out.view, 1}); });
    return nb::borrow(arguments_.out);
  }

  nb::object reduce_several() {
    const bool allocating = arguments_.out.is_none();
    const nb::tuple outs = allocating ? nb::tuple() : several_outs();
    const Plan found = plan();
    std::vector<View> views;
    std::vector<nb::object> owners;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      Borrowed result = allocating ? allocate(found, i) : borrow_writable(library_, outs[i], "out");
      views.push_back(result.view);
      owners.push_back(std::move(result.owner));
    }
    writing_to(library_, outs, [&] { run(found, views); });
    if (!allocating) return nb::list(outs);
    nb::list results;
    for (nb::object& owner : owners) results.append(library_.deliver(std::move(owner)));
    return results;
  }

  [[nodiscard]] Device device() const { return input_.device(); }

  [[nodiscard]] std::int64_t work() const {
    if constexpr (kFused) {
      return work_in(input_.shape());
    } else {
      return input_.size();
    }
  }

  void read_offsets() {
    if (arguments_.offsets.is_none()) return;
    Borrowed offsets = borrow_offsets(library_, arguments_.offsets, like_, device(), input_.shape(),
                                      options_.axes);
    options_.offsets = offsets.view;
    offsets_owner_ = std::move(offsets.owner);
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

  [[nodiscard]] Plan make_plan() const {
    Options typing = options_;
    if (weak_weights_) typing.weights.reset();
    const auto weights = typing.weights ? std::optional(typing.weights->dtype()) : std::nullopt;
    std::vector<Request> requests = requests_;
    for (Request& request : requests) {
      if (request.dtype) continue;
      const DType natural = detail::choose_fold(request, input_.dtype(), 1, typing).result;
      request.dtype = library_.result_dtype(request.stat, natural, input_.dtype(), weights);
    }
    return make_plan_on<Plan>(device(), requests, input_, options_);
  }

  [[nodiscard]] Borrowed allocate(const Plan& plan, std::size_t request) const {
    return library_.allocate(like_, device(), plan.result_shape(), plan.result_dtype(request));
  }

  void run(const Plan& plan, std::span<const View> outs) const {
    // Braces would clear a kilobyte, and so would copying views that are not there.
    RunOptions options;
    if (options_.where) options.where = options_.where;
    if (options_.weights) options.weights = options_.weights;
    if (options_.offsets) options.offsets = options_.offsets;
    options.initial = options_.initial;
    run_plan(library_, plan, device(), arguments_.workspace, work() + outs[0].size(), options,
             [&] { plan.run(input_, outs, options); });
  }

  Library& library_;
  const Arguments& arguments_;
  const Input& input_;
  nb::handle like_;
  nb::object offsets_owner_;
};

std::string_view operation_name(nb::handle stats) {
  return PyUnicode_Check(stats.ptr()) ? parse_string(stats, "the statistic") : "stats";
}

template <class Use>
auto with_array(Library& library, const Arguments& arguments, const Use& use) {
  try {
    const Borrowed input = library.borrow(arguments.x, "the input", Access::read);
    return use(Call(library, arguments, input.view, arguments.x));
  } catch (...) {
    rethrow_naming(operation_name(arguments.stats));
  }
}

template <class Use>
auto with_term(Library& library, const Arguments& arguments, const Use& use) {
  try {
    const auto parts = nb::cast<nb::tuple>(arguments.x);
    const nb::object first = parts[0];
    const Term& term = nb::cast<const Term&>(first);
    std::vector<nb::object> owners;
    term.hold_arrays(library, owners);
    return use(Call(library, arguments, term.expr, parts[1]));
  } catch (...) {
    rethrow_naming(operation_name(arguments.stats));
  }
}

constexpr auto kReduce = [](auto&& call) { return call.reduce(); };
constexpr auto kPlan = [](const auto& call) { return call.plan(); };

}  // namespace

nb::object reduce(Library& library, const Arguments& arguments) {
  return with_array(library, arguments, kReduce);
}

Plan plan(Library& library, const Arguments& arguments) {
  return with_array(library, arguments, kPlan);
}

nb::object reduce_term(Library& library, const Arguments& arguments) {
  return with_term(library, arguments, kReduce);
}

Plan plan_term(Library& library, const Arguments& arguments) {
  return with_term(library, arguments, kPlan);
}

}  // namespace axfold::python
