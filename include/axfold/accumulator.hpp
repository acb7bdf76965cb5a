#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/expr.hpp"
#include "axfold/expr_reduce.hpp"
#include "axfold/options.hpp"

namespace axfold {

class Accumulator;

namespace detail {
class Subtrees;
AXFOLD_API Subtrees& subtrees_of(Accumulator& accumulator);
}  // namespace detail

// Reduces an array that comes in chunks along its first reduced axis, with the bits of a single
// call. A call that throws leaves it unchanged. Copies are independent.
//
// The states are on the latest chunk's device, in the order of its stream, which must outlive them.
class AXFOLD_API Accumulator {
 public:
  // The first chunk begins at index `start` of that axis. `where` and `weights` come with each
  // chunk; `out` and `workspace` are refused.
  explicit Accumulator(Stat stat, const Options& options = {}, std::int64_t start = 0);
  explicit Accumulator(const std::vector<Request>& requests, const Options& options = {},
                       std::int64_t start = 0);
  explicit Accumulator(const Join& join, const ReduceOptions& options = {}, std::int64_t start = 0);

  Accumulator(const Accumulator& other);
  Accumulator& operator=(const Accumulator& other);
  ~Accumulator();

  // Takes the next chunk, which may be empty. It differs from the others only in that axis's
  // length, its strides and its device. On a GPU it queues the work and waits for nothing, unless
  // the device or the stream is another than last time.
  void update(const View& chunk, const RunOptions& options = {});
  void update(const Expr& chunk, const RunOptions& options = {});
  // One for each of a join's operands.
  void update(const Exprs& operands, const RunOptions& options = {});

  // Takes over the chunks of an accumulator with the same options, which starts where this stops.
  void merge(const Accumulator& later);

  // The indices so far are those from start() up to, and not including, stop().
  [[nodiscard]] std::int64_t start() const;
  [[nodiscard]] std::int64_t stop() const;

  // Of the chunks so far, as if `where` left out the indices before start(). There is one for each
  // statistic or operand; `result` throws if there are several.
  [[nodiscard]] Array result() const;
  [[nodiscard]] std::vector<Array> results() const;

  // For statistics, not for a join. Any later version of axfold can read them, on any machine.
  [[nodiscard]] std::vector<std::byte> to_bytes() const;
  static Accumulator from_bytes(std::span<const std::byte> bytes);

 private:
  friend detail::Subtrees& detail::subtrees_of(Accumulator& accumulator);
  struct Implementation;

  std::unique_ptr<Implementation> implementation_;
};

}  // namespace axfold
