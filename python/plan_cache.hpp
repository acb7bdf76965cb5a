// The plans of recent calls, so that a repeated call is neither checked nor planned again.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "axfold/plan.hpp"
#include "plan/problem.hpp"

namespace axfold::python {

// All that a plan depends on, as bytes. It holds no address and no initial value.
class PlanKey {
 public:
  // With `weak_weights`, the weights have no say in the results' types.
  PlanKey(std::span<const Request> requests, const View& input, const Options& options,
          bool weak_weights);

  [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  template <class T>
  void add(T value);
  void add_dims(const Dims& dims);
  void add_layout(const View& view);

  // A shape and strides for each input, the axes, and room for the rest.
  std::array<char, (2 * detail::kMaxInputs + 1) * sizeof(Dims) + 256> bytes_;
  std::size_t size_ = 0;
};

// Forgets the plan that was used longest ago. The GIL is its lock, which a fork cannot leave held.
class PlanCache {
 public:
  static constexpr std::size_t kCapacity = 512;

  std::optional<Plan> find(const PlanKey& key);
  void insert(const PlanKey& key, const Plan& plan);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    std::string key;
    Plan plan;
  };

  std::list<Entry> entries_;  // the most recently used first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::uint64_t misses_ = 0;
};

}  // namespace axfold::python
