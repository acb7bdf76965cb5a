// Results on their way from a tile to an array.
#pragma once

#include "cpu/tiles/gather.hpp"
#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {

// Each line is one of the patch's lanes. It is stored a rectangle of even strides at a time.
inline void store_tile(Storer storer, std::byte* data, const Operand& out, const Patch& patch,
                       const Lines& lines, bool bypasses_caches = false) {
  for (int64 row = 0, rows = 0; row < patch.lanes; row += rows) {
    rows = std::min(patch.lanes - row, run_from(out.kept, patch.output + row));
    std::byte* const first = data + out.kept.offset(patch.output + row);
    for (int64 done = 0, count = 0; done < patch.positions; done += count) {
      count = std::min(patch.positions - done, run_from(out.reduced, patch.position + done));
      storer({first + out.reduced.offset(patch.position + done), rows, out.kept.inner().stride,
              count, out.reduced.inner().stride, bypasses_caches},
             {lines.data + row * lines.pitch + done * (lines.step / kStepElements), lines.pitch,
              lines.step, lines.ahead});
    }
  }
}

}  // namespace axfold::detail::cpu
