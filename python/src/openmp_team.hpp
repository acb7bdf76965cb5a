// Runs a call's tasks on a library's OpenMP threads. After each of that library's operators they
// spin for milliseconds, and would take the processors from axfold's own.
#pragma once

#include <atomic>
#include <forward_list>
#include <functional>

#include "axfold/executor.hpp"

namespace axfold::python {

// Functions of GNU's runtime, which others have too.
struct OpenMp {
  int (*max_threads)() = nullptr;
  void (*start)(void (*member)(void*), void* data, unsigned threads) = nullptr;
  void (*end)() = nullptr;
};

// The calling thread's team, from the first task until this is destroyed. Only that thread submits.
class OpenMpTeam final : public Executor {
 public:
  explicit OpenMpTeam(const OpenMp& runtime) : runtime_(runtime) {}
  OpenMpTeam(const OpenMpTeam&) = delete;
  OpenMpTeam& operator=(const OpenMpTeam&) = delete;
  ~OpenMpTeam() override;

  [[nodiscard]] int threads() const override { return runtime_.max_threads() - 1; }
  void submit(std::function<void()> task) override;

 private:
  struct Task {
    std::function<void()> run;
    Task* earlier = nullptr;
  };

  void serve();

  const OpenMp& runtime_;
  unsigned forks_ = 0;
  // Tasks wait on a stack without a lock. None is freed or pushed twice, so a pop meets no ABA.
  std::forward_list<Task> submitted_;
  std::atomic<Task*> next_ = nullptr;
  Task end_;  // ends the threads' work
};

}  // namespace axfold::python
