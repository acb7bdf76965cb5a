#include "cpu/axes/lane_cursors.hpp"

#include <algorithm>

#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {

void LaneCursors::enter(int64 lane, int64 position) {
  const int64 left = run_from(walk_, position);
  cursors_[lane] = {sequence_ + walk_.offset(position), left, position + left};
}

bool LaneCursors::next(Block& block) {
  if (remaining_ == 0) return false;
  const int64 size = walk_.inner().stride;
  int64 count = remaining_;
  for (int64 lane = 0; lane < lanes_; ++lane) count = std::min(count, cursors_[lane].left);
  count = std::max<int64>(count & -kRowBatch, kRowBatch);

  for (int64 lane = 0; lane < lanes_; ++lane) {
    Cursor& cursor = cursors_[lane];
    int64 taken = count;
    rows_[lane] = cursor.at;
    if (cursor.left < count) {
      std::byte* rest = std::copy_n(cursor.at, cursor.left * size, seams_[lane]);
      taken -= cursor.left;
      enter(lane, cursor.end);
      std::copy_n(cursor.at, taken * size, rest);
      rows_[lane] = seams_[lane];
    }
    cursor.at += taken * size;
    cursor.left -= taken;
  }
  remaining_ -= count;
  block.rows = rows_;
  block.lanes = lanes_;
  block.positions = count;
  return true;
}

}  // namespace axfold::detail::cpu
