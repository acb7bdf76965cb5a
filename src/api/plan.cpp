// Plans for the built-in statistics.
#include "axfold/plan.hpp"

#include <optional>

#include "api/reduction.hpp"
#include "plan/checks.hpp"
#include "plan/initial.hpp"
#include "plan/typing.hpp"

namespace axfold {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door
using enum Error::Kind;

std::string_view operation_name(const std::vector<Request>& requests) {
  return requests.size() == 1 ? name_of(requests[0].stat) : "stats";
}

}  // namespace

class Plan::Implementation : public Reduction {
 public:
  Implementation(const std::vector<Request>& requests, const View& input, const Options& options)
      : Reduction(input, options.axes, options.keepdims, options.threads, Slicing::of(options)),
        input_(input.borrowed()) {
    plan(requests, input, options, [&](Call& call) { call.inputs[0] = address_of(input); });
  }

  Implementation(const std::vector<Request>& requests, const Expr& input, Fusion fusion,
                 const Options& options)
      : Reduction(fusion, options.axes, options.keepdims, options.threads, Slicing::of(options)),
        fusion_(std::move(fusion)) {
    if (fusion_->is_plain()) problem_.values.reset();
    Fusion::Arguments arguments;
    fusion_->bind(0, input, arguments);
    if (problem_.computes_options())
      OptionOperands{options.weights, options.where}.bind(*fusion_, arguments);
    plan(requests, input, options, [&](Call& call) { set_values(arguments, call); });
  }

  void run(const View& input, std::span<const View> outs, const RunOptions& options) const {
    if (outs.size() == 1 && is_routine(input, outs[0], options)) {
      return run_routine(input, outs[0], options);
    }
    run_checked(input, outs, options);
  }

  [[gnu::noinline]] void run_checked(const View& input, std::span<const View> outs,
                                     const RunOptions& options) const {
    if (problem_.computes_options()) {
      Fusion::Arguments arguments;
      fusion_->bind(0, input, "the input", arguments);
      return run_fused(arguments, outs, options);
    }
    if (!input_) fail(value, "the input is a view; expected an expression, as the plan's is");
    execute(outs, [&](std::span<Destination> destinations) {
      check_same_layout(input, *input_, "the input");
      Call call = bind_options(options, destinations);
      call.inputs[0] = address_of(input);
      return call;
    });
  }

  void run(const Expr& input, std::span<const View> outs, const RunOptions& options) const {
    if (!fusion_) fail(value, "the input is an expression; expected a view, as the plan's is");
    Fusion::Arguments arguments;
    fusion_->bind(0, input, arguments);
    run_fused(arguments, outs, options);
  }

  [[nodiscard]] std::string_view name() const { return name_; }

 private:
  // The weights or the mask, as planned. An expression is not kept.
  struct Option {
    std::string_view role;
    bool is_planned = false;
    std::optional<ViewOrExpr> kept = std::nullopt;

    void plan(const std::optional<ViewOrExpr>& given) {
      is_planned = given.has_value();
      if (given && given->view() != nullptr) kept = given;
    }

    [[nodiscard]] const std::optional<ViewOrExpr>& for_run(
        const std::optional<ViewOrExpr>& given) const {
      if (is_planned && !given && !kept) {
        fail(value, role,
             " is an expression, which a plan does not keep; expected it with each run");
      }
      return given ? given : kept;  // NOLINT(*-return-const-ref-from-parameter): the run keeps it
    }
  };

  void run_fused(Fusion::Arguments& arguments, std::span<const View> outs,
                 const RunOptions& options) const {
    execute(outs, [&](std::span<Destination> destinations) {
      Call call = bind_options(options, destinations);
      if (problem_.computes_options()) {
        OptionOperands{weights_.for_run(options.weights), where_.for_run(options.where)}.bind(
            *fusion_, arguments);
      }
      set_values(arguments, call);
      return call;
    });
  }

  // The result as it was planned, where there is one statistic of one array and nothing else.
  struct Routine {
    View out;
    Extent out_extent;
  };

  // Whether every check would pass. Making them in full is most of the time of a small call.
  [[nodiscard]] bool is_routine(const View& input, const View& out,
                                const RunOptions& options) const {
    return routine_ && !options.where && !options.weights && !options.initial && !options.offsets &&
           !options.labels && options.workspace.data == nullptr && options.workspace.bytes == 0 &&
           out.writable() && has_same_layout(input, *input_) &&
           has_same_layout(out, routine_->out) &&
           !overlap(out.data(), routine_->out_extent, input.data(), problem_.inputs[0].extent);
  }

  void run_routine(const View& input, const View& out, const RunOptions& options) const {
    Destination destination;
    destination.parameters = parameters_;
    layout().walk_result(out, destination.walk);
    destination.data = static_cast<std::byte*>(out.mutable_data());
    Call call;
    call.inputs[0] = address_of(input);
    call.outputs = {&destination, 1};
    call.stream = options.stream;
    call.executor = options.executor;
    backend()->run(call);
  }

  template <class Input, class BindInput>
  void plan(const std::vector<Request>& requests, const Input& input, const Options& options,
            const BindInput& bind_input) {
    name_ = operation_name(requests);
    add_folds(requests, input.dtype(), options);
    weights_.plan(options.weights);
    where_.plan(options.where);
    add_options(input.shape(), {options.weights, options.where});
    std::vector<Destination> destinations(problem_.folds.size());
    Call likely = bind_options({}, destinations);
    bind_input(likely);
    if (options.out && destinations.size() != 1) {
      fail(value, "out is one array; expected none, or one for each statistic in Plan::run");
    }
    prepare(likely, destinations,
            options.out ? std::span(&*options.out, 1) : std::span<const View>());
    if (input_ && backend() != nullptr && problem_.inputs.size() == 1 && destinations.size() == 1 &&
        !slicing().cuts_the_axis() && !initial_ && !own_initials_[0]) {
      const View out = options.out ? *options.out
                                   : View::from_bytes(this, problem_.folds[0].result,
                                                      result_shape(), problem_.device);
      routine_ = {out.borrowed(), extent_of(out)};
    }
  }

  void add_folds(std::vector<Request> requests, DType input, const Options& options) {
    check_request_count(requests.size());
    problem_.wrapping = choose_wrapping(input, options);
    if (options.dtype) share_dtype(*options.dtype, requests);
    const std::int64_t length = slicing().longest(problem_.length);
    for (const Request& request : requests) {
      Fold& fold = problem_.folds.emplace_back(choose_fold(request, input, length, options));
      // To sum comparisons is to count them, which the CPU does in lanes half as wide.
      const bool is_plain_sum = request.stat == Stat::sum && fold.result == DType::int64 &&
                                !request.initial && !options.initial && !options.weights;
      if (is_plain_sum && input == DType::boolean && problem_.values &&
          problem_.device == Device::cpu()) {
        fold = choose_fold(Stat::count_nonzero, input, length, options);
      }
      own_initials_.push_back(request.initial);
    }
    check_options_are_used(problem_.folds, options);
    initial_ = options.initial;
    parameters_.correction = options.correction;
    parameters_.skipna = options.skipna;
  }

  // Fills in all of a call but the values, and the destinations' addresses and walks.
  [[nodiscard]] Call bind_options(const RunOptions& options,
                                  std::span<Destination> destinations) const {
    if ((options.weights && !weights_.is_planned) || (options.where && !where_.is_planned) ||
        (options.initial && !initial_)) {
      fail(value, "where, weights or initial is given to run; expected only those that the plan",
           " was made with");
    }
    Call call;
    call.outputs = destinations;
    call.stream = options.stream;
    call.workspace = options.workspace;
    call.executor = options.executor;
    slicing().bind(options, call);
    std::size_t bound = problem_.value_inputs();
    const auto bind = [&](const std::optional<ViewOrExpr>& given, const Option& planned) {
      if (!planned.kept || problem_.computes_options()) return;
      const View* view = given ? given->view() : planned.kept->view();
      if (view == nullptr)
        fail(value, planned.role, " is an expression; expected a view, as the plan's is");
      if (given) check_same_layout(*view, *planned.kept->view(), planned.role);
      call.inputs[bound++] = address_of(*view);
    };
    bind(options.weights, weights_);
    bind(options.where, where_);

    const std::optional<Scalar>& shared = options.initial ? options.initial : initial_;
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      destinations[i].parameters = parameters_;
      if (const auto& initial = own_initials_[i] ? own_initials_[i] : shared) {
        set_initial(initial->view(), problem_.folds[i], problem_.device, destinations[i]);
      }
    }
    return call;
  }

  std::string_view name_;
  // One of these two is set.
  std::optional<View> input_;
  std::optional<Fusion> fusion_;
  Option weights_{"weights"};
  Option where_{"where"};
  std::optional<Scalar> initial_;
  std::vector<std::optional<Scalar>> own_initials_;
  Parameters parameters_;
  std::optional<Routine> routine_;
};

Plan::Plan(Stat stat, const View& input, const Options& options)
    : Plan(std::vector<Request>{stat}, input, options) {}

Plan::Plan(Stat stat, const Expr& input, const Options& options)
    : Plan(std::vector<Request>{stat}, input, options) {}

Plan::Plan(const std::vector<Request>& requests, const View& input, const Options& options) {
  if (OptionOperands{options.weights, options.where}.are_computed()) {
    *this = Plan(requests, Expr(input), options);
    return;
  }
  implementation_ = on_behalf_of(operation_name(requests), [&] {
    return std::make_shared<const Implementation>(requests, input, options);
  });
}

Plan::Plan(const std::vector<Request>& requests, const Expr& input, const Options& options) {
  Fusion fusion =
      OptionOperands{options.weights, options.where}.fused_with(input, operation_name(requests));
  implementation_ = on_behalf_of(operation_name(requests), [&] {
    return std::make_shared<const Implementation>(requests, input, std::move(fusion), options);
  });
}

void Plan::run(const View& input, const View& out, const RunOptions& options) const {
  run(input, std::span(&out, 1), options);
}

void Plan::run(const Expr& input, const View& out, const RunOptions& options) const {
  run(input, std::span(&out, 1), options);
}

void Plan::run(const View& input, std::span<const View> outs, const RunOptions& options) const {
  on_behalf_of(implementation_->name(), [&] { implementation_->run(input, outs, options); });
}

void Plan::run(const Expr& input, std::span<const View> outs, const RunOptions& options) const {
  on_behalf_of(implementation_->name(), [&] { implementation_->run(input, outs, options); });
}

const Dims& Plan::result_shape() const { return implementation_->result_shape(); }

DType Plan::result_dtype(std::size_t request) const {
  return on_behalf_of(implementation_->name(),
                      [&] { return implementation_->result_dtype(request, "request"); });
}

Device Plan::device() const { return implementation_->device(); }
std::size_t Plan::workspace_bytes() const { return implementation_->workspace_bytes(); }
std::string Plan::explain() const { return implementation_->explain(implementation_->name()); }

}  // namespace axfold
