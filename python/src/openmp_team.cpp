#include "openmp_team.hpp"

#include <utility>

#include "cpu/tasks/pool.hpp"

namespace axfold::python {

OpenMpTeam::~OpenMpTeam() {
  // A signal's handler may have forked, and the child would wait for the team forever.
  if (submitted_.empty() || forks_ != detail::cpu::forks()) return;
  next_ = &end_;
  next_.notify_all();
  runtime_.end();
}

void OpenMpTeam::submit(std::function<void()> task) {
  const bool is_first = submitted_.empty();
  Task& added = submitted_.emplace_front(Task{std::move(task), next_});
  while (!next_.compare_exchange_weak(added.earlier, &added)) {
  }
  if (!is_first) return next_.notify_one();
  forks_ = detail::cpu::forks();
  // Of the usual size, since a smaller team would make the runtime end its other threads.
  runtime_.start([](void* team) { static_cast<OpenMpTeam*>(team)->serve(); }, this, 0);
}

void OpenMpTeam::serve() {
  for (Task* task = next_; task != &end_; task = next_) {
    if (task == nullptr) {
      if (!detail::cpu::spin_until([&] { return next_ != nullptr; })) next_.wait(nullptr);
    } else if (next_.compare_exchange_weak(task, task->earlier)) {
      task->run();
    }
  }
}

}  // namespace axfold::python
