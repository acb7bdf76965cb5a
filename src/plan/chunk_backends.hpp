// What accumulators need from each kind of device.
#pragma once

#include <memory>
#include <span>

#include "axfold/detail/core/subtree.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// For a problem that is a whole chunk, and gives states. It serves one thread.
class SubtreeBackend {
 public:
  virtual ~SubtreeBackend() = default;

  // Fills the buffers of subtrees that cover the chunk. Of each destination only the parameters and
  // the walk are set, which gives an output's place in a buffer.
  virtual void run(const Call& call, std::span<const Subtree> subtrees) = 0;
};

// For a problem that `states_problem` made. It serves one thread.
class StateBackend {
 public:
  virtual ~StateBackend() = default;

  // `to` may be the buffer of the first link.
  virtual void join(const Call& call, const Chain& chain, char* to) = 0;

  // Writes contiguous results from the states of `length` positions, of which the first is
  // `origin`. With none, the buffer is not read.
  virtual void finish(const Call& call, const char* buffer, int64 origin, int64 length) = 0;
};

// The one that this thread made for an equal problem, if that was recent.
std::shared_ptr<SubtreeBackend> subtree_backend(const Problem& problem);
std::shared_ptr<StateBackend> state_backend(const Problem& problem);

namespace cpu {
std::shared_ptr<SubtreeBackend> make_subtree_backend(const Problem& problem);
std::shared_ptr<StateBackend> make_state_backend(const Problem& problem);
}  // namespace cpu

namespace gpu {
std::shared_ptr<SubtreeBackend> make_subtree_backend(const Problem& problem);
std::shared_ptr<StateBackend> make_state_backend(const Problem& problem);
}  // namespace gpu

}  // namespace axfold::detail
