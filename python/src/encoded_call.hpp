// A call that PyTorch or JAX keeps as text, in the format of axfold/_operators/call.py. Only
// choose_types needs Python.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "api/fused_steps.hpp"
#include "library.hpp"

namespace axfold::python {

class EncodedCall {
 public:
  struct Planned {
    Dims shape;
    std::vector<DType> dtypes;
    // While the call lives.
    std::function<void(std::span<const View> outs, Stream stream, Executor* executor)> run;
    std::vector<Dims> later_shapes{};  // where the results after the first have others
  };

  EncodedCall(std::string_view text, std::span<const View> arrays);
  EncodedCall(const EncodedCall&) = delete;
  EncodedCall& operator=(const EncodedCall&) = delete;

  // Whether its arrays are all in expressions. Then it, and what it has planned, can be given
  // others with the same layouts.
  [[nodiscard]] bool is_reusable() const { return is_reusable_; }
  void take_arrays(std::span<const View> arrays);

  // One of these comes before planning. The results get the types of a plain call's, or of `outs`.
  void choose_types(const Library& library);
  void take_types(std::span<const View> outs);

  // `steps` has no results where no kernel takes it.
  [[nodiscard]] Planned plan() const;

  // Its name in errors.
  static std::string_view operation_in(std::string_view text);

 private:
  struct Node {
    std::string_view form;
    std::string_view setting;
    std::vector<std::size_t> operands;
    std::shared_ptr<detail::ExprInput> input{};  // of an array
  };

  // Null where one needs a side of the join, and none is given.
  using Values = std::vector<std::optional<Expr>>;

  void evaluate(Values& values, const Exprs& left, const Exprs& right) const;
  [[nodiscard]] Expr value_of(const Node& node, std::span<const Expr* const> operands) const;
  void read_option(std::string_view key, std::string_view setting);
  void read_operand(std::string_view role, std::string_view suffix, std::size_t number);
  [[nodiscard]] Planned plan_steps() const;
  [[nodiscard]] Planned plan_sums() const;
  [[nodiscard]] Planned plan_join(const Join& join) const;

  std::string text_;
  std::vector<Node> nodes_;
  Values values_;
  Device device_;
  std::string_view name_;  // the first
  Exprs inputs_;
  std::vector<Request> requests_;
  Options options_;
  bool has_weak_weights_ = false;
  bool is_reusable_ = true;
  RowOptions rows_;  // but for what options_ has
  std::vector<std::size_t> joined_;
  std::vector<std::size_t> written_;
  Exprs summed_;
  std::vector<Scalar> initial_of_join_;
};

void bind_encoded_calls(nb::class_<Library>& library);
void bind_xla_handler(nb::module_& module);

}  // namespace axfold::python
