// A statistic's options from Python, for single calls and for accumulators.
#pragma once

#include <vector>

#include "axfold/options.hpp"
#include "axfold/rows.hpp"
#include "call.hpp"

namespace axfold::python {

double read_real(const Library& library, nb::handle given, const char* role);

// The real type in which the mean of `input` accumulates, if the weight is in its range.
DType weak_weight_dtype(DType input, double weight);

std::optional<RowOperation> row_operation_named(std::string_view name);

// The one that an entry of `initial` is for.
Request& request_named(std::span<Request> requests, std::string_view name);

// Each with the result's type that the library gives it.
std::vector<Request> typed_requests(const Library& library, std::vector<Request> requests,
                                    DType input, Options options, bool has_weak_weights);

// The type that the library has in place of a 64-bit floating one, as JAX does unless told not to.
std::optional<DType> narrowed_by(const Library& library, DType dtype);
Expr as_computed(const Library& library, const Expr& values);

// Reads the operands beside an input on `device`, of which `like` is an array. Each is valid while
// `owners` is alive, and Python's own numbers take the type `weak`.
struct OptionReader {
  const Library& library;
  Device device;
  nb::handle like;
  std::vector<nb::object>& owners;

  [[nodiscard]] View array(nb::handle given, const char* role, std::optional<DType> weak) const;
  [[nodiscard]] ViewOrExpr array_or_expr(nb::handle given, const char* role,
                                         std::optional<DType> weak) const;
};

// Its views are valid while it lives.
struct ReadOptions {
  // Those that need no input.
  void read_settings(const Library& library, const Arguments& arguments);

  // For an input of this type and device, of which `like` is an array.
  void read_operands(const Library& library, nb::handle where, nb::handle weights, DType input,
                     Device device, nb::handle like);

  std::vector<Request> requests;
  Options options;
  bool has_weak_weights = false;
  std::vector<nb::object> owners;

 private:
  void read_requests(nb::handle stats);
  void read_initial(const Library& library, nb::handle given);
};

}  // namespace axfold::python
