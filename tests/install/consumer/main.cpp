// A program that knows only the installed copy of axfold.
#include <axfold/axfold.hpp>

#include <array>
#include <vector>

namespace af = axfold;

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the test, as it should
int main() {
  const std::array values{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F};
  const af::View table(values.data(), {2, 3});
  if (af::sum(table, {.axes = {1}}).to_vector<float>() != std::vector{6.0F, 15.0F}) return 1;

  // The library's exception keeps its type on the way out.
  try {
    af::sum(table, {.axes = {2}});
  } catch (const af::Error& error) {
    return error.kind() == af::Error::Kind::axis ? 0 : 2;
  }
  return 3;
}
