// Runs of keys. One launch counts them, so that the results can be sized, and a second writes them.
#include "axfold/detail/gpu/keys/run_search.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/driver/runtime.hpp"
#include "gpu/input_access.hpp"

namespace axfold::detail::gpu {
namespace {

// The `Arguments` of source_for.
struct KeyArguments {
  RunSearch search;
  const void* keys;
  int64 stride;
  void* offsets = nullptr;
  void* unique_keys = nullptr;
};

std::string source_for(const View& keys, int warp_size) {
  const auto size = static_cast<int>(size_of(keys.dtype()));
  const int found = alignment_of(keys.data(), alignment_of(keys.byte_strides()[0], size));
  return text(
      "#include \"axfold/detail/gpu/keys/array_runs.hpp\"\n"
      "namespace axfold::detail::gpu {\n"
      "struct Arguments { RunSearch search; ArrayKeys<",
      source_name_of(keys.dtype()), ", ", found == size ? size : 1,
      "> keys; RunArrays arrays; };\n"
      "}\n"
      "extern \"C\" __global__ void __launch_bounds__(",
      kMaxBlockThreads, ", ", kResidentRunSearches,
      ")\n"
      "axfold_kernel(AXFOLD_GRID_CONSTANT axfold::detail::gpu::Arguments arguments) {\n"
      "  axfold::detail::gpu::find_run_starts<",
      warp_size,
      ">(arguments.search, arguments.keys, arguments.arrays);\n"
      "}\n");
}

}  // namespace

axfold::Runs find_runs(const View& keys, Stream stream) {
  const Device device = keys.device();
  const DeviceScope scope(device);
  if (is_being_captured(device, stream)) {
    fail(Error::Kind::value,
         "the stream is being captured in a graph, and the number of runs must be waited for; "
         "find the runs before the capture, and use their offsets in it");
  }
  KeyArguments arguments{
      {keys.size(), static_cast<int>(size_of(keys.dtype()))}, keys.data(), keys.byte_strides()[0]};
  RunSearch& search = arguments.search;
  require_a_grid(device, search.tiles, keys.size(), " keys");
  if (keys.size() > 0) check_accessible({device, stream}, keys.data(), "the keys");

  const Kernel& kernel =
      load_kernel(device, source_for(keys, card(device).warp_size), "runs of keys");
  const Buffer scratch(device, static_cast<std::size_t>(search.bytes()), stream);
  search.scratch = static_cast<uint64*>(scratch.data());
  const auto start = [&] {
    launch(kernel, {static_cast<int>(search.tiles), kMaxBlockThreads, search.shared_bytes()},
           std::as_bytes(std::span(&arguments, 1)), stream);
  };
  fill_with_zeros(device, search.scratch, static_cast<std::size_t>(search.zero_bytes()), stream);
  start();
  int64 count = 0;
  copy_and_wait(device, &count, search.total(), sizeof count, stream);

  axfold::Runs runs{Array({count}, keys.dtype(), device, stream),
                    Array({count + 1}, DType::int64, device, stream)};
  search.is_second_launch = true;
  arguments.offsets = runs.offsets.mutable_data();
  arguments.unique_keys = runs.keys.mutable_data();
  start();
  return runs;
}

}  // namespace axfold::detail::gpu
