// Plans for a traced join.
#include "api/reduction.hpp"
#include "axfold/expr_reduce.hpp"
#include "expr/trace.hpp"
#include "plan/initial.hpp"

namespace axfold {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door
using enum Error::Kind;

constexpr std::string_view kName = "reduce";

}  // namespace

class ReducePlan::Implementation : public Reduction {
 public:
  Implementation(const Exprs& operands, Fusion fusion, const Trace& join,
                 const ReduceOptions& options)
      : Reduction(fusion, options.axes, options.keepdims, options.threads, Slicing::of(options)),
        fusion_(std::move(fusion)),
        initial_(options.initial) {
    problem_.folds = folds_of(operands, join);
    problem_.join = join.program;
    if (problem_.length == 0 && initial_.empty() && !slicing().cuts_the_axis()) {
      fail(value, "the reduced axes have 0 elements, so there is nothing to join; expected at",
           " least 1, or initial values");
    }
    std::vector<Destination> destinations(operands.size());
    prepare(bind(fusion_.arguments_of(operands), join, {}, destinations), destinations,
            options.outs);
  }

  void run(std::span<const Expr> operands, const Trace& join, std::span<const View> outs,
           const ReduceRunOptions& options) const {
    const Fusion::Arguments arguments = fusion_.arguments_of(operands);
    if (join.program != problem_.join) {
      fail(value, "the join has other operations or types than the plan's; expected only its",
           " scalars' values to differ, or a new plan");
    }
    if (!options.initial.empty() && initial_.empty()) {
      fail(value, "initial is given to run; expected it only if the plan was made with it");
    }
    execute(outs, [&](std::span<Destination> destinations) {
      return bind(arguments, join, options, destinations);
    });
  }

 private:
  [[nodiscard]] Call bind(const Fusion::Arguments& arguments, const Trace& join,
                          const ReduceRunOptions& options,
                          std::span<Destination> destinations) const {
    const std::vector<Scalar>& initial = options.initial.empty() ? initial_ : options.initial;
    if (!initial.empty() && initial.size() != destinations.size()) {
      fail(value, initial.size(), " initial values are given; expected none, or ",
           destinations.size(), ", one for each operand");
    }
    for (std::size_t i = 0; i < initial.size(); ++i) {
      set_initial(initial[i].view(), problem_.folds[i], problem_.device, destinations[i]);
    }
    Call call{.inputs = {},
              .outputs = destinations,
              .stream = options.stream,
              .workspace = options.workspace,
              .executor = options.executor,
              .join_scalars = join.scalars};
    slicing().bind(options, call);
    set_values(arguments, call);
    return call;
  }

  Fusion fusion_;
  std::vector<Scalar> initial_;
};

ReducePlan::ReducePlan(const Exprs& operands, const Join& join, const ReduceOptions& options) {
  check_operand_count(operands.size());
  Fusion fusion(operands, kName);
  implementation_ = on_behalf_of(kName, [&] {
    return std::make_shared<const Implementation>(operands, std::move(fusion), Trace::of(join),
                                                  options);
  });
}

void ReducePlan::run(std::span<const Expr> operands, const Join& join, std::span<const View> outs,
                     const ReduceRunOptions& options) const {
  on_behalf_of(kName, [&] { implementation_->run(operands, Trace::of(join), outs, options); });
}

const Dims& ReducePlan::result_shape() const { return implementation_->result_shape(); }

DType ReducePlan::result_dtype(std::size_t operand) const {
  return on_behalf_of(kName, [&] { return implementation_->result_dtype(operand, "operand"); });
}

Device ReducePlan::device() const { return implementation_->device(); }
std::size_t ReducePlan::workspace_bytes() const { return implementation_->workspace_bytes(); }
std::string ReducePlan::explain() const { return implementation_->explain(kName); }

std::vector<Array> reduce(const Exprs& operands, const Join& join, const ReduceOptions& options) {
  const ReducePlan plan(operands, join, options);
  std::vector<Array> results;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    results.push_back(options.outs.empty()
                          ? allocate_result(kName, plan.result_shape(), plan.result_dtype(i),
                                            plan.device(), options.stream)
                          : Array(options.outs[i], nullptr, options.stream));
  }
  plan.run(
      operands, join, std::vector<View>(results.begin(), results.end()),
      {.stream = options.stream, .workspace = options.workspace, .executor = options.executor});
  return results;
}

}  // namespace axfold
