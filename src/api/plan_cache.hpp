// The plans of recent calls, so that a repeated call is neither checked nor planned again.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "axfold/expr_reduce.hpp"
#include "axfold/map.hpp"
#include "axfold/plan.hpp"
#include "axfold/rows.hpp"
#include "base/small_vector.hpp"

namespace axfold::detail {

// All that a plan depends on, as bytes. It holds no address and no scalar's or initial value, so a
// run must be given those; see run_options_of.
class PlanKey {
 public:
  // With `weak_weights`, the weights have no say in the results' types.
  PlanKey(std::span<const Request> requests, const View& input, const Options& options,
          bool weak_weights = false);
  PlanKey(std::span<const Request> requests, const Expr& input, const Options& options,
          bool weak_weights = false);
  PlanKey(const Exprs& operands, const Join& join, const ReduceOptions& options);
  PlanKey(const Expr& values, const MapOptions& options);
  PlanKey(RowOperation operation, const ViewOrExpr& input, const RowOptions& options);
  // Of a call that a framework keeps as text.
  PlanKey(std::string_view call, std::span<const View> arrays);

  // The library's own variables, which planning reads.
  void add_environment();

  [[nodiscard]] std::string_view bytes() const { return {bytes_.begin(), bytes_.size()}; }

 private:
  enum class Kind : std::uint8_t { array, expression, join, map, rows, text };

  template <class... Fields>
  void add(Fields... fields);
  template <class Range>
  void add_all(const Range& elements);
  void add_layout(const View& view);
  void add_settings(std::span<const Request> requests, const Options& options, bool weak_weights);
  void add_layout(const std::optional<View>& view);
  template <class AnyOptions>
  void add_slicing(const AnyOptions& options);
  void add_operands(std::span<const Expr> operands);
  // `input` is null unless it is an expression, with which they may share arrays.
  void add_options(const Expr* input,
                   std::initializer_list<const std::optional<ViewOrExpr>*> options);

  SmallVector<char, 1024> bytes_;
};

// Whether run_options_of would give anything but the defaults.
bool has_run_options(const Options& options);

// For a plan that was made from other options with the same key.
RunOptions run_options_of(const Options& options);
ReduceRunOptions run_options_of(const ReduceOptions& options);
RowRunOptions run_options_of(const RowOptions& options);

// The number of elements, or `limit` if there are more.
std::int64_t elements_up_to(std::int64_t limit, const Dims& shape);

// Forgets the plan that was used longest ago. It has no lock, which a fork could leave held: use it
// from one thread, or under the GIL.
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  // `make` may release the GIL.
  template <class Made, class Make>
  Made find_or_make(std::string_view key, const Make& make) {
    if (const AnyPlan* known = find(key)) return std::get<Made>(*known);
    Made made = make();
    insert(key, made);
    return made;
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  using AnyPlan = std::variant<Plan, ReducePlan, MapPlan, RowPlan>;

  struct Entry {
    std::string key;
    AnyPlan plan;
  };

  const AnyPlan* find(std::string_view key);
  void insert(std::string_view key, const AnyPlan& plan);

  std::size_t capacity_;
  std::list<Entry> entries_;  // the most recently used first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::uint64_t misses_ = 0;
};

// This thread's cache, if a call on such an input should use it; else null.
PlanCache* cache_for(Device device, const Dims& shape);

// Made from the arguments, unless that cache has it.
template <class Made, class... Arguments>
Made cached_plan(Device device, const Dims& shape, const Arguments&... arguments) {
  PlanCache* const plans = cache_for(device, shape);
  if (plans == nullptr) return Made(arguments...);
  PlanKey key(arguments...);
  key.add_environment();
  return plans->find_or_make<Made>(key.bytes(), [&] { return Made(arguments...); });
}

}  // namespace axfold::detail
