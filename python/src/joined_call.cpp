// One call of axfold.reduce: trace the join, find the plan, allocate the results, run.
#include <nanobind/stl/string.h>

#include <vector>

#include "arguments.hpp"
#include "axfold/error.hpp"
#include "axfold/expr_reduce.hpp"
#include "call.hpp"
#include "call_parts.hpp"
#include "errors.hpp"
#include "expr/fusion.hpp"
#include "expr/trace.hpp"
#include "segments.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

Exprs to_exprs(nb::handle terms) {
  Exprs exprs;
  for (const nb::handle term : terms) exprs.push_back(term_of(term).expr);
  return exprs;
}

nb::list to_terms(const Exprs& exprs) {
  nb::list terms;
  for (const Expr& expr : exprs) terms.append(to_object(expr));
  return terms;
}

// What the user's function raises passes unchanged.
Join trace(const nb::list& operands, const nb::callable& function) {
  try {
    return {to_exprs(operands), [&](const Exprs& left, const Exprs& right) {
              return to_exprs(function(to_terms(left), to_terms(right)));
            }};
  } catch (const Error&) {
    rethrow_naming("reduce");
  }
}

// As the user gave them. `initial` and `outs` are empty, or have one entry for each operand.
struct JoinedArguments {
  const nb::list& terms;
  nb::handle like;
  const Join& join;
  nb::handle axis;
  nb::handle keepdims;
  const nb::tuple& initial;
  const nb::tuple& outs;
  nb::handle threads;
  nb::handle workspace;
  nb::handle offsets;
  nb::handle slices;
};

class JoinedCall {
 public:
  JoinedCall(Library& library, const JoinedArguments& arguments)
      : library_(library), arguments_(arguments), operands_(to_exprs(arguments.terms)) {
    for (const nb::handle item : arguments.terms) {
      const Term& term = term_of(item);
      term.hold_arrays(library, owners_);
      if (!term.arrays.empty()) device_ = term.expr.device();
      work_ = std::max(work_, detail::elements_up_to(kElementsWorthTheGil, term.expr.shape()));
    }
    options_.axes = parse_axes(arguments_.axis);
    options_.keepdims = parse_flag(arguments_.keepdims);
    options_.threads = parse_threads(arguments_.threads);
    for (const nb::handle value : arguments_.initial) {
      options_.initial.push_back(borrow_initial(library_, value, owners_));
    }
    for (const nb::handle out : arguments_.outs) {
      options_.outs.push_back(borrow_writable(library_, out, "out").kept_in(owners_));
    }
    if (!arguments_.slices.is_none())
      read_slices(library_, arguments_.slices, arguments_.like, device_, owners_, options_);
    if (!arguments_.offsets.is_none()) {
      const Dims shape = detail::Fusion(operands_, "reduce").shape();
      options_.offsets = borrow_offsets(library_, arguments_.offsets, arguments_.like, device_,
                                        shape, options_.axes)
                             .kept_in(owners_);
    }
  }

  [[nodiscard]] ReducePlan plan() const {
    const detail::PlanKey key(operands_, arguments_.join, options_);
    return library_.plans.find_or_make<ReducePlan>(key.bytes(), [&] {
      return make_plan_on<ReducePlan>(device_, operands_, arguments_.join, options_);
    });
  }

  [[nodiscard]] nb::list reduce() const {
    const ReducePlan found = plan();
    std::vector<View> outs = options_.outs;
    std::vector<nb::object> allocated;
    while (outs.size() < operands_.size()) {
      Borrowed result = library_.allocate(arguments_.like, device_, found.result_shape(),
                                          found.result_dtype(outs.size()));
      outs.push_back(result.kept_in(allocated));
    }
    ReduceRunOptions options = detail::run_options_of(options_);
    writing_to(library_, arguments_.outs, [&] {
      run_plan(library_, found, arguments_.like, device_, arguments_.workspace,
               work_ + outs[0].size(), options,
               [&] { found.run(operands_, arguments_.join, outs, options); });
    });
    nb::list results(arguments_.outs);
    for (nb::object& array : allocated) results.append(library_.deliver(std::move(array)));
    return results;
  }

 private:
  Library& library_;
  const JoinedArguments& arguments_;
  Exprs operands_;
  Device device_;
  std::int64_t work_ = 1;
  ReduceOptions options_;
  std::vector<nb::object> owners_;
};

// Binds a member of JoinedCall, as a method that takes the options by keyword.
template <auto kMember>
void bind_member(nb::class_<Library>& library, const char* name) {
  using nb::handle;
  const auto option = [](const char* keyword) { return nb::arg(keyword).none() = nb::none(); };
  library.def(
      name,
      [](Library& self, const nb::list& terms, handle like, const Join& join,
         const nb::tuple& initial, const nb::tuple& outs, handle axis, handle keepdims,
         handle threads, handle workspace, handle offsets, handle slices) {
        const JoinedArguments arguments{terms, like,    join,      axis,    keepdims, initial,
                                        outs,  threads, workspace, offsets, slices};
        try {
          return (JoinedCall(self, arguments).*kMember)();
        } catch (...) {
          rethrow_naming("reduce");
        }
      },
      nb::arg("operands"), nb::arg("like").none(), nb::arg("join"), nb::arg("initial"),
      nb::arg("outs"), option("axis"), option("keepdims"), option("threads"), option("workspace"),
      option("offsets"), option("slices"));
}

}  // namespace

void bind_joined_call(nb::module_& module, nb::class_<Library>& library) {
  nb::class_<Join>(module, "Join")
      .def_static("trace", trace)
      .def("is_same", [](const Join& a, const Join& b) {
        return detail::Trace::of(a) == detail::Trace::of(b);
      });
  nb::class_<ReducePlan>(module, "ReducePlan")
      .def("explain", &ReducePlan::explain)
      .def("workspace_bytes", &ReducePlan::workspace_bytes);
  bind_member<&JoinedCall::reduce>(library, "reduce_joined");
  bind_member<&JoinedCall::plan>(library, "plan_joined");
}

}  // namespace axfold::python
