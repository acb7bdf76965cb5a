#include "plan/states.hpp"

#include <cstring>

#include "axfold/detail/core/subtree.hpp"
#include "plan/reducer_type.hpp"

namespace axfold::detail {
namespace {

using Role = StateKind::Field::Role;

template <class Part>
void list_fields(const void* state, const Part& part, std::vector<StateKind::Field>& fields) {
  if constexpr (!requires { Part::kFields; }) {
    const auto offset = reinterpret_cast<const char*>(&part) - static_cast<const char*>(state);
    fields.push_back({offset, sizeof(Part), Floating<Part> ? Role::floating : Role::integer});
  } else if constexpr (Part::kFields == 2) {
    const auto& [first, second] = part;
    list_fields(state, first, fields);
    list_fields(state, second, fields);
    if constexpr (requires { part.exponent; }) fields.back().role = Role::exponent;
  } else {
    const auto& [first, second, third] = part;
    list_fields(state, first, fields);
    list_fields(state, second, fields);
    list_fields(state, third, fields);
  }
}

// No join depends on the reducer's parameters.
template <class Reducer>
struct BufferedStates {
  using State = typename Reducer::State;
  static constexpr bool kHasWideHalf = requires { typename Reducer::PlainState; };

  static_assert(sizeof(State) <= sizeof(AnyState));

  static StateArray<State> array_at(const char* data, int64 outputs) {
    return {const_cast<char*>(data), outputs};
  }

  static void get(const char* array, int64 outputs, int64 output, AnyState& to) {
    const State state = array_at(array, outputs).get(output);
    std::memcpy(to.bytes, &state, sizeof(state));
  }

  static void put(char* array, int64 outputs, int64 output, const AnyState& from) {
    State state;
    std::memcpy(static_cast<void*>(&state), from.bytes, sizeof(state));
    array_at(array, outputs).put(output, state);
  }

  static void join(const char* left, const char* right, char* to, int64 outputs, int64 first,
                   int64 end, Sizes<int64> sizes) {
    const Reducer reducer{};
    for (int64 i = first; i < end; ++i) {
      if constexpr (kHasWideHalf) {
        using Plain = BufferedStates<decltype(Reducer::plain)>;
        const State joined{combine(reducer.plain, Plain::array_at(left, outputs).get(i),
                                   Plain::array_at(right, outputs).get(i), sizes),
                           {}};
        if (!joined.has_wide()) {
          Plain::array_at(to, outputs).put(i, joined.plain);
          continue;
        }
      }
      array_at(to, outputs)
          .put(i, combine(reducer, array_at(left, outputs).get(i), array_at(right, outputs).get(i),
                          sizes));
    }
  }

  static void shift(char* state, int64 by) {
    State& shifted = *reinterpret_cast<State*>(state);
    shifted = shift_state(Reducer{}, shifted, by);
  }

  // Those that grow where they lie must go from the last to the first.
  static bool make_range_safe(char* array, int64 outputs) {
    using Safe = RangeSafe<Reducer>;
    bool all_in_range = true;
    for (int64 i = outputs - 1; i >= 0; --i) {
      State plain;
      std::memcpy(static_cast<void*>(&plain), array + i * int64{sizeof(plain)}, sizeof(plain));
      if constexpr (ShowsRange<Reducer>) {
        if (Reducer::in_range(plain)) continue;
      }
      all_in_range = false;
      StateArray<typename Safe::State>{array, outputs}.put(i, to_range_safe<Safe>(plain));
    }
    return all_in_range;
  }

  static StateKind kind() {
    StateKind kind{};
    if constexpr (kHasWideHalf) {
      kind = BufferedStates<decltype(Reducer::plain)>::kind();  // whose state comes first
      kind.fields.clear();
    }
    kind.bytes = sizeof(State);
    kind.get = get;
    kind.put = put;
    kind.join = join;
    kind.shift = shift;
    const State state{};
    list_fields(&state, state, kind.fields);
    if constexpr (requires { Reducer::kHasNeutral; }) {
      kind.count = kind.fields.back();
      kind.ignores_empty = !Reducer::kHasNeutral;
    }
    return kind;
  }
};

}  // namespace

StateKind state_kind(const Fold& fold, Wrapping wrapping) {
  StateKind kind{};
  visit_reducer_type(
      fold, wrapping,
      [&]<std::size_t kRow, class Accumulator, Wrapping kWrapping, bool kSafe>(
          ReducerType<kRow, Accumulator, kWrapping, kSafe>) {
        // std's states are those of var, the row before it, and their joins are long code.
        constexpr std::size_t kJoining = kReducerRules[kRow].stat == Stat::std ? kRow - 1 : kRow;
        using Type = ReducerType<kJoining, Accumulator, kWrapping, kSafe>;
        using Own = BufferedStates<typename Type::template Reducer<typename Type::Lane, int64>>;
        kind = Own::kind();
        if constexpr (Type::kCanLeaveRange) kind.make_range_safe = Own::make_range_safe;
      });
  return kind;
}

StateBufferLayout::StateBufferLayout(const Problem& problem) {
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    const Fold& fold = problem.folds[i];
    offsets[i] = bytes;
    state_bytes[i] = problem.join ? static_cast<int64>(size_of(fold.accumulator))
                                  : state_kind(fold, problem.wrapping).bytes;
    bytes += state_array_bytes(problem.outputs, state_bytes[i]);
  }
}

}  // namespace axfold::detail
