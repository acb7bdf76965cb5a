// The real NVRTC, which needs no GPU.
#include "gpu/driver/cuda/compiler.hpp"
#include "gpu/driver/embedded_headers.hpp"
#include "small_kernel.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

using gpu::cuda::Compiler;

constexpr int kFutureCard = 990;
constexpr int kFutureDriver = 99;

Compiler compiler_for(int architecture, int driver = kFutureDriver) {
  return {AXFOLD_REAL_NVRTC, architecture, driver};
}

TEST(Nvrtc, CompilesEveryEmbeddedHeaderToACubin) {
  std::string source;
  for (const char* name : gpu::embedded_headers().names)
    source += text("#include \"", name, "\"\n");
  EXPECT_TRUE(contains(source, "axfold/detail/reducers/sum.hpp"));
  EXPECT_TRUE(compiler_for(90).compile(source + kernel_source(""), "all").starts_with("\177ELF"));
}

TEST(Nvrtc, GivesANewerCardPtxWithExactArithmetic) {
  const std::string ptx = compiler_for(kFutureCard)
                              .compile(kernel_source(R"(
      float* x = reinterpret_cast<float*>(words);
      x[0] = sqrtf(x[1] * x[2] + x[3]) / x[4];)"),
                                       "arithmetic");
  for (const char* instruction : {"mul.rn.f32", "add.rn.f32", "sqrt.rn.f32", "div.rn.f32"}) {
    EXPECT_TRUE(contains(ptx, instruction));
  }
}

TEST(Nvrtc, IsRefusedByAnOlderDriverOrCard) {
  EXPECT_TRUE(contains(error_of(Error::Kind::device, [] { compiler_for(90, 11); }), "this driver"));
  EXPECT_TRUE(contains(error_of(Error::Kind::device, [] { compiler_for(20); }), "sm_20"));
}

TEST(Nvrtc, TheCacheKeyFollowsTheCardTheDriverAndTheHeaders) {
  EXPECT_NE(Compiler::cache_key(80, 13), Compiler::cache_key(90, 13));
  EXPECT_NE(Compiler::cache_key(90, 12), Compiler::cache_key(90, 13));
  EXPECT_TRUE(contains(Compiler::cache_key(90, 13), gpu::embedded_headers().digest));
}

}  // namespace
}  // namespace axfold::test
