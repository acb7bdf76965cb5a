// The states of the built-in reducers, as they lie in buffers: in scalars, with 64-bit counts.
#pragma once

#include <array>
#include <vector>

#include "axfold/detail/core/tree.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// Room for any one of them.
struct alignas(8) AnyState {
  char bytes[160];
};

struct StateKind {
  // A number within a state.
  struct Field {
    enum class Role { floating, integer, exponent };

    int64 offset;
    int64 bytes;
    Role role;
  };

  int64 bytes;
  std::vector<Field> fields;  // in the order of their declaration
  Field count;                // of the elements not left out, unless the fold is plain
  // Whether a state of no elements holds any values at all, since no join looks at them.
  bool ignores_empty;
  // Between a StateArray of `outputs` and a single state.
  void (*get)(const char* array, int64 outputs, int64 output, AnyState& state);
  void (*put)(char* array, int64 outputs, int64 output, const AnyState& state);
  // Joins the states of outputs `first` to `end` of such arrays. `to` may be either side.
  void (*join)(const char* left, const char* right, char* to, int64 outputs, int64 first, int64 end,
               Sizes<int64> sizes);
  // Counts a state's positions from `by` earlier.
  void (*shift)(char* state, int64 by);
  // Null unless the fold can leave the range. It turns an array of its states into one of
  // range-safe states, and says whether they all showed that they were in range.
  bool (*make_range_safe)(char* array, int64 outputs);
};

StateKind state_kind(const Fold& fold, Wrapping wrapping);

// Where each statistic's or operand's states are in a buffer.
struct StateBufferLayout {
  explicit StateBufferLayout(const Problem& problem);

  std::array<int64, kMaxFolds> offsets{};
  std::array<int64, kMaxFolds> state_bytes{};
  int64 bytes = 0;
};

}  // namespace axfold::detail
