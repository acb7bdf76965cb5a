// Runs a call's tasks on a library's OpenMP threads. After each of that library's operators they
// spin for milliseconds, and would take the processors from axfold's own.
#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "axfold/executor.hpp"

namespace axfold::python {

// Functions of GNU's runtime, which others have too.
struct OpenMp {
  int (*max_threads)() = nullptr;
  void (*start)(void (*member)(void*), void* data, unsigned threads) = nullptr;
  void (*end)() = nullptr;
};

// The calling thread's team, from the first task until this is destroyed.
class OpenMpTeam final : public Executor {
 public:
  explicit OpenMpTeam(const OpenMp& runtime) : runtime_(runtime) {}
  OpenMpTeam(const OpenMpTeam&) = delete;
  OpenMpTeam& operator=(const OpenMpTeam&) = delete;
  ~OpenMpTeam() override;

  [[nodiscard]] int threads() const override { return runtime_.max_threads() - 1; }
  void submit(std::function<void()> task) override;

 private:
  void serve();

  const OpenMp& runtime_;
  pid_t started_in_ = 0;
  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
  std::unique_ptr<std::condition_variable> changed_;
  // Written under the mutex.
  std::atomic<bool> has_tasks_ = false;
  std::atomic<bool> is_ending_ = false;
};

}  // namespace axfold::python
