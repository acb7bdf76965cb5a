// A call flows one way: check, plan, run a back end.
#include "axfold/plan.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.hpp"
#include "cpu/backend.hpp"
#include "gpu/backend.hpp"
#include "plan/initial.hpp"
#include "plan/layout.hpp"
#include "plan/problem.hpp"
#include "plan/reducer_table.hpp"
#include "plan/typing.hpp"

namespace axfold {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door
using enum Error::Kind;

std::string operation_name(const std::vector<Request>& requests) {
  return std::string(requests.size() == 1 ? name_of(requests[0].stat) : "stats");
}

// Runs `step`, and names the operation in any error.
template <class Step>
decltype(auto) on_behalf_of(const std::string& operation, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    fail(error.kind(), operation, ": ", error.what());
  }
}

void check_same_layout(const View& given, const View& planned, std::string_view role) {
  bool same = given.dtype() == planned.dtype() && given.device() == planned.device() &&
              given.shape() == planned.shape();
  for (int axis = 0; same && given.size() != 0 && axis < given.rank(); ++axis) {
    same = given.shape()[axis] == 1 || given.byte_strides()[axis] == planned.byte_strides()[axis];
  }
  if (same) return;
  const auto layout = [](const View& view) {
    return text(view.dtype(), ' ', view.shape(), " with byte strides ", view.byte_strides(), " on ",
                view.device());
  };
  fail(value, role, " is ", layout(given), "; expected what the plan was made for, ",
       layout(planned));
}

}  // namespace

class Plan::Implementation {
 public:
  Implementation(std::vector<Request> requests, const View& input, const Options& options)
      : name_(operation_name(requests)),
        layout_(input, options.axes, options.keepdims),
        initial_(options.initial) {
    if (requests.empty() || requests.size() > kMaxFolds) {
      fail(value, requests.size(), " statistics are requested; expected 1 to ", kMaxFolds);
    }
    if (options.threads < 0) {
      fail(value, "threads is ", options.threads, "; expected a positive number, or 0 for all");
    }
    problem_.device = input.device();
    problem_.outputs = layout_.outputs();
    problem_.length = layout_.length();
    problem_.wrapping = choose_wrapping(input.dtype(), options);
    problem_.has_mask = options.where.has_value();
    problem_.max_threads = options.threads;
    if (options.dtype) share_dtype(*options.dtype, requests);
    for (const Request& request : requests) {
      problem_.folds.push_back(choose_fold(request, input.dtype(), problem_.length, options));
      own_initials_.push_back(request.initial);
    }
    check_options_are_used(problem_.folds, options);
    parameters_.correction = options.correction;
    parameters_.skipna = options.skipna;
    add_inputs(input, options);
    problem_.pattern = pattern_of(problem_.inputs[0]);
    make_backend(input, options);
  }

  void run(const View& input, std::span<const View> outs, const RunOptions& options) const {
    if (outs.size() != problem_.folds.size()) {
      fail(value, outs.size(), " outputs are given; expected ", problem_.folds.size());
    }
    // Most calls have one output, and a full array would take time to construct.
    outs.size() == 1 ? run_into<1>(input, outs, options)
                     : run_into<kMaxFolds>(input, outs, options);
  }

  [[nodiscard]] std::string explain() const {
    std::string lines = text(name_, " on ", problem_.device, ": ", problem_.outputs,
                             " sequences of ", problem_.length, '\n');
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Operand& operand = problem_.inputs[i];
      lines += text(inputs_[i].role, ": ", operand.dtype, "; kept ", operand.kept, "; reduced ",
                    operand.reduced, '\n');
    }
    for (const Fold& fold : problem_.folds) {
      lines += text(name_of(kReducerRules[fold.reducer].stat), ": accumulates in ",
                    fold.accumulator, ", gives ", fold.result, ' ', layout_.result_shape(), '\n');
    }
    return backend_ ? lines + backend_->describe() : lines;
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Dims& result_shape() const { return layout_.result_shape(); }
  [[nodiscard]] const std::vector<Fold>& folds() const { return problem_.folds; }
  [[nodiscard]] std::size_t workspace_bytes() const {
    return backend_ ? backend_->workspace_bytes() : 0;
  }

 private:
  struct Input {
    std::string_view role;
    View view;
  };

  template <std::size_t kCapacity>
  void run_into(const View& input, std::span<const View> outs, const RunOptions& options) const {
    std::array<Destination, kCapacity> destinations;
    Call call = bind_inputs(input, options, {destinations.data(), outs.size()});
    for (std::size_t fold = 0; fold < outs.size(); ++fold) {
      check_out(outs[fold], fold);
      destinations[fold].data = static_cast<std::byte*>(outs[fold].mutable_data());
      layout_.walk_result(outs[fold], destinations[fold].walk);
    }
    check_workspace(call.workspace);
    check_disjoint(call, outs);
    if (problem_.outputs != 0) backend_->run(call);
  }

  void add_inputs(const View& input, const Options& options) {
    inputs_.push_back({"the input", input});
    if (const auto& weights = options.weights) {
      if (weights->rank() != 0 && weights->rank() != input.rank()) {
        fail(value, "weights has shape ", weights->shape(), "; expected a scalar or rank ",
             input.rank(), ", with length 1 on the axes to broadcast");
      }
      inputs_.push_back({"weights", *weights});
    }
    if (const auto& where = options.where) {
      if (where->dtype() != DType::boolean) {
        fail(type, "where has type ", where->dtype(), "; expected bool");
      }
      inputs_.push_back({"where", *where});
    }
    for (const auto& [role, view] : inputs_) {
      check_device(view, role);
      problem_.inputs.push_back(layout_.operand(view, role));
    }
  }

  // The GPU compiles ahead for a call like the one that the options describe.
  void make_backend(const View& input, const Options& options) {
    std::vector<Destination> destinations(problem_.folds.size());
    const Call likely = bind_inputs(input, {}, destinations);
    if (options.out) {
      if (destinations.size() != 1) {
        fail(value, "out is one array; expected none, or one for each statistic in Plan::run");
      }
      check_out(*options.out, 0);
      destinations[0].data = static_cast<std::byte*>(options.out->mutable_data());
    }
    if (problem_.outputs == 0) return;
    for (std::size_t fold = 0; fold < destinations.size(); ++fold) {
      const View model = options.out.value_or(
          View::from_bytes(this, problem_.folds[fold].result, layout_.result_shape()));
      layout_.walk_result(model, destinations[fold].walk);
    }
    backend_ = problem_.device.kind == Device::Kind::cpu ? cpu::make_backend(problem_)
                                                         : gpu::make_backend(problem_, likely);
  }

  // Fills in all of a call but the destinations' addresses and walks.
  [[nodiscard]] Call bind_inputs(const View& input, const RunOptions& options,
                                 std::span<Destination> destinations) const {
    const bool weighted = problem_.wrapping == Wrapping::weighted;
    if ((options.weights && !weighted) || (options.where && !problem_.has_mask) ||
        (options.initial && !initial_)) {
      fail(value, "where, weights or initial is given to run; expected only those that the plan",
           " was made with");
    }
    Call call{.outputs = destinations, .stream = options.stream, .workspace = options.workspace};
    std::size_t bound = 0;
    const auto bind = [&](const View* given) {
      const auto& [role, planned] = inputs_[bound];
      if (given != nullptr) check_same_layout(*given, planned, role);
      call.inputs[bound++] = static_cast<const std::byte*>((given ? *given : planned).data());
    };
    bind(&input);
    if (weighted) bind(options.weights ? &*options.weights : nullptr);
    if (problem_.has_mask) bind(options.where ? &*options.where : nullptr);

    const std::optional<Scalar>& shared = options.initial ? options.initial : initial_;
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      destinations[i].parameters = parameters_;
      if (const auto& initial = own_initials_[i] ? own_initials_[i] : shared) {
        set_initial(initial->view(), problem_.folds[i], problem_.device, destinations[i]);
      }
    }
    return call;
  }

  void check_device(const View& view, std::string_view role) const {
    if (view.device() != problem_.device) {
      fail(value, role, " is on ", view.device(), "; expected the input's device, ",
           problem_.device);
    }
  }

  void check_out(const View& out, std::size_t fold) const {
    check_device(out, "out");
    if (out.dtype() != problem_.folds[fold].result) {
      fail(type, "out has type ", out.dtype(), "; expected ", problem_.folds[fold].result);
    }
    if (out.shape() != layout_.result_shape()) {
      fail(value, "out has shape ", out.shape(), "; expected ", layout_.result_shape());
    }
    if (!out.writable()) fail(value, "out is read-only; expected a writable array");
    if (may_overlap_itself(out)) {
      fail(value, "out overlaps itself, with shape ", out.shape(), " and byte strides ",
           out.byte_strides(), "; expected each stride to step over the smaller ones");
    }
  }

  void check_workspace(Workspace workspace) const {
    if (workspace.data == nullptr && workspace.bytes != 0) {
      fail(value, "the workspace has ", workspace.bytes, " bytes at null; expected an address");
    }
    if (workspace.data != nullptr && workspace.bytes < workspace_bytes()) {
      fail(value, "the workspace has ", workspace.bytes, " bytes; expected at least ",
           workspace_bytes());
    }
  }

  // Nothing that the call writes may share memory with anything else that it uses.
  void check_disjoint(const Call& call, std::span<const View> outs) const {
    const auto check = [&](std::string_view role, const void* data, Extent extent,
                           std::span<const View> other_outs) {
      const auto refuse = [&](std::string_view other) {
        fail(value, role, " overlaps ", other, "; expected separate memory");
      };
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (overlap(data, extent, call.inputs[i], problem_.inputs[i].extent))
          refuse(inputs_[i].role);
      }
      for (const Destination& destination : call.outputs) {
        const auto [initial, dtype] = destination.device_initial;
        if (initial == nullptr) continue;
        const Extent element{0, static_cast<std::int64_t>(size_of(dtype))};
        // A running total may be updated in place: a single result is written after the read.
        const bool in_place = role == "out" && outs.size() == 1 && problem_.outputs == 1;
        if (!in_place && overlap(data, extent, initial, element)) refuse("initial");
      }
      for (const View& out : other_outs) {
        if (overlap(data, extent, out.data(), extent_of(out))) refuse("an output");
      }
    };
    for (std::size_t i = 0; i < outs.size(); ++i) {
      check("out", outs[i].data(), extent_of(outs[i]), outs.first(i));
    }
    if (call.workspace.data != nullptr) {
      check("the workspace", call.workspace.data, {0, static_cast<std::int64_t>(workspace_bytes())},
            outs);
    }
  }

  std::string name_;
  Layout layout_;
  std::optional<Scalar> initial_;
  std::vector<std::optional<Scalar>> own_initials_;
  std::vector<Input> inputs_;
  Parameters parameters_;
  Problem problem_;
  std::unique_ptr<Backend> backend_;  // null when there are no outputs
};

Plan::Plan(Stat stat, const View& input, const Options& options)
    : Plan(std::vector<Request>{stat}, input, options) {}

Plan::Plan(const std::vector<Request>& requests, const View& input, const Options& options)
    : implementation_(on_behalf_of(operation_name(requests), [&] {
        return std::make_shared<const Implementation>(requests, input, options);
      })) {}

void Plan::run(const View& input, const View& out, const RunOptions& options) const {
  run(input, std::span(&out, 1), options);
}

void Plan::run(const View& input, std::span<const View> outs, const RunOptions& options) const {
  on_behalf_of(implementation_->name(), [&] { implementation_->run(input, outs, options); });
}

const Dims& Plan::result_shape() const { return implementation_->result_shape(); }

DType Plan::result_dtype(std::size_t request) const {
  const std::vector<Fold>& folds = implementation_->folds();
  if (request >= folds.size()) {
    fail(value, implementation_->name(), ": request ", request, " is out of range; expected 0 to ",
         folds.size() - 1);
  }
  return folds[request].result;
}

std::size_t Plan::workspace_bytes() const { return implementation_->workspace_bytes(); }
std::string Plan::explain() const { return implementation_->explain(); }

}  // namespace axfold
