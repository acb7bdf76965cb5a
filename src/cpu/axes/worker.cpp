#include "cpu/axes/worker.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/interruption.hpp"
#include "cpu/axes/lane_cursors.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {
namespace {

// Lanes that may settle are first looked at after this many positions, then at each doubling.
constexpr int64 kFirstLook = 64;
// Results are a large share of the traffic of sequences up to this long.
constexpr int64 kShortSequence = 32;

// As many of `count` positions as the largest subtree that starts at `position` has.
int64 up_to_subtree(int64 position, int64 count) {
  return position == 0 ? count : std::min(count, position & -position);
}

template <class Predicate>
bool holds_for_each_fold(const Schedule& schedule, const Predicate& predicate) {
  for (std::size_t fold = 0; fold < schedule.kernels.folds.size(); ++fold) {
    if (!predicate(fold)) return false;
  }
  return true;
}

}  // namespace

Worker::Worker(const Schedule& schedule, const Call& call, std::byte* scratch, int number)
    : range_(call),
      schedule_(schedule),
      folds_(schedule.kernels.folds),
      call_(call),
      shared_(scratch),
      own_(scratch + number * schedule.scratch.worker_bytes),
      lanes_(schedule, call, own_) {}

Worker::~Worker() {
  if (schedule_.bypasses_caches) primitives_of(schedule_.tiles.target).fence();
}

void Worker::fold_unit(int64 strip, int64 split) const {
  if (settled_elsewhere(strip)) return;
  if (schedule_.arrangement == Arrangement::spread && strip < schedule_.strips.per_band) {
    return fold_spread(schedule_.strip(strip));
  }
  if (schedule_.arrangement == Arrangement::tables) return fold_tables(schedule_.strip(strip));
  const auto [first, count] = schedule_.strip(strip);
  const int64 position = split * schedule_.split_length;
  const int64 length = std::min(schedule_.split_length, schedule_.problem.length - position);
  const Patch patch{first, call_.first_position + position, count, length, 0};
  // Leaves read past a row, so the input's last rows need a copy, which a long strip is spared.
  const int64 inner = (count - schedule_.vector_lanes) & -schedule_.vector_lanes;
  if (schedule_.has_long_strips && first + count == schedule_.problem.outputs && inner > 0) {
    fold_across(strip, split, {first, patch.position, inner, length, 0});
    fold_across(strip, split, {first + inner, patch.position, count - inner, length, 0});
    return;
  }
  const bool settled =
      schedule_.along() ? fold_along(strip, split, patch) : fold_across(strip, split, patch);
  if (settled && schedule_.splits > 1) witness(strip).store(split, std::memory_order_relaxed);
}

bool Worker::fold_across(int64 strip, int64 split, const Patch& patch) const {
  prefetch_results({patch.output, patch.lanes});
  bool settled = false;
  int64 taken = schedule_.tiles.in_lines ? lanes_.fold_rows_as_lines(patch) : 0;
  for (int64 done = taken; done < patch.positions && !settled;) {
    const int64 end = schedule_.kernels.stops_early
                          ? std::min(std::max(2 * done, kFirstLook), patch.positions)
                          : patch.positions;
    if (settled_elsewhere(strip)) return false;
    taken = lanes_.fold(patch, done, end, taken);
    done = end;
    // Closing leaves the lower levels as they were, but a witness may well be counted twice.
    settled =
        schedule_.kernels.stops_early && holds_for_each_fold(schedule_, [&](std::size_t fold) {
          return folds_[fold].vector.settled(lanes_.close(fold, patch.lanes, taken), patch.lanes);
        });
  }

  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    const VectorLeaves& leaves = folds_[fold].vector;
    const std::byte* states = lanes_.close(fold, patch.lanes, taken);
    if (schedule_.splits > 1) {
      leaves.unpack(states, patch.lanes, partial(fold, split, patch.output));
    } else {
      finish_lanes(fold, states, {patch.output, patch.lanes});
    }
  }
  return settled;
}

// Those of short sequences are stored in a burst, which would otherwise wait for memory.
void Worker::prefetch_results(Strip strip) const {
  const Problem& problem = schedule_.problem;
  if (!schedule_.tiles.prefetches || problem.length > kShortSequence || problem.gives_states) {
    return;
  }
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    if (bypasses_caches(fold)) continue;
    const Destination& output = call_.outputs[fold];
    const std::byte* const first = output.data + output.walk.offset(strip.first);
    const int64 bytes = std::min(strip.count * output.walk.inner().stride, kPageBytes);
    for (int64 at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(displaced(first, at), 0, 2);
  }
}

// Each of `rows` goes in the first lane of a vector, and rows far from it in the others.
void Worker::fold_spread(Strip rows) const {
  const int64 width = schedule_.vector_lanes;
  const int64 length = schedule_.problem.length;
  const int64 stride = schedule_.leader.kept.inner().stride;
  Block block =
      block_of({Plane{nullptr, schedule_.element_bytes, schedule_.spread * stride}}, width, length);
  for (int64 row = 0; row < rows.count; ++row) {
    const int64 offset = (rows.first + row) * stride;
    block.re.data = call_.inputs[0] + offset;
    if (schedule_.kernels.differences) block.im.data = call_.inputs[1] + offset;
    lanes_.take(block, 0, row * width);
  }

  const int64 lanes = rows.count * width;
  std::byte* results = own_ + schedule_.scratch.results;
  const std::byte* states = lanes_.close(0, lanes, length);
  folds_[0].vector.finish(parameters(0), states, lanes, length, results);
  range_.check(folds_[0].vector, states, lanes);
  const int64 size = folds_[0].scalar.result_bytes;
  const int64 pitch = round_up(rows.count, schedule_.tiles.target.lanes_of_32_bits) * size;
  std::byte* by_lane = own_ + schedule_.scratch.ordered_results;
  schedule_.result_copiers.transpose({results, size, width * size}, rows.count, width, 0, by_lane,
                                     pitch);
  for (int64 lane = 0; lane < width; ++lane) {
    store_results(0, {rows.first + lane * schedule_.spread, rows.count}, by_lane + lane * pitch);
  }
}

// Each table starts a vector of lanes, so the results may have gaps to close.
void Worker::fold_tables(Strip strip) const {
  const int64 length = schedule_.problem.length;
  const int64 width = std::min(schedule_.leader.kept.inner().size, strip.count);
  const int64 padded = round_up(width, schedule_.vector_lanes);
  const int64 tables = strip.count / width;
  prefetch_results(strip);
  // Leaves read whole vectors, so the input's last outputs may need a copy.
  const int64 unit = tables > 1 ? width : schedule_.vector_lanes;
  int64 done = strip.count;
  while (done > 0 && !lanes_.fold_tables({strip.first, done})) done = (done - 1) / unit * unit;
  for (; done < strip.count; done += unit) {
    lanes_.fold({strip.first + done, 0, std::min(unit, strip.count - done), length, 0}, 0, length,
                0, done / unit * round_up(unit, schedule_.vector_lanes));
  }

  const std::byte* states = lanes_.close(0, tables * padded, length);
  if (padded == width) return finish_lanes(0, states, strip);
  if (schedule_.problem.gives_states) {
    for (int64 i = 0; i < tables; ++i, states += padded * folds_[0].vector.state_bytes) {
      finish_lanes(0, states, {strip.first + i * width, width});
    }
    return;
  }
  const int64 size = folds_[0].scalar.result_bytes;
  std::byte* results = own_ + schedule_.scratch.results;
  std::byte* ordered = own_ + schedule_.scratch.ordered_results;
  folds_[0].vector.finish(parameters(0), states, tables * padded, length, results);
  range_.check(folds_[0].vector, states, width, tables, padded);
  schedule_.tiles.target.copy_runs(
      {results, ordered + kRunSlack, width * size, tables, padded * size, 1, 0, 0, ordered, 0});
  store_results(0, strip, ordered);
}

// The pieces' states wait on a second binary counter, of scalars.
bool Worker::fold_along(int64 strip, int64 split, const Patch& patch) const {
  SubtreeStack waiting;
  bool settled = false;
  const auto for_each_state = [&](const auto& visit) {
    for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
      for (int64 i = 0; i < patch.lanes; ++i) visit(fold, i, folds_[fold].scalar.state_bytes);
    }
  };
  for (Patch rest = patch; rest.positions > 0 && !settled;) {
    if (settled_elsewhere(strip)) return false;
    const int64 nodes = schedule_.crossing ? schedule_.crossing->nodes_from(rest.position) : 0;
    Patch next = rest;
    if (nodes != 0) next.positions = std::min(rest.positions, bit_floor(std::abs(nodes)));
    const int64 size =
        nodes > 0 ? fold_nodes(next, waiting.depth()) : fold_piece(next, waiting.depth());
    rest.position += size;
    rest.positions -= size;
    waiting.push(size, rest.positions == 0, [&](int64 level, int64 left, int64 right) {
      for_each_state([&](std::size_t fold, int64 i, int64 bytes) {
        folds_[fold].scalar.merge(parameters(fold), state(fold, level) + i * bytes,
                                  patch.lanes * bytes, left, left + right);
      });
    });
    settled = schedule_.kernels.stops_early;
    for_each_state([&](std::size_t fold, int64 i, int64 bytes) {
      settled =
          settled && folds_[fold].scalar.settled(state(fold, waiting.depth() - 1) + i * bytes);
    });
  }

  // The last states cover all positions, or are settled and so stand for them.
  for_each_state([&](std::size_t fold, int64 i, int64 bytes) {
    const std::byte* last = state(fold, waiting.depth() - 1) + i * bytes;
    if (schedule_.splits > 1) {
      std::memcpy(partial(fold, split, patch.output + i), last, static_cast<std::size_t>(bytes));
    } else {
      finish_state(fold, last, patch.output + i);
    }
  });
  return settled;
}

// Folds a subtree from the start of `rest`, or all of it if that is too short for vectors, into the
// scalar states at `depth`. Returns how many positions that was.
int64 Worker::fold_piece(Patch rest, int64 depth) const {
  const int64 subtrees = schedule_.vector_lanes;
  const int64 outputs = rest.lanes;
  const int64 most = up_to_subtree(rest.position - call_.first_position, rest.positions);
  if (most < schedule_.shortest_vector_piece()) {
    for (int64 i = 0; i < outputs; ++i) {
      const Patch line{rest.output + i, rest.position, 1, most, 0};
      lanes_.loader().evaluate(line);
      for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
        const ScalarLeaves& leaves = folds_[fold].scalar;
        leaves.fold(parameters(fold), lanes_.loader().line(line, folds_[fold]),
                    state(fold, depth) + i * leaves.state_bytes);
      }
    }
    return most;
  }
  const int64 subtree = std::min(bit_floor(most / subtrees), schedule_.longest_subtree);
  const int64 lanes = subtrees * outputs;
  const bool rows = schedule_.problem.pattern == Pattern::rows;
  const Patch patch{rest.output, rest.position, lanes, subtree, subtree};
  int64 taken = 0;
  if (schedule_.tiles.in_lines && subtree >= kLineBatch) {
    lanes_.fold_lines({rest.output, rest.position, outputs, subtrees * subtree, 0}, subtree);
    taken = subtree;
  } else if (schedule_.tiles.in_lines) {
    for (int64 i = 0; i < outputs; ++i) {
      const Patch one{rest.output + i, rest.position, subtrees, subtree, subtree};
      taken = lanes_.fold(one, 0, subtree, 0, i * subtrees);
    }
  } else if (schedule_.gathers && schedule_.reading == Reading::fused && !schedule_.short_runs &&
             schedule_.leader.reduced.rank() > 1) {
    LaneCursors cursors(schedule_.leader, call_.inputs[0], patch);
    for (Block block{}; cursors.next(block);) taken = lanes_.take(block, taken);
  } else {
    taken = lanes_.fold(patch, 0, subtree, 0);
  }
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    const FoldKernels& kernels = folds_[fold];
    const int64 bytes = kernels.scalar.state_bytes;
    kernels.vector.unpack(lanes_.close(fold, lanes, taken), lanes, state(fold, depth));
    for (int64 i = 0; i < outputs; ++i) {
      std::byte* first = state(fold, depth) + i * (rows ? subtrees : 1) * bytes;
      kernels.scalar.merge(parameters(fold), first, (rows ? 1 : outputs) * bytes, subtree,
                           subtrees * subtree);
      if (rows && i > 0) std::copy_n(first, bytes, state(fold, depth) + i * bytes);
    }
  }
  return subtrees * subtree;
}

// The same, from nodes.
int64 Worker::fold_nodes(const Patch& rest, int64 depth) const {
  const Crossing& crossing = *schedule_.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  const int64 size = bit_floor(up_to_subtree(rest.position, rest.positions));
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    const ScalarLeaves& leaves = folds_[fold].scalar;
    std::byte* nodes = node_at(schedule_, folds_[fold], shared_, rest.output, rest.position);
    leaves.merge(parameters(fold), nodes, leaves.state_bytes, crossing.node_length, size);
    std::memcpy(state(fold, depth), nodes, static_cast<std::size_t>(leaves.state_bytes));
  }
  checkpoint(size);
  return size;
}

void Worker::merge_splits(Strip strip) const {
  for (int64 i = 0; i < strip.count; ++i) merge_output(strip.first + i);
}

void Worker::merge_output(int64 output) const {
  const int64 settling = schedule_.kernels.stops_early
                             ? witness(schedule_.strips.index_of(output)).load()
                             : kNoWitness;
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    if (settling == kNoWitness) {
      folds_[fold].scalar.merge(parameters(fold), partial(fold, 0, output),
                                schedule_.scratch.split_bytes, schedule_.split_length,
                                schedule_.problem.length);
    }
    finish_state(fold, partial(fold, settling == kNoWitness ? 0 : settling, output), output);
  }
}

void Worker::finish_empty() const {
  for (int64 output = 0; output < schedule_.problem.outputs; ++output) {
    for (std::size_t fold = 0; fold < folds_.size(); ++fold) finish_state(fold, nullptr, output);
  }
}

void Worker::finish_state(std::size_t fold, const std::byte* state, int64 output) const {
  checkpoint(schedule_.splits);
  const ScalarLeaves& leaves = folds_[fold].scalar;
  if (schedule_.problem.gives_states && state != nullptr) {
    std::copy_n(state, leaves.state_bytes, given_state(fold, output));
    return;
  }
  const Destination& destination = call_.outputs[fold];
  alignas(kMaxResultBytes) std::byte result[kMaxResultBytes];
  leaves.finish(destination.parameters, state, schedule_.problem.length, result);
  if (state != nullptr) range_.check(leaves, state);
  leaves.store(result, 1, destination.data + destination.walk.offset(output), 0);
}

// Whole vectors of results go straight to the destination, if they can.
void Worker::finish_lanes(std::size_t fold, const std::byte* states, Strip strip) const {
  const FoldKernels& kernels = folds_[fold];
  if (schedule_.problem.gives_states) {
    return kernels.vector.unpack(states, strip.count, given_state(fold, strip.first));
  }
  const Destination& destination = call_.outputs[fold];
  const int64 length = schedule_.problem.length;
  int64 done = 0;
  if (kernels.finishes_in_place && !bypasses_caches(fold) &&
      destination.walk.inner().stride == kernels.scalar.result_bytes) {
    done = std::min(strip.count, run_from(destination.walk, strip.first)) &
           -kernels.values.vector_lanes;
    kernels.vector.finish(parameters(fold), states, done, length,
                          destination.data + destination.walk.offset(strip.first));
  }
  if (done < strip.count) {
    std::byte* results = own_ + schedule_.scratch.results;
    kernels.vector.finish(parameters(fold), states + done * kernels.vector.state_bytes,
                          strip.count - done, length, results);
    store_results(fold, {strip.first + done, strip.count - done}, results);
  }
  range_.check(kernels.vector, states, strip.count);
}

void Worker::store_results(std::size_t fold, Strip strip, const std::byte* results) const {
  const FoldKernels& kernels = folds_[fold];
  const Destination& destination = call_.outputs[fold];
  const int64 stride = destination.walk.inner().stride;
  for (int64 done = 0, count = 0; done < strip.count; done += count) {
    const int64 output = strip.first + done;
    const std::byte* from = results + done * kernels.scalar.result_bytes;
    std::byte* to = destination.data + destination.walk.offset(output);
    count = std::min(strip.count - done, run_from(destination.walk, output));
    if (kernels.storer != nullptr && count >= kStepElements) {
      kernels.storer({to, 1, 0, count, stride, bypasses_caches(fold)},
                     {from, 0, kStepElements * kernels.scalar.result_bytes, 0});
    } else {
      kernels.scalar.store(from, count, to, stride);
    }
  }
}

bool Worker::bypasses_caches(std::size_t fold) const {
  const auto [run, stride] = call_.outputs[fold].walk.inner();
  return schedule_.bypasses_caches && folds_[fold].storer != nullptr &&
         run >= kShortestStreamedLine &&
         stride == static_cast<int64>(size_of(schedule_.problem.folds[fold].result));
}

bool Worker::settled_elsewhere(int64 strip) const {
  return schedule_.kernels.stops_early && schedule_.splits > 1 &&
         witness(strip).load(std::memory_order_relaxed) != kNoWitness;
}

std::atomic_ref<int64> Worker::witness(int64 strip) const {
  return std::atomic_ref(reinterpret_cast<int64*>(shared_ + schedule_.scratch.witnesses)[strip]);
}

const Parameters& Worker::parameters(std::size_t fold) const {
  return call_.outputs[fold].parameters;
}

std::byte* Worker::state(std::size_t fold, int64 depth) const {
  return own_ + folds_[fold].states +
         depth * schedule_.strips.width * folds_[fold].scalar.state_bytes;
}

std::byte* Worker::given_state(std::size_t fold, int64 output) const {
  return call_.outputs[fold].data + output * folds_[fold].scalar.state_bytes;
}

std::byte* Worker::partial(std::size_t fold, int64 split, int64 output) const {
  return shared_ + schedule_.scratch.partials + split * schedule_.scratch.split_bytes +
         folds_[fold].partials + output * folds_[fold].scalar.state_bytes;
}

}  // namespace axfold::detail::cpu
