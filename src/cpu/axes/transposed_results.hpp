// Strips follow the input. Where the results lie the other way, as from a column-major array, each
// result of a strip is in another cache line, which it shares with those of other *sheets*: ranges
// of outputs that are Problem::sheet_outputs long.
#pragma once

#include <array>

#include "cpu/axes/schedule.hpp"

namespace axfold::detail::cpu {

// Puts the strips that share the results' cache lines one after another.
class StripOrder {
 public:
  StripOrder() = default;
  StripOrder(const Schedule& schedule, const Walk& results);

  int64 operator[](int64 index) const;

  // How many strips from this one on share lines.
  [[nodiscard]] int64 sharing(int64 index) const;

 private:
  int64 rows_ = 1;  // of strips: sheets, or else strips of whole sheets
  int64 per_row_ = 1;
  int64 together_ = 1;
};

// Collects such strips' results in a worker's scratch, and stores them by whole cache lines. Stored
// one by one, they would evict each other, above all where a size is a power of two.
class TransposedResults {
 public:
  TransposedResults(const Schedule& schedule, const Call& call, std::byte* scratch);
  TransposedResults(const TransposedResults&) = delete;
  TransposedResults& operator=(const TransposedResults&) = delete;

  // The call, with the scratch as its destinations.
  [[nodiscard]] const Call& call() const { return collecting_; }

  // These come before and after folding strips that share lines.
  void expect(Strip first, Strip last);
  void store() const;

 private:
  const Schedule& schedule_;
  const Call& given_;
  std::byte* scratch_;
  std::array<Destination, kMaxFolds> destinations_{};
  Call collecting_;
  Strip sheets_{};
  Strip within_{};  // each of those
};

}  // namespace axfold::detail::cpu
