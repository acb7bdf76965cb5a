// The real hipRTC, which needs no GPU: the instructions that the library's options make it choose.
#include <cstdlib>

#include "../gpu_runtime/support.hpp"
#include "gpu/driver/hip/compiler.hpp"

namespace axfold::test {
namespace {

// `body` has `float* x` and `uint32* counter`.
std::string assembly_of(const std::string& target, const std::string& body) {
  const std::string source = R"(
#include "axfold/detail/core/operations.hpp"
#include "axfold/detail/gpu/portability.hpp"
using namespace axfold::detail;
extern "C" __global__ void axfold_kernel(float* x, uint32* counter) {)" +
                             body + '}';
  const TemporaryDirectory directory;
  const fs::path object = directory.path() / "kernel.o";
  const fs::path listing = directory.path() / "kernel.s";
  write_file(object, gpu::hip::Compiler(AXFOLD_REAL_HIPRTC).compile(target, source, "test"));
  EXPECT_EQ(std::system(text(fs::path(AXFOLD_OBJDUMP), " -d ", object, " >", listing).c_str()), 0);
  return read_file(listing);
}

class Hiprtc : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Hiprtc, testing::Values("gfx90a", "gfx1030"));

TEST_P(Hiprtc, FusesNoProductIntoASum) {
  const std::string code = assembly_of(GetParam(), "x[0] = x[1] * x[2] + x[3];");
  EXPECT_TRUE(contains(code, "v_mul_f32"));
  EXPECT_TRUE(contains(code, "v_add_f32"));
}

TEST_P(Hiprtc, RoundsQuotientsAndRootsCorrectlyAndKeepsSubnormals) {
  const std::string code = assembly_of(GetParam(), "x[0] = op::sqrt(x[1]) / x[2];");
  EXPECT_TRUE(contains(code, "v_div_fixup_f32"));
  EXPECT_TRUE(contains(code, "v_fma_f64"));
  EXPECT_FALSE(contains(code, "v_sqrt_f"));
  // A kernel that flushes subnormals switches them on around a division.
  EXPECT_FALSE(contains(code, "s_setreg"));
  EXPECT_FALSE(contains(code, "s_denorm_mode"));
}

TEST_P(Hiprtc, TheLastBlockInvalidatesItsCacheBeforeItReads) {
  const std::string code = assembly_of(GetParam(), R"(
      x[blockIdx.x] = 1;
      if (gpu::is_last_to_arrive(counter, 9)) x[9] = x[threadIdx.x];)");
  const std::size_t last_barrier = code.rfind("s_barrier");
  const std::size_t read = code.rfind("global_load");
  ASSERT_LT(code.find("global_store"), code.find("global_atomic_add"));
  ASSERT_LT(last_barrier, read);
  EXPECT_TRUE(contains(code.substr(last_barrier, read - last_barrier),
                       GetParam() == std::string("gfx90a") ? "buffer_wbinvl1" : "buffer_gl1_inv"));
}

TEST_P(Hiprtc, ReportsItsLog) {
  const auto compile = [] { assembly_of(GetParam(), "x[0] = undeclared_name;"); };
  EXPECT_TRUE(contains(error_of(Error::Kind::device, compile), "undeclared_name"));
}

}  // namespace
}  // namespace axfold::test
