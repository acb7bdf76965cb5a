#include "cpu/tiles/gather.hpp"

#include <algorithm>

namespace axfold::detail::cpu {

void gather(const Target& target, const Gathering& where, const Stretch& lines,
            const Stretch& along) {
  const Walk& walk = along.walk;
  const int64 element_bytes = walk.inner().stride;
  for (int64 done = 0; done < along.count;) {
    const int64 index = along.first + done;
    const int64 length = std::min(along.count - done, run_from(walk, index));
    const Walk::Axis runs = runs_from(walk, index, along.count - done);
    const int64 offset = walk.offset(index);
    for (int64 line = 0, count = 0; line < lines.count; line += count) {
      count = std::min(lines.count - line, run_from(lines.walk, lines.first + line));
      target.copy_runs({where.data + (offset + lines.walk.offset(lines.first + line)), where.limit,
                        length * element_bytes, runs.size, runs.stride, count,
                        lines.walk.inner().stride, where.ahead,
                        where.to + line * where.pitch + done * element_bytes, where.pitch});
    }
    done += runs.size * length;
  }
}

}  // namespace axfold::detail::cpu
