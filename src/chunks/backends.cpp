#include "plan/chunk_backends.hpp"

#include <algorithm>
#include <list>

namespace axfold::detail {
namespace {

constexpr std::size_t kMaxRemembered = 16;

template <class Made>
std::shared_ptr<Made> remembered(const Problem& problem,
                                 std::shared_ptr<Made> (*make)(const Problem&)) {
  thread_local std::list<std::pair<Problem, std::shared_ptr<Made>>> recent;
  const auto found =
      std::ranges::find_if(recent, [&](const auto& entry) { return entry.first == problem; });
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
  } else {
    recent.emplace_front(problem, make(problem));
    if (recent.size() > kMaxRemembered) recent.pop_back();
  }
  return recent.front().second;
}

bool is_on_cpu(const Problem& problem) { return problem.device.kind == Device::Kind::cpu; }

}  // namespace

std::shared_ptr<SubtreeBackend> subtree_backend(const Problem& problem) {
  return remembered(problem,
                    is_on_cpu(problem) ? cpu::make_subtree_backend : gpu::make_subtree_backend);
}

std::shared_ptr<StateBackend> state_backend(const Problem& problem) {
  return remembered(problem,
                    is_on_cpu(problem) ? cpu::make_state_backend : gpu::make_state_backend);
}

}  // namespace axfold::detail
