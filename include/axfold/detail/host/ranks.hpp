// One reduction over the shares of many processes. The library knows the protocol; whoever links to
// MPI supplies the two collectives that it needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "axfold/detail/host/subtrees.hpp"

namespace axfold::detail {

class AXFOLD_API Ranks {
 public:
  // Buffers are whole units, whose number fits in an int.
  static constexpr std::size_t kUnitBytes = 1024;

  // Leaves the join of two buffers in `right`. It is associative, does not commute, and throws
  // nothing.
  using Combine = std::function<void(const char* left, char* right)>;

  virtual ~Ranks() = default;

  // Every rank's number, in order. A scan would do, but Open MPI's goes from rank to rank.
  virtual std::vector<std::int64_t> gather(std::int64_t number) = 0;

  // Combines every rank's buffer in order, into `all` on the root, or everywhere without one.
  virtual void reduce(std::span<const char> own, std::span<char> all, const Combine& combine,
                      std::optional<int> root) = 0;

  int rank = 0;
  int size = 1;
};

// fold_share(locate) makes an accumulator that is located by `locate`, gives it this rank's share,
// and returns its subtrees. Where the result is wanted, those become all ranks', and finish() is
// called. If any rank throws, or two differ in their settings, form or root, every rank throws.
AXFOLD_API void reduce_across(Ranks& ranks, std::optional<int> root,
                              const std::function<Subtrees&(const Subtrees::Locate&)>& fold_share,
                              const std::function<void()>& finish);

}  // namespace axfold::detail
