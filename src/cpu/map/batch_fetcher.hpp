// Fetches the next batch of rows during all the passes over this one. Memory would otherwise idle
// in each pass but the first to read an input.
#pragma once

#include <vector>

#include "cpu/tiles/tile_spec.hpp"
#include "plan/map_problem.hpp"

namespace axfold::detail::cpu {

class BatchFetcher {
 public:
  // Which inputs to fetch, and how many bytes for each element of a chain.
  struct Plan {
    std::vector<std::size_t> inputs;
    int64 step = 0;
  };

  // `chains` run over each element. It has no inputs unless all that need fetching are dense rows.
  static Plan plan_for(const MapProblem& problem, int64 chains) {
    Plan plan;
    int64 bytes = 0;
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      const Operand& input = problem.inputs[i];
      const auto size = static_cast<int64>(size_of(input.dtype));
      if (input.is_index || bytes_spanned(input) <= kBytesInCache) continue;
      if (chains == 0 || input.kept.rank() > 1 ||
          input.kept.inner().stride != problem.length * size)
        return {};
      plan.inputs.push_back(i);
      bytes += size;
      plan.step = ceil_div(bytes, chains);
    }
    return plan;
  }

  BatchFetcher(const Plan& plan, const MapProblem& problem, const Call& call)
      : plan_(plan), problem_(problem), call_(call) {}

  void start(int64 first_row, int64 rows) {
    first_row_ = first_row, rows_ = rows;
    started_ = 0;
    end_ = nullptr;
  }

  // Turns to the next input, once the chains have fetched one.
  void advance() {
    if (upcoming.data < end_) return;
    upcoming.step = 0;
    if (started_ == plan_.inputs.size()) return;
    const std::size_t input = plan_.inputs[started_++];
    const int64 pitch = problem_.inputs[input].kept.inner().stride;
    upcoming = {displaced(call_.inputs[input], first_row_ * pitch), plan_.step};
    end_ = displaced(upcoming.data, rows_ * pitch);
  }

  Upcoming upcoming;

 private:
  const Plan& plan_;
  const MapProblem& problem_;
  const Call& call_;
  int64 first_row_ = 0;
  int64 rows_ = 0;
  std::size_t started_ = 0;  // of the plan's inputs
  const std::byte* end_ = nullptr;
};

}  // namespace axfold::detail::cpu
