// The plans of recent calls, so that a repeated call is neither checked nor planned again.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "axfold/expr_reduce.hpp"
#include "axfold/plan.hpp"

namespace axfold::python {

// All that a plan depends on, as bytes. It holds no address and no initial value. The keys of
// expressions and of a join go after it.
class PlanKey {
 public:
  // `input` is null for an expression. With `weak_weights`, the weights have no say in the results'
  // types.
  PlanKey(std::span<const Request> requests, const View* input, const Options& options,
          bool weak_weights);
  explicit PlanKey(const ReduceOptions& options);

  [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  enum class Kind : std::uint8_t { array, expression, join };

  template <class T>
  void add(T value);
  void add_dims(const Dims& dims);
  void add_layout(const View& view);

  // A shape and strides for the input, the mask, the weights and the offsets; the axes; and room
  // for the rest.
  std::array<char, (2 * 4 + 1) * sizeof(Dims) + 256> bytes_;
  std::size_t size_ = 0;
};

// Forgets the plan that was used longest ago. The GIL is its lock, which a fork cannot leave held.
class PlanCache {
 public:
  static constexpr std::size_t kCapacity = 512;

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
  using AnyPlan = std::variant<Plan, ReducePlan>;

  struct Entry {
    std::string key;
    AnyPlan plan;
  };

  const AnyPlan* find(std::string_view key);
  void insert(std::string_view key, const AnyPlan& plan);

  std::list<Entry> entries_;  // the most recently used first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::uint64_t misses_ = 0;
};

}  // namespace axfold::python
