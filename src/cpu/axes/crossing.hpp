// Sequences that run across memory, as that of a transposed array does: they are made of lines, and
// it is neighbouring lines that lie side by side. Lanes walk neighbouring lines in step, and leave
// *nodes*, the states of aligned subtrees, which are then folded in the sequence's order.
//
// A few lines would not fill the lanes, and options and expressions come only as tiles. Such lines
// are copied apart, a block at a time, and each is folded along its length.
#pragma once

#include <optional>

#include "cpu/kernels/kernels.hpp"

namespace axfold::detail::cpu {

struct Schedule;

// Lanes in step do much for each row, which shows where it is narrower.
inline constexpr int64 kWideRowBytes = 256;

struct Crossing {
  // Nothing if the problem is not of this kind, or its lines are too few or too short.
  static std::optional<Crossing> of(const Schedule& schedule, int64 wanted_tasks);

  // How many positions from this one on have nodes; or, negated, how many have none.
  [[nodiscard]] int64 nodes_from(int64 position) const;
  // Whether each starts with a batch of its sequence, so that lanes in step need no skew.
  [[nodiscard]] bool has_aligned_lines() const { return line_length % kColumnBatch == 0; }

  int64 lines;  // that lie side by side
  int64 line_length;
  int64 node_length;
  // At each multiple of this position is a *seam*: the next line is not read with this one, so no
  // node spans the two.
  int64 seam_spacing;

  // In step, those lines may be of several axes, kept ones too. These walks take all lines of all
  // sequences, `lines` adjacent ones at a time, to their offsets and their first elements' numbers.
  Walk line_offsets;
  Walk line_starts;
  Walk rows;  // from the start of a line, on into the next

  int64 copied;    // how many positions of each line have nodes; 0 unless lines are copied apart
  int64 block;     // how many of those are copied at a time
  bool is_loaded;  // whether a TileLoader copies them

  // A task is a piece of each line of a band.
  int64 band_width;
  int64 bands;
  int64 piece_length;
  int64 pieces;
  int64 tasks;

  // A worker's scratch has its lanes' pieces if they go in step, a tile, then levels of a band's
  // states.
  int64 pitch;
  int64 tile_bytes;
  int64 level_bytes;
  int64 worker_bytes;
  int64 scratch;  // its offset
};

// For Crossing::of. The first two take one array, and the second only a few lines close together.
std::optional<Crossing> in_step(const Schedule& schedule, int64 wanted_tasks);
std::optional<Crossing> in_dense_blocks(const Schedule& schedule, int64 wanted_tasks);
std::optional<Crossing> in_loaded_blocks(const Schedule& schedule, int64 wanted_tasks);
int64 shortest_node(const Schedule& schedule);

// Comes before any unit of work. `shared` is the whole call's scratch.
void write_nodes(const Schedule& schedule, const Call& call, std::byte* shared, int worker,
                 int64 task);
void write_nodes_in_step(const Schedule& schedule, const Call& call, std::byte* shared,
                         std::byte* own, int64 task);
void write_nodes_of_blocks(const Schedule& schedule, const Call& call, std::byte* shared,
                           std::byte* own, int64 task);

// The node of a fold that starts at `position`.
std::byte* node_at(const Schedule& schedule, const FoldKernels& kernels, std::byte* shared,
                   int64 output, int64 position);

}  // namespace axfold::detail::cpu
