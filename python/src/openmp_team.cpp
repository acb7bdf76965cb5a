#include "openmp_team.hpp"

#include <thread>

namespace axfold::python {

OpenMpTeam::~OpenMpTeam() {
  is_ending_ = true;
  // A signal's handler may have forked, and a child has no team to wait for.
  if (started_in_ != 0 && started_in_ == getpid()) runtime_.end();
}

void OpenMpTeam::submit(std::function<void()> task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    has_tasks_ = true;
  }
  if (started_in_ != 0) return;
  started_in_ = getpid();
  // Of the usual size, since a smaller team would make the runtime end its other threads.
  runtime_.start([](void* team) { static_cast<OpenMpTeam*>(team)->serve(); }, this, 0);
}

void OpenMpTeam::serve() {
  while (!is_ending_) {
    if (!has_tasks_ || !mutex_.try_lock()) {
      std::this_thread::yield();
      continue;
    }
    std::unique_lock lock(mutex_, std::adopt_lock);
    if (tasks_.empty()) continue;
    const std::function<void()> task = std::move(tasks_.back());
    tasks_.pop_back();
    has_tasks_ = !tasks_.empty();
    lock.unlock();
    task();
  }
}

}  // namespace axfold::python
