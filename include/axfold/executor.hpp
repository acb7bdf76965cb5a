#pragma once

#include <functional>

#include "axfold/detail/host/export.hpp"

namespace axfold {

// A caller's thread pool, to run a CPU reduction on instead of axfold's own threads.
//
// The calling thread works too, and waits only for tasks that have started. So a task may start
// late or never, and a reduction may be called from inside the pool.
class AXFOLD_API Executor {
 public:
  virtual ~Executor() = default;

  // How many threads the pool has.
  [[nodiscard]] virtual int threads() const = 0;

  // Runs `task` at most once, on any thread. If it throws, the calling thread does the work.
  virtual void submit(std::function<void()> task) = 0;
};

}  // namespace axfold
