// What the plans of statistics and of `reduce` share. A call flows one way: check, plan, run a back
// end.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "api/slicing.hpp"
#include "axfold/segments.hpp"
#include "base/fail.hpp"
#include "expr/fusion.hpp"
#include "plan/layout.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

void check_where(const ViewOrExpr& where, const Dims& input);

// If either is an expression, both join the input's program as further results.
struct OptionOperands {
  const std::optional<ViewOrExpr>& weights;
  const std::optional<ViewOrExpr>& where;

  [[nodiscard]] bool are_computed() const {
    return (weights && weights->view() == nullptr) || (where && where->view() == nullptr);
  }

  [[nodiscard]] Fusion fused_with(const Expr& input, std::string_view operation) const;

  // For such a fusion, if they are computed.
  void bind(const Fusion& fusion, Fusion::Arguments& arguments) const;
};

// A derived class adds the folds and any further inputs, and then calls `prepare`.
class Reduction {
 public:
  Reduction(const Reduction&) = delete;
  Reduction& operator=(const Reduction&) = delete;

  [[nodiscard]] const Dims& result_shape() const { return layout_.result_shape(); }
  // `kind` says what the number counts, for the error.
  [[nodiscard]] DType result_dtype(std::size_t number, std::string_view kind) const;
  [[nodiscard]] Device device() const { return problem_.device; }
  [[nodiscard]] std::size_t workspace_bytes() const {
    return backend_ ? backend_->workspace_bytes() : 0;
  }
  [[nodiscard]] std::string explain(std::string_view operation) const;

 protected:
  Reduction(const View& input, const Axes& axes, bool keepdims, int threads,
            const Slicing& slicing = {});
  Reduction(const Fusion& fusion, const Axes& axes, bool keepdims, int threads,
            const Slicing& slicing = {});
  ~Reduction() = default;

  void add_input(const View& view, std::string_view role);
  void add_options(const Dims& input, const OptionOperands& options);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Slicing& slicing() const { return slicing_; }
  [[nodiscard]] const Backend* backend() const { return backend_.get(); }

  // The GPU compiles ahead for a call like this one. Without `outs`, they are taken to be new
  // arrays.
  void prepare(const Call& likely, std::span<Destination> destinations, std::span<const View> outs);

  // bind(destinations) gives all of the call but the destinations' addresses and walks.
  template <class Bind>
  void execute(std::span<const View> outs, const Bind& bind) const {
    if (outs.size() != problem_.folds.size()) refuse_count(outs.size());
    const auto with_room = [&]<std::size_t kCapacity>() {
      std::array<Destination, kCapacity> all;
      const std::span destinations(all.data(), outs.size());
      execute(bind(destinations), destinations, outs);
    };
    // Most calls have one output, and a full array would take time to construct.
    outs.size() == 1 ? with_room.template operator()<1>()
                     : with_room.template operator()<kMaxFolds>();
  }

  void set_values(const Fusion::Arguments& arguments, Call& call) const;

  Problem problem_;

 private:
  Reduction(const Layout& layout, Device device, int threads, Slicing slicing);

  void execute(const Call& call, std::span<Destination> destinations,
               std::span<const View> outs) const;
  void direct(std::span<Destination> destinations, std::span<const View> outs) const;
  [[noreturn]] void refuse_count(std::size_t outs) const;

  Layout layout_;
  Slicing slicing_;
  std::unique_ptr<Backend> backend_;  // null when there are no results
};

Array allocate_result(std::string_view operation, const Dims& shape, DType dtype, Device device,
                      Stream stream);

// find_runs, with the threads and the stream of a call.
axfold::Runs runs_of(const View& keys, int threads, Stream stream, Executor* executor);

}  // namespace axfold::detail
