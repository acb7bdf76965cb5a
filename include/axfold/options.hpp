// Option structs are meant for designated initialisers, and only ever gain fields at the end.
#pragma once

#include <optional>
#include <utility>

#include "axfold/axes.hpp"
#include "axfold/device.hpp"
#include "axfold/dtype.hpp"
#include "axfold/executor.hpp"
#include "axfold/expr.hpp"
#include "axfold/scalar.hpp"
#include "axfold/slices.hpp"
#include "axfold/stat.hpp"
#include "axfold/view.hpp"

namespace axfold {

// An option that has no meaning for the statistic is an error, not ignored.
struct Options {
  Axes axes = Axes::all();
  // Keep each reduced axis, with length 1.
  bool keepdims = false;
  // The result's type. It widens the accumulator if it is wider, and never narrows the input.
  // Beside other statistics, positions, counts and truths ignore it.
  std::optional<DType> dtype = std::nullopt;
  // Where to write. It has the result's shape and type, and overlaps no input.
  std::optional<View> out = std::nullopt;
  // Booleans that broadcast to the input; false leaves an element out.
  std::optional<ViewOrExpr> where = std::nullopt;
  // For sum, mean, var, std and logsumexp: of rank 0, or of the input's rank and broadcasting to
  // it.
  std::optional<ViewOrExpr> weights = std::nullopt;
  // For sum, prod, min and max: joined once, on the left, at the end.
  std::optional<Scalar> initial = std::nullopt;
  // Leave the input's NaNs out.
  bool skipna = false;
  // For var and std: the divisor is the count less this.
  double correction = 0;
  // For vector_norm: 1, 2 or infinity.
  double ord = 2;
  // The most CPU threads to use; 0 for all that the process may.
  int threads = 0;
  Stream stream = nullptr;
  // Without one, scratch memory is allocated; on a GPU, from a stream-ordered pool.
  Workspace workspace = {};
  // Runs a CPU reduction on the caller's pool instead of axfold's own threads.
  Executor* executor = nullptr;
  // Cuts the one reduced axis into segments, and the result has one entry for each along it.
  // Segment s runs from offsets[s] up to offsets[s + 1]. They are int32 or int64, and never
  // decrease.
  std::optional<View> offsets = std::nullopt;
  // Likewise, an entry for each prefix, window or group. At most one of these four is set.
  std::optional<Prefixes> prefixes = std::nullopt;
  std::optional<Windows> windows = std::nullopt;
  std::optional<Groups> groups = std::nullopt;
};

// For a compile-time reducer. Each means what it does in Options.
struct FoldOptions {
  Axes axes = Axes::all();
  bool keepdims = false;
  int threads = 0;
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
};

// One of several statistics asked for together. What it sets overrides the Options.
struct Request {
  // NOLINTNEXTLINE(google-explicit-constructor): written as {Stat::min, Stat::max}
  Request(Stat stat_, std::optional<DType> dtype_ = {}, std::optional<Scalar> initial_ = {})
      : stat(stat_), dtype(dtype_), initial(std::move(initial_)) {}

  Stat stat;
  std::optional<DType> dtype;
  std::optional<Scalar> initial;
};

// What may change between runs of a Plan.
struct RunOptions {
  Stream stream = nullptr;
  Workspace workspace = {};
  // Each replaces the one in the plan's Options. A view must have that one's type and layout, and
  // an expression its structure. A plan keeps no expression, so each run must give it.
  std::optional<ViewOrExpr> where = std::nullopt;
  std::optional<ViewOrExpr> weights = std::nullopt;
  std::optional<Scalar> initial = std::nullopt;
  Executor* executor = nullptr;
  // Each replaces the plan's, as `where` does.
  std::optional<View> offsets = std::nullopt;
  std::optional<View> labels = std::nullopt;
};

}  // namespace axfold
