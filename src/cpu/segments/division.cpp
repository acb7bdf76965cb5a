#include "cpu/segments/division.hpp"

namespace axfold::detail::cpu {

Division::Division(const Segments& segments, int64 outputs, int64 length, int64 band,
                   int64 max_width, int threads, int64 longest_span)
    : segments(segments),
      length(length),
      threads(threads),
      strips(outputs, band, std::min(band, max_width)),
      span(longest_span) {
  if (threads > 1) {
    const int64 wanted = threads * kTasksPerThread;
    shares = ceil_div(wanted, strips.count);
    tasks = std::min(strips.count, wanted) * shares;
  }
  if (shares > 1) span = std::clamp(bit_floor(length / shares), kShortestSpan, span);
  if (length > span) slots_per_strip = 2 * (length / span + 1);
}

}  // namespace axfold::detail::cpu
