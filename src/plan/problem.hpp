// A checked reduction as back ends see it: `outputs` sequences of `length` positions each.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "axfold/detail/host/walk.hpp"
#include "axfold/detail/reducers/parameters.hpp"
#include "axfold/device.hpp"
#include "axfold/dtype.hpp"
#include "axfold/executor.hpp"
#include "base/dtypes.hpp"
#include "base/extent.hpp"
#include "plan/fold.hpp"
#include "plan/program.hpp"
#include "plan/segments.hpp"

namespace axfold::detail {

inline constexpr std::size_t kMaxInputs = kMaxExprInputs + 2;
inline constexpr std::size_t kMaxFolds = 16;
static_assert(kMaxOperands <= kMaxFolds);

// Fold::reducer where the problem has a join.
inline constexpr std::size_t kNoReducer = SIZE_MAX;

// An input array, broadcast. Position p of sequence o is at kept.offset(o) + reduced.offset(p).
// Each operand's walks are merged on their own, so the innermost axes of two operands may differ
// in size; the smaller divides the larger.
struct Operand {
  DType dtype;
  Walk kept;
  Walk reduced;
  Extent extent;
  // Not in memory: the offset itself is the element, an int64. It has no address and no extent.
  bool is_index = false;
  // Its walks are a whole chunk's, of which the problem is a part; see Problem::blocks.
  bool is_windowed = false;

  bool operator==(const Operand&) const = default;
};

inline std::int64_t positions_in(const Walk& walk) {
  std::int64_t positions = 1;
  for (int axis = 0; axis < walk.rank(); ++axis) positions *= walk[axis].size;
  return positions;
}

// Which way the leading input lies in memory.
enum class Pattern {
  rows,     // the next position is nearer than the next sequence
  columns,  // the next sequence is nearer
};

struct Problem {
  Device device;
  std::int64_t outputs = 1;        // back ends never run with none
  std::int64_t length = 1;         // with none, each result is the reducer's empty()
  std::int64_t sheet_outputs = 1;  // from one output to its neighbour in a row-major result
  Pattern pattern = Pattern::rows;
  Wrapping wrapping = Wrapping::plain;
  // The values, or each input of `values` (at least one); then the options, unless `values`
  // computes them: the weights if the wrapping is `weighted`, and the mask if has_mask.
  std::vector<Operand> inputs;
  bool has_mask = false;
  std::vector<Fold> folds;
  int max_threads = 0;  // 0 for no limit

  // Computes the elements, unless they are the first input's own. Each fold converts its first
  // result to its accumulator, and any others are the options. With a join, or on the CPU
  // without options, it has a result for each fold.
  std::optional<Program> values;
  // The reducer of `reduce`, which always has `values` and is never wrapped. Operand i's result is
  // folds[i].result, stored by to_result. Its state and its initial value are folds[i].accumulator,
  // which may be any type but a narrow float. All destinations have an initial value or none does;
  // they do if the length is 0.
  std::optional<Program> join;
  // The input of the values with the most bytes in memory. The pattern and the order of the kept
  // axes follow it. It is an index only if they all are.
  std::size_t leader = 0;
  // With these, every sequence is cut at the same offsets, and each segment is folded as a sequence
  // of its own; an index operand still counts along the whole axis. Each `reduced` walk has one
  // axis. An empty segment gets the reducer's empty(), or a join's initial values; a join may have
  // none, whatever the length; see needing_elements and provide_for_empty_segments.
  std::optional<Segments> segments;
  // For an accumulator, nothing is finished. A statistic's result is its state, in scalars with
  // 64-bit counts. The CPU writes a StateArray at Destination::data. On a GPU the first
  // destination is the buffer of them all, and its walk counts states.
  bool gives_states = false;
  // The outputs are a chunk's, once for each of so many neighbouring subtrees of `length`. The
  // first starts at Call::first_position in a windowed operand. The CPU has one, and all its
  // operands are windowed or none is.
  std::int64_t blocks = 1;

  [[nodiscard]] std::size_t value_inputs() const { return values ? values->inputs : 1; }

  [[nodiscard]] std::size_t options() const {
    return (wrapping == Wrapping::weighted ? 1U : 0U) + (has_mask ? 1U : 0U);
  }
  [[nodiscard]] bool is_mask(std::size_t option) const {
    return has_mask && option + 1 == options();
  }
  [[nodiscard]] bool computes_options() const {
    return values && !join && values->results.size() > 1;
  }

  // The type that a fold takes an option in.
  [[nodiscard]] DType option_type(const Fold& fold, std::size_t option) const {
    const DType lane = real_part_of(fold.accumulator);
    return !is_mask(option) && is_integral(lane) ? DType::float64 : lane;
  }

  // An input's name in messages.
  [[nodiscard]] std::string_view role_of(std::size_t input) const {
    if (input < value_inputs()) return values ? "an input" : "the input";
    return is_mask(input - value_inputs()) ? "where" : "weights";
  }

  bool operator==(const Problem&) const = default;
};

// An initial value in GPU memory, which the kernel puts into the fold's parameters.
struct DeviceInitial {
  const void* data = nullptr;
  DType dtype{};
};

// Where one fold's results go: result o is at data + walk.offset(o), with any alignment.
struct Destination {
  std::byte* data;
  Walk walk;
  Parameters parameters;
  DeviceInitial device_initial;
  std::int64_t slice_stride = 0;  // in bytes, to the result of the next slice
};

struct RangeReport;

// What differs from one run of a problem to the next.
struct Call {
  // Only the problem's are set: clearing them all would be a tenth of a small call.
  std::array<const std::byte*, kMaxInputs> inputs;
  std::span<const Destination> outputs;  // one for each fold
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
  std::span<const ScalarSlot> scalars = {};  // of Problem::values
  std::span<const ScalarSlot> join_scalars = {};
  const std::byte* offsets = nullptr;       // of Problem::segments
  std::int64_t first_position = 0;          // in windowed operands
  RangeReport* range_report = nullptr;      // on the CPU, if a fold may leave the range
  const std::byte* labels = nullptr;        // of groups
  const std::int32_t* positions = nullptr;  // if the segments are listed
};

// A problem made ready for one kind of device. The Problem outlives it.
class Backend {
 public:
  virtual ~Backend() = default;

  // Safe to call from many threads at once.
  virtual void run(const Call& call) const = 0;

  [[nodiscard]] virtual std::size_t workspace_bytes() const = 0;

  // Lines for `explain`, each ending in a newline.
  [[nodiscard]] virtual std::string describe() const = 0;
};

}  // namespace axfold::detail
