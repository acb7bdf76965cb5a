#include "cpu/worker.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace axfold::detail::cpu {
namespace {

// Lanes that may settle are first looked at after this many positions, then at each doubling.
constexpr int64 kFirstLook = 64;

template <class Predicate>
bool holds_for_each_fold(const Schedule& schedule, const Predicate& predicate) {
  for (std::size_t fold = 0; fold < schedule.folds.size(); ++fold) {
    if (!predicate(fold)) return false;
  }
  return true;
}

}  // namespace

Worker::Worker(const Schedule& schedule, const Call& call, std::byte* scratch, int number)
    : schedule_(schedule),
      folds_(schedule.folds),
      call_(call),
      shared_(scratch),
      own_(scratch + number * schedule.worker_bytes),
      stager_(schedule, call, own_) {}

void Worker::fold_unit(int64 strip, int64 segment) const {
  if (settled_elsewhere(strip)) return;
  const auto [first, count] = schedule_.strip(strip);
  const int64 position = segment * schedule_.segment_length;
  const int64 length = std::min(schedule_.segment_length, schedule_.problem.length - position);
  const Patch patch{first, position, count, length, 0};
  const bool settled =
      schedule_.along ? fold_along(strip, segment, patch) : fold_across(strip, segment, patch);
  if (settled && schedule_.segments > 1) witness(strip).store(segment, std::memory_order_relaxed);
}

bool Worker::fold_across(int64 strip, int64 segment, Patch patch) const {
  bool settled = false;
  int64 done = 0;
  while (done < patch.positions && !settled) {
    const int64 end = schedule_.stops_early
                          ? std::min(std::max(2 * done, kFirstLook), patch.positions)
                          : patch.positions;
    if (settled_elsewhere(strip)) return false;
    fold_lanes(patch, done, end);
    done = end;
    settled = schedule_.stops_early && holds_for_each_fold(schedule_, [&](std::size_t fold) {
                return folds_[fold].vector.settled(top_level(fold, done), patch.lanes);
              });
  }

  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    const VectorLeaves& leaves = folds_[fold].vector;
    leaves.close(parameters(fold), stack(fold), patch.lanes, done);
    if (schedule_.segments > 1) {
      leaves.unpack(top_level(fold, done), patch.lanes, partial(fold, segment, patch.output));
    } else {
      leaves.finish(parameters(fold), top_level(fold, done), patch.lanes, patch.positions,
                    own_ + schedule_.results);
      store_results(fold, {patch.output, patch.lanes});
    }
  }
  return settled;
}

// The pieces' states wait on a second binary counter, of scalars.
bool Worker::fold_along(int64 strip, int64 segment, const Patch& patch) const {
  int64 sizes[std::bit_width(uint64{kMaxLaneLength})];
  int64 depth = 0;
  bool settled = false;
  for (Patch rest = patch; rest.positions > 0 && !settled;) {
    if (settled_elsewhere(strip)) return false;
    int64 size = fold_piece(rest, depth);
    rest.position += size;
    rest.positions -= size;
    while (depth > 0 && (sizes[depth - 1] == size || rest.positions == 0)) {
      const int64 left = sizes[--depth];
      size += left;
      for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
        const ScalarLeaves& leaves = folds_[fold].scalar;
        leaves.merge(parameters(fold), state(fold, depth), leaves.state_bytes, left, size);
      }
    }
    settled = schedule_.stops_early && holds_for_each_fold(schedule_, [&](std::size_t fold) {
                return folds_[fold].scalar.settled(state(fold, depth));
              });
    sizes[depth++] = size;
  }

  // The last state covers all positions, or is settled and so stands for them.
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    if (schedule_.segments > 1) {
      std::memcpy(partial(fold, segment, patch.output), state(fold, depth - 1),
                  static_cast<std::size_t>(folds_[fold].scalar.state_bytes));
    } else {
      finish_state(fold, state(fold, depth - 1), patch.output);
    }
  }
  return settled;
}

// Folds a subtree from the start of `rest`, or all of it if that is too short for vectors, into the
// scalar states at `depth`. Returns how many positions that was.
int64 Worker::fold_piece(Patch rest, int64 depth) const {
  const int64 lanes = schedule_.vector_lanes;
  if (rest.positions < lanes * kRowBatch) {
    if (schedule_.values) stager_.evaluate(rest);
    for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
      folds_[fold].scalar.fold(parameters(fold), stager_.line(rest, folds_[fold]),
                               state(fold, depth));
    }
    return rest.positions;
  }
  const auto fitting =
      static_cast<int64>(std::bit_floor(static_cast<uint64>(rest.positions / lanes)));
  const int64 chunk = std::min(fitting, schedule_.longest_chunk);
  fold_lanes({rest.output, rest.position, lanes, chunk, chunk}, 0, chunk);
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    const FoldKernels& kernels = folds_[fold];
    kernels.vector.unpack(top_level(fold, chunk), lanes, state(fold, depth));
    kernels.scalar.merge(parameters(fold), state(fold, depth), kernels.scalar.state_bytes, chunk,
                         lanes * chunk);
  }
  return lanes * chunk;
}

// Takes the stacks from `done` of the patch's positions to `end`.
void Worker::fold_lanes(const Patch& patch, int64 done, int64 end) const {
  while (done < end) {
    Patch rest{patch.output, patch.position + done, patch.lanes, end - done, patch.spacing};
    if (schedule_.fused != nullptr) {
      if (const Block block = stager_.in_place(rest); block.positions > 0) {
        schedule_.fused(parameters(0), block, done, stack(0));
        done += block.positions;
        continue;
      }
    }
    // Tiles end where batches do, so that the fused leaf can take over again.
    const int64 batch = schedule_.tile_positions % kRowBatch == 0 ? kRowBatch : kColumnBatch;
    rest.positions = std::min(rest.positions, schedule_.tile_positions - done % batch);
    for (int64 lane = 0; lane < patch.lanes; lane += schedule_.tile_lanes) {
      rest.output = patch.output + lane;
      rest.lanes = std::min(schedule_.tile_lanes, patch.lanes - lane);
      fold_tile(rest, done, lane);
    }
    done += rest.positions;
  }
}

void Worker::fold_tile(const Patch& patch, int64 done, int64 first_lane) const {
  Block block = stager_.evaluate(patch);
  if (block.positions > 0) {
    schedule_.fused_values(parameters(0), block, done, stack(0, first_lane));
    return;
  }
  std::optional<DType> staged;
  for (const std::size_t fold : schedule_.staging_order) {
    const DType accumulator = schedule_.problem.folds[fold].accumulator;
    if (staged != accumulator) block = stager_.tile(patch, folds_[fold]);
    staged = accumulator;
    folds_[fold].vector.fold(parameters(fold), block, done, stack(fold, first_lane));
    block.ahead = 0;
  }
}

void Worker::merge_segments(Strip strip) const {
  for (int64 i = 0; i < strip.count; ++i) merge_output(strip.first + i);
}

void Worker::merge_output(int64 output) const {
  const int64 settling =
      schedule_.stops_early ? witness(schedule_.strip_of(output)).load() : kNoWitness;
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    if (settling == kNoWitness) {
      folds_[fold].scalar.merge(parameters(fold), partial(fold, 0, output), schedule_.segment_bytes,
                                schedule_.segment_length, schedule_.problem.length);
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
  const ScalarLeaves& leaves = folds_[fold].scalar;
  const Destination& destination = call_.outputs[fold];
  alignas(kMaxResultBytes) std::byte result[kMaxResultBytes];
  leaves.finish(destination.parameters, state, schedule_.problem.length, result);
  leaves.store(result, 1, destination.data + destination.walk.offset(output), 0);
}

void Worker::store_results(std::size_t fold, Strip strip) const {
  const ScalarLeaves& leaves = folds_[fold].scalar;
  const Destination& destination = call_.outputs[fold];
  const auto [size, stride] = destination.walk.inner();
  for (int64 done = 0; done < strip.count;) {
    const int64 output = strip.first + done;
    const int64 count = std::min(strip.count - done, size - output % size);
    leaves.store(own_ + schedule_.results + done * leaves.result_bytes, count,
                 destination.data + destination.walk.offset(output), stride);
    done += count;
  }
}

bool Worker::settled_elsewhere(int64 strip) const {
  return schedule_.stops_early && schedule_.segments > 1 &&
         witness(strip).load(std::memory_order_relaxed) != kNoWitness;
}

std::atomic_ref<int64> Worker::witness(int64 strip) const {
  return std::atomic_ref(reinterpret_cast<int64*>(shared_ + schedule_.witnesses)[strip]);
}

const Parameters& Worker::parameters(std::size_t fold) const {
  return call_.outputs[fold].parameters;
}

Stack Worker::stack(std::size_t fold, int64 first_lane) const {
  const int64 state_bytes = folds_[fold].vector.state_bytes;
  return {own_ + folds_[fold].stack + first_lane * state_bytes,
          schedule_.stack_lanes * state_bytes};
}

std::byte* Worker::top_level(std::size_t fold, int64 length) const {
  const auto [data, level_stride] = stack(fold);
  return data +
         (static_cast<int64>(std::bit_width(static_cast<uint64>(length))) - 1) * level_stride;
}

std::byte* Worker::state(std::size_t fold, int64 depth) const {
  return own_ + folds_[fold].states + depth * folds_[fold].scalar.state_bytes;
}

std::byte* Worker::partial(std::size_t fold, int64 segment, int64 output) const {
  return shared_ + schedule_.partials + segment * schedule_.segment_bytes + folds_[fold].partials +
         output * folds_[fold].scalar.state_bytes;
}

}  // namespace axfold::detail::cpu
