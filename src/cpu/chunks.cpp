// The CPU's side of accumulators. Each piece of a chunk is an ordinary reduction.
#include <algorithm>
#include <map>

#include "axfold/array.hpp"
#include "base/float_environment.hpp"
#include "base/interruption.hpp"
#include "cpu/backend.hpp"
#include "cpu/kernels/scalar.hpp"
#include "cpu/tasks/subtree_tasks.hpp"
#include "cpu/tasks/threads.hpp"
#include "plan/chunk_backends.hpp"
#include "plan/parts.hpp"
#include "plan/states.hpp"

namespace axfold::detail::cpu {
namespace {

std::byte* as_bytes(char* buffer) { return reinterpret_cast<std::byte*>(buffer); }

// A back end, and the problem that must outlive it.
struct Planned {
  explicit Planned(Problem given) : problem(std::move(given)), backend(make_backend(problem)) {}

  Problem problem;
  std::unique_ptr<Backend> backend;
};

// For a problem whose results are states.
std::vector<Destination> destinations_on(char* buffer, const StateBufferLayout& layout,
                                         int64 outputs, const Call& call) {
  std::vector<Destination> destinations(call.outputs.size());
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    destinations[i].data = as_bytes(buffer) + layout.offsets[i];
    destinations[i].walk.append({outputs, layout.state_bytes[i]});
    destinations[i].parameters = call.outputs[i].parameters;
  }
  return destinations;
}

class CpuSubtrees final : public SubtreeBackend {
 public:
  explicit CpuSubtrees(const Problem& chunk)
      : chunk_(chunk), layout_(chunk), joiner_(make_state_backend(states_problem(chunk))) {
    for (const Operand& input : chunk.inputs) {
      position_bytes_ += chunk.outputs * static_cast<int64>(size_of(input.dtype));
    }
  }

  void run(const Call& call, std::span<const Subtree> subtrees) override {
    const SubtreeTasks tasks(subtrees, choose_threads(chunk_), position_bytes_, layout_.bytes);
    const bool slices = std::ranges::all_of(chunk_.inputs, can_be_sliced);
    std::map<int64, Planned>& parts = tasks.pieces_are_threaded() ? threaded_parts_ : parts_;
    for (const Subtree& piece : tasks.pieces()) {
      if (parts.contains(piece.length)) continue;
      Problem part = part_of(chunk_, 1, piece.length, slices);
      if (!tasks.pieces_are_threaded()) part.max_threads = 1;
      parts.try_emplace(piece.length, std::move(part));
    }
    const DefaultFloatEnvironment environment;
    tasks.run(
        call.executor, [&](const Subtree& piece) { fold(parts.at(piece.length), call, piece); },
        [&](char* left, const char* right, int64 length) {
          joiner_->join(call, {{{left, length}, {right, length}}, 0, 2}, left);
        });
  }

 private:
  void fold(const Planned& part, const Call& call, const Subtree& subtree) const {
    const Walk& order = call.outputs[0].walk;
    if (order.rank() == 1) return fold_into(subtree.buffer, part, call, subtree);
    // The outputs are folded in the order of the input's memory.
    const Array unordered({layout_.bytes}, DType::uint8);
    auto* const states = static_cast<char*>(unordered.mutable_data());
    fold_into(states, part, call, subtree);
    for (std::size_t i = 0; i < chunk_.folds.size(); ++i) {
      const int64 offset = layout_.offsets[i];
      const int64 bytes = layout_.state_bytes[i];
      const StateKind kind =
          chunk_.join ? StateKind{} : state_kind(chunk_.folds[i], chunk_.wrapping);
      AnyState state{};
      for (int64 output = 0; output < chunk_.outputs; ++output) {
        checkpoint(1);
        const int64 place = order.offset(output);
        if (chunk_.join) {
          std::copy_n(states + offset + output * bytes, bytes,
                      subtree.buffer + offset + place * bytes);
        } else {
          kind.get(states + offset, chunk_.outputs, output, state);
          kind.put(subtree.buffer + offset, chunk_.outputs, place, state);
        }
      }
    }
  }

  void fold_into(char* buffer, const Planned& part, Call call, const Subtree& subtree) const {
    const std::vector<Destination> states = destinations_on(buffer, layout_, chunk_.outputs, call);
    call.outputs = states;
    aim_at(chunk_, part.problem, subtree.first, call);
    part.backend->run(call);
  }

  Problem chunk_;
  StateBufferLayout layout_;
  int64 position_bytes_ = 0;
  std::shared_ptr<StateBackend> joiner_;
  // By length.
  std::map<int64, Planned> parts_;
  std::map<int64, Planned> threaded_parts_;
};

class StatisticStates final : public StateBackend {
 public:
  explicit StatisticStates(const Problem& problem) : outputs_(problem.outputs), layout_(problem) {
    for (const Fold& fold : problem.folds) {
      kinds_.push_back(state_kind(fold, problem.wrapping));
      leaves_.push_back(scalar_leaves(fold, problem.wrapping));
    }
  }

  void join(const Call& /*call*/, const Chain& chain, char* to) override {
    constexpr int64 kCachedOutputs = 1024;
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      for (int64 first = 0; first < outputs_; first += kCachedOutputs) {
        const int64 offset = layout_.offsets[i];
        checkpoint(kCachedOutputs * chain.count);
        Chain::Link joined = chain.links[0];
        for (int64 link = 1; link < chain.count; ++link) {
          const Chain::Link& left = chain.is_on_left(link) ? chain.links[link] : joined;
          const Chain::Link& right = chain.is_on_left(link) ? joined : chain.links[link];
          kinds_[i].join(left.buffer + offset, right.buffer + offset, to + offset, outputs_, first,
                         std::min(first + kCachedOutputs, outputs_), {left.length, right.length});
          joined = {to, left.length + right.length};
        }
      }
    }
  }

  void finish(const Call& call, const char* buffer, int64 origin, int64 length) override {
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      const Destination& destination = call.outputs[i];
      for (int64 output = 0; output < outputs_; ++output) {
        checkpoint(1);
        AnyState state;  // NOLINT(cppcoreguidelines-pro-type-member-init): read only if set
        alignas(kMaxResultBytes) std::byte result[kMaxResultBytes];
        if (length > 0) {
          kinds_[i].get(buffer + layout_.offsets[i], outputs_, output, state);
          kinds_[i].shift(state.bytes, origin);
        }
        leaves_[i].finish(destination.parameters, as_bytes(state.bytes), length, result);
        leaves_[i].store(result, 1, destination.data + destination.walk.offset(output), 0);
      }
    }
  }

 private:
  int64 outputs_;
  StateBufferLayout layout_;
  std::vector<StateKind> kinds_;
  std::vector<ScalarLeaves> leaves_;
};

// A traced join's states are values, so joining them is a reduction of two, and finishing of one.
class TracedStates final : public StateBackend {
 public:
  explicit TracedStates(const Problem& problem) : pairs_(problem), layout_(problem) {}

  void join(const Call& call, const Chain& chain, char* to) override {
    const Array room({2, layout_.bytes}, DType::uint8);
    auto* const pair = static_cast<char*>(room.mutable_data());
    const auto states = destinations_on(to, layout_, pairs_.problem.outputs, call);
    Call joining = reading(pair, call);
    joining.outputs = states;
    for (int64 link = 1; link < chain.count; ++link) {
      const int64 side = chain.is_on_left(link) ? 0 : 1;
      std::copy_n(chain.links[link].buffer, layout_.bytes, pair + side * layout_.bytes);
      std::copy_n(link == 1 ? chain.links[0].buffer : to, layout_.bytes,
                  pair + (1 - side) * layout_.bytes);
      pairs_.backend->run(joining);
    }
  }

  void finish(const Call& call, const char* buffer, int64 /*origin*/, int64 length) override {
    Problem problem = part_of(pairs_.problem, 1, 1, true);
    problem.length = std::min<int64>(length, 1);
    Planned(std::move(problem)).backend->run(length > 0 ? reading(buffer, call) : call);
  }

 private:
  [[nodiscard]] Call reading(const char* buffer, Call call) const {
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      call.inputs[i] = reinterpret_cast<const std::byte*>(buffer) + layout_.offsets[i];
    }
    return call;
  }

  Planned pairs_;
  StateBufferLayout layout_;
};

}  // namespace

std::shared_ptr<SubtreeBackend> make_subtree_backend(const Problem& problem) {
  return std::make_shared<CpuSubtrees>(problem);
}

std::shared_ptr<StateBackend> make_state_backend(const Problem& problem) {
  if (problem.join) return std::make_shared<TracedStates>(problem);
  return std::make_shared<StatisticStates>(problem);
}

}  // namespace axfold::detail::cpu
