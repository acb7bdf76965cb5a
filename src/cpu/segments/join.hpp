// The folder of batches for a traced join; see batch.hpp.
#pragma once

#include <vector>

#include "cpu/kernels/join_states.hpp"
#include "cpu/segments/gatherer.hpp"

namespace axfold::detail::cpu {

class JoinFolder {
 public:
  struct Kernels {
    Kernels(const BatchTiles& tiles, const Target& target, int64 levels, ScratchArena& arena);

    JoinKernels join;
    std::vector<StatePart> parts;
    std::vector<LaneConversion> conversions;  // for each part

    // Offsets in a worker's scratch.
    std::vector<int64> planes;  // for each part
    int64 stored = 0;
    int64 stack_levels = 0;
  };

  JoinFolder(const BatchTiles& tiles, const Kernels& kernels, const Call& call, std::byte* scratch);

  void fold(const Batch& batch);
  void finish(const Batch& batch);
  void save(const Batch& batch, const StateSlots& slots) const;
  void merge(std::span<const Merge> merges, int64 width, const StateSlots& slots);
  void finish(std::span<const Total> totals, int64 width, const StateSlots& slots);

 private:
  void join_slots(std::span<const Range> pairs, int64 width, const StateSlots& slots);
  template <class Owner>
  void fetch(std::span<const Owner> owners, int64 Owner::* slot, int64 width,
             const StateSlots& slots, int64 level);
  template <class Owner>
  void deliver(std::span<const Owner> owners, int64 width, bool is_empty);

  void join_after(int64 level, int64 lanes);
  void put(int64 level, int64 lanes) const;
  void copy_out(std::size_t part, int64 lanes, std::byte* to) const;
  [[nodiscard]] Lines lines_on(int64 level, std::size_t part) const;

  const Kernels& kernels_;
  const Call& call_;
  std::byte* scratch_;
  std::size_t parts_;
  StateSlots stack_;
  Gatherer gatherer_;
  JoinStates states_;
};

}  // namespace axfold::detail::cpu
