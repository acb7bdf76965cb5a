// What a process finds when it starts: the driver, the compiler, and what others left in the cache.
#include <array>
#include <cstdio>
#include <future>

#include "../tested_gpu.hpp"
#include "gpu/driver/disk_cache.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

class Process : public testing::Test {
 protected:
  // The probe's output. `settings` are for the shell, and override this test's own cache.
  [[nodiscard]] std::string probe(const std::string& settings = "",
                                  const std::string& arguments = "") const {
    const std::string command = text("AXFOLD_DEBUG=1 AXFOLD_CACHE_DIR=", cache, ' ', settings, ' ',
                                     fs::path(AXFOLD_PROBE), ' ', arguments, " 2>&1");
    FILE* pipe = popen(command.c_str(), "r");
    std::string output;
    for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
    EXPECT_EQ(pclose(pipe), 0) << output;
    return output;
  }

  void expect_compiles(const std::string& settings = "") const {
    const std::string output = probe(settings);
    EXPECT_TRUE(contains(output, text("using ", compiler)));
    EXPECT_TRUE(contains(output, "axfold: compiling small_kernel"));
    EXPECT_TRUE(contains(output, "result: 42"));
  }

  void expect_hits() const {
    const std::string output = probe();
    EXPECT_TRUE(contains(output, "found small_kernel in the disk cache"));
    EXPECT_FALSE(contains(output, "compiling"));
    EXPECT_FALSE(contains(output, text("using ", compiler)));
    EXPECT_TRUE(contains(output, "result: 42"));
  }

  const std::string compiler = on_hip() ? "hipRTC" : "NVRTC";
  const std::string compiler_variable = on_hip() ? "AXFOLD_HIPRTC" : "AXFOLD_NVRTC";
  const TemporaryDirectory root;
  const fs::path cache = root.path() / "cache";
};

TEST_F(Process, WithoutADriverHasNoGpuAndSaysWhy) {
  if (on_hip()) GTEST_SKIP() << "hides CUDA's driver";
  write_file(root.path() / "libcuda.so.1", "not a library");
  const std::string output = probe(text("LD_LIBRARY_PATH=", root.path(), ":\"$LD_LIBRARY_PATH\""));
  EXPECT_TRUE(contains(output, "devices: 0"));
  EXPECT_TRUE(contains(output, "device error: no CUDA driver"));
  EXPECT_TRUE(contains(output, "install NVIDIA's driver"));
}

TEST_F(Process, DoesNotLookPastAChosenCompiler) {
  expect_compiles();  // What another compiler has left in the cache does not count either.
  for (const std::string chosen : {"/missing/libnvrtc.so", "libm.so.6"}) {
    const std::string output = probe(compiler_variable + '=' + chosen);
    EXPECT_TRUE(contains(output, text("device error: ", compiler_variable, " names no usable ",
                                      compiler, " (", chosen)));
  }
}

TEST_F(Process, LogsLaunchesOnlyWhenDebugging) {
  EXPECT_TRUE(contains(probe(), text("axfold: launch small_kernel on ", tested_gpu())));
  const std::string quiet = probe("AXFOLD_DEBUG=0");
  EXPECT_FALSE(contains(quiet, "axfold:"));
  EXPECT_TRUE(contains(quiet, "result: 42"));
}

TEST_F(Process, RecompilesOnlyWhatIsMissingOrDamaged) {
  expect_compiles();
  expect_hits();
  const fs::path entry = files_in(cache).at(0);
  fs::resize_file(entry, fs::file_size(entry) / 2);
  expect_compiles();
  expect_hits();
}

TEST_F(Process, RecompilesAnEntryThatTheDriverRefuses) {
  expect_compiles();
  std::istringstream entry(read_file(files_in(cache).at(0)));
  std::string checksum;
  std::size_t key_length = 0;
  entry >> checksum >> key_length;
  const std::string key =
      entry.str().substr(static_cast<std::size_t>(entry.tellg()) + 1, key_length);
  gpu::DiskCache(cache).store(key, "neither a cubin nor PTX");
  ASSERT_EQ(files_in(cache).size(), 1U);
  expect_compiles();
  expect_hits();
}

TEST_F(Process, WorksWithAnUnusableCache) {
  write_file(cache, "a file in the directory's place");
  expect_compiles();
}

TEST_F(Process, SharesTheCacheWithOthersThatStartAtOnce) {
  std::array<std::future<std::string>, 4> outputs;
  for (auto& output : outputs) output = std::async(std::launch::async, [&] { return probe(); });
  for (auto& output : outputs) EXPECT_TRUE(contains(output.get(), "result: 42"));
  EXPECT_EQ(files_in(cache).size(), 1U);
  expect_hits();
}

TEST_F(Process, CachesInTheUsersDirectoryByDefault) {
  const std::string home = text("AXFOLD_CACHE_DIR= HOME=", root.path(), " XDG_CACHE_HOME=");
  expect_compiles(home);
  EXPECT_EQ(files_in(root.path() / ".cache" / "axfold").size(), 1U);
  expect_compiles(text(home, root.path() / "xdg"));
  EXPECT_EQ(files_in(root.path() / "xdg" / "axfold").size(), 1U);
}

// A driver of CUDA 12 turns down an installed NVRTC 13, which lets the search go on.
TEST_F(Process, SearchesForACompilerThatSuitsTheDriver) {
  if (!on_emulator() || on_hip()) GTEST_SKIP() << "needs a CUDA driver of a chosen version";
  const std::string settings = "AXFOLD_NVRTC= AXFOLD_EMULATOR_CUDA_VERSION=12";
  const std::string output = probe(settings);
  if (contains(output, "using NVRTC 12")) GTEST_SKIP() << "an NVRTC 12 is installed";
  EXPECT_TRUE(contains(output, "device error: found no usable NVRTC"));
  EXPECT_TRUE(contains(output, "nvidia-cuda-nvrtc-cu12"));

  const fs::path libraries = root.path() / "lib64";
  fs::create_directory(libraries);
  fs::create_symlink(detail::environment("AXFOLD_NVRTC"), libraries / "libnvrtc.so.12");
  EXPECT_TRUE(contains(probe(settings, text(libraries)), "result: 42"));
  for (const std::string& place : {text("CUDA_HOME=", root.path()), text("CUDA_PATH=", root.path()),
                                   text("LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\":", libraries)}) {
    SCOPED_TRACE(place);
    fs::remove_all(cache);
    expect_compiles(settings + ' ' + place);
  }
}

TEST_F(Process, RefusesAnOldDriver) {
  if (!on_emulator() || on_hip()) GTEST_SKIP() << "needs a CUDA driver of a chosen version";
  EXPECT_TRUE(contains(probe("AXFOLD_EMULATOR_CUDA_VERSION=11"),
                       "device error: the driver supports CUDA 11; install one for CUDA 12"));
}

class HipProcess : public Process {
 protected:
  void SetUp() override {
    if (!on_emulator() || !on_hip()) GTEST_SKIP() << "moves the emulated HIP runtime";
    const fs::path hiprtc = detail::environment("AXFOLD_HIPRTC");
    fs::create_directory(libraries);
    fs::copy_file(hiprtc.parent_path() / "hip" / "libamdhip64.so.6",
                  libraries / "libamdhip64.so.6");
    fs::create_symlink(hiprtc, libraries / "libhiprtc.so.6");
    if (!contains(probe(unset), "no HIP runtime")) GTEST_SKIP() << "ROCm is installed";
  }

  const fs::path libraries = root.path() / "lib";
  const std::string unset = "LD_LIBRARY_PATH= ROCM_PATH= AXFOLD_HIPRTC= ";
};

TEST_F(HipProcess, FindsRocmAndItsCompilerInRocmPath) {
  const std::string settings = text(unset, "ROCM_PATH=", root.path());
  expect_compiles(settings);
  fs::remove_all(cache);
  fs::remove(libraries / "libhiprtc.so.6");
  EXPECT_TRUE(contains(probe(settings), "device error: found no usable hipRTC"));
}

// As PyTorch's wheels have them: off the loader's path, and without a version.
TEST_F(HipProcess, TakesTheRuntimeThatIsLoadedAndTheCompilerBesideIt) {
  for (const char* name : {"libamdhip64.so", "libhiprtc.so"})
    fs::rename(libraries / text(name, ".6"), libraries / name);
  expect_compiles(text("AXFOLD_HIPRTC= LD_PRELOAD=", libraries / "libamdhip64.so"));
}

TEST_F(HipProcess, RefusesAnOldRuntime) {
  EXPECT_TRUE(contains(probe("AXFOLD_EMULATOR_HIP_VERSION=5"), "ROCm 5; expected ROCm 6 or later"));
}

}  // namespace
}  // namespace axfold::test
