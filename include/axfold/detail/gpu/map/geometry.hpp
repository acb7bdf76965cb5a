// How the elements of a map or a row operation are dealt to threads.
//
// A *team* of lanes takes one node of a row, and a warp's teams take the same node of
// neighbouring rows. Consecutive warps take those rows' nodes in order.
#pragma once

#include "axfold/detail/gpu/index_map.hpp"

namespace axfold::detail::gpu {

// What a kernel is compiled for.
struct MapShape {
  int warp_size = 32;
  int team = 1;
  int vector = 1;   // elements of one load or store
  int vectors = 1;  // for each lane; a power of two if a row operation has several nodes
  // Whether a vector is one position of neighbouring rows. Their teams then share the loads, and a
  // lane's positions follow each other. Otherwise a team's lanes take a row's vectors in turn.
  bool is_across = false;
  bool has_tail = false;  // whether a row may end within a vector
  // Whether rows of results may start anywhere. Then a team is a warp, and a vector has 16 bytes.
  bool realigns = false;
  // Row operations: a row's nodes, rounded up to a power of two, those of a subtree that a block
  // folds alone, and whether several blocks share the row.
  int nodes = 1;
  int local_nodes = 1;
  bool is_clustered = false;
  int spilled = 0;  // of a lane's values, those that it keeps in shared memory
  // A team takes 2^band_levels consecutive rows in turn, where it also sums their columns.
  int band_levels = 0;
  int slot_numbers = 2;  // the most that warps exchange at once
  bool is_full = false;  // whether steps may take it that rows fill their nodes and bands

  [[nodiscard]] AXFOLD_INLINE constexpr int node() const { return team * vectors * vector; }
  [[nodiscard]] AXFOLD_INLINE constexpr int teams() const { return warp_size / team; }
  // Of a vector.
  [[nodiscard]] AXFOLD_INLINE constexpr int rows() const { return is_across ? vector : 1; }
  [[nodiscard]] AXFOLD_INLINE constexpr int positions() const { return is_across ? 1 : vector; }
};

// Pieces of the leading input that later blocks will read, in the order in which they will.
struct Lookahead {
  static constexpr int kPieceBytes = 512;

  const char* data = nullptr;
  IndexMap<2> offsets{};
  int32 pieces = 0;
  int32 for_each_block = 0;
  int64 lead = 0;
};

// What it is told when it is launched.
struct MapGeometry {
  int64 rows = 0;
  int64 length = 0;
  Divisor nodes;  // of a row; the last few may be empty
  double eps = 0;
  Lookahead ahead{};       // for clusters, too few of which fit the GPU to keep its memory busy
  int32 spill_offset = 0;  // in shared memory
};

// A row operation's shared memory has two mailboxes of cluster.hpp, and then two sets of slots for
// each team.
inline constexpr int kMailboxBytes = 16;

}  // namespace axfold::detail::gpu
