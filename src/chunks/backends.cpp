#include "plan/chunk_backends.hpp"

#include <algorithm>
#include <list>
#include <tuple>

namespace axfold::detail {
namespace {

constexpr std::size_t kMaxRemembered = 16;

bool same_walk(const Walk& a, const Walk& b) {
  bool same = a.rank() == b.rank();
  for (int axis = 0; same && axis < a.rank(); ++axis) {
    same = a[axis].size == b[axis].size && a[axis].stride == b[axis].stride;
  }
  return same;
}

bool same_operand(const Operand& a, const Operand& b) {
  return a.dtype == b.dtype && a.is_index == b.is_index && same_walk(a.kept, b.kept) &&
         same_walk(a.reduced, b.reduced);
}

bool same_fold(const Fold& a, const Fold& b) {
  return a.reducer == b.reducer && a.accumulator == b.accumulator && a.result == b.result;
}

bool same_problem(const Problem& a, const Problem& b) {
  const auto plain_parts = [](const Problem& p) {
    return std::tie(p.device, p.outputs, p.length, p.wrapping, p.has_mask, p.max_threads, p.leader,
                    p.values, p.join);
  };
  return plain_parts(a) == plain_parts(b) && std::ranges::equal(a.folds, b.folds, same_fold) &&
         std::ranges::equal(a.inputs, b.inputs, same_operand);
}

template <class Made>
std::shared_ptr<Made> remembered(const Problem& problem,
                                 std::shared_ptr<Made> (*make)(const Problem&)) {
  thread_local std::list<std::pair<Problem, std::shared_ptr<Made>>> recent;
  const auto found = std::ranges::find_if(
      recent, [&](const auto& entry) { return same_problem(entry.first, problem); });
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
