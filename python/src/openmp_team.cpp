#include "openmp_team.hpp"

#include <tuple>

#include "cpu/tasks/pool.hpp"

namespace axfold::python {

OpenMpTeam::~OpenMpTeam() {
  if (started_in_ == 0) return;
  // A signal's handler may have forked. In the child, even destroying this would wait for the team.
  if (started_in_ != getpid()) {
    std::ignore = changed_.release();
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  changed_->notify_all();
  runtime_.end();
}

void OpenMpTeam::submit(std::function<void()> task) {
  if (!changed_) changed_ = std::make_unique<std::condition_variable>();
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    has_tasks_ = true;
  }
  if (started_in_ != 0) return changed_->notify_one();
  started_in_ = getpid();
  // Of the usual size, since a smaller team would make the runtime end its other threads.
  runtime_.start([](void* team) { static_cast<OpenMpTeam*>(team)->serve(); }, this, 0);
}

void OpenMpTeam::serve() {
  const auto has_news = [&] { return has_tasks_ || is_ending_; };
  while (true) {
    detail::cpu::spin_until(has_news);
    if (is_ending_) return;
    std::unique_lock lock(mutex_);
    changed_->wait(lock, has_news);
    if (is_ending_) return;
    const std::function<void()> task = std::move(tasks_.back());
    tasks_.pop_back();
    has_tasks_ = !tasks_.empty();
    lock.unlock();
    task();
  }
}

}  // namespace axfold::python
