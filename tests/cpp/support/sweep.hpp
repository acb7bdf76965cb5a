// Tests of many cases, cut into one slice for each GoogleTest shard so that shards take equal time.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "support/device.hpp"
#include "support/random.hpp"

namespace axfold::test {

inline constexpr std::int64_t kEvery = std::numeric_limits<std::int64_t>::max();

class Sweep : public testing::TestWithParam<int> {
 public:
  static int slices() {
    const char* shards = std::getenv("GTEST_TOTAL_SHARDS");  // NOLINT(concurrency-mt-unsafe)
    return shards == nullptr ? 1 : std::stoi(shards);
  }

 protected:
  // This slice's part of a seeded sample of the items.
  template <class T>
  static std::vector<T> share_of(const std::vector<T>& items, Budget budget) {
    std::vector<T> share;
    for (const std::size_t index : share_of_indices(items.size(), budget)) {
      share.push_back(items[index]);
    }
    return share;
  }

  static std::vector<std::size_t> share_of_indices(std::size_t count, Budget budget) {
    std::vector<std::size_t> order(count);
    for (std::size_t i = 0; i < count; ++i) order[i] = i;
    Random(base_seed()).shuffle(order);
    std::vector<std::size_t> share;
    for (std::int64_t i = GetParam(); i < std::min(std::ssize(order), budget.here());
         i += slices()) {
      share.push_back(order[static_cast<std::size_t>(i)]);
    }
    return share;
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class
#define AXFOLD_SWEEP_SUITE(Suite) \
  class Suite : public Sweep {};  \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Range(0, Sweep::slices()))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace axfold::test
