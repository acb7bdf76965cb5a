// A stand-in for libcuda.so.1, with two devices. Work runs at once on the calling thread, unless
// its stream is being captured. Where the real driver might forgive a mistake, this one refuses.
#include "driver.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <source_location>
#include <span>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "grid.hpp"
#include "settings.hpp"

namespace axfold::emulator {
namespace {

using namespace detail::gpu::cuda;
using detail::text;

constexpr int kDevices = 2;
constexpr int kMultiprocessors = 3;

constexpr Status kInvalidValue = 1;
constexpr Status kInvalidDevice = 101;
constexpr Status kInvalidImage = 200;
constexpr Status kInvalidContext = 201;
constexpr Status kLaunchFailed = 719;
constexpr Status kForbiddenUnderCapture = 900;

struct Refusal {
  Status status;
  std::string reason;
};

template <class... Parts>
void require(bool condition, Status status, const Parts&... reason) {
  if (!condition) throw Refusal{status, text(reason...)};
}

enum class Memory { device, managed, pinned };

struct Allocation {
  std::shared_ptr<std::byte> data;
  std::size_t bytes;
  Memory kind;
  int device;
  bool from_graph;
};

struct Queue {
  int device;
  std::unique_ptr<Graph> capture;
  unsigned long long id;
};

struct Module {
  int device;
  Interface* kernel;
  unsigned shared_limit = 48 << 10;
};

struct State {
  std::mutex mutex;
  std::array<int, kDevices> ordinals{0, 1};  // a device's context and pool are pointers to these
  std::map<const std::byte*, Allocation> allocations;
  std::vector<std::unique_ptr<Module>> modules;
  int captures = 0;
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

// Plain data, since the driver is also called after a thread's destructors have run.
thread_local std::array<Handle, 16> contexts;
thread_local std::size_t context_depth = 0;
thread_local int capture_mode = 0;
thread_local std::array<char, 512> last_reason;

// Where this thread's calls are listed, by name.
thread_local std::string* trace = nullptr;

void record(std::source_location call = std::source_location::current()) {
  if (trace == nullptr) return;
  const std::string_view signature = call.function_name();
  const std::string_view before_parameters = signature.substr(0, signature.find('('));
  *trace += text(before_parameters.substr(before_parameters.find_last_of(": ") + 1), ' ');
}

template <class Body>
Status guarded(Body body, std::source_location call = std::source_location::current()) {
  record(call);
  const std::scoped_lock lock(state().mutex);
  try {
    body();
    return kSuccess;
  } catch (const Refusal& refusal) {
    std::snprintf(last_reason.data(), last_reason.size(), "%s", refusal.reason.c_str());
    return refusal.status;
  }
}

Status set(auto* result, auto value) {
  *result = value;
  return kSuccess;
}

int current_device() {
  require(context_depth > 0, kInvalidContext, "no context is current");
  return *static_cast<int*>(contexts[context_depth - 1]);
}

// Every capture counts as one in global mode.
void forbid_under_capture(const char* action) {
  require(state().captures == 0 || capture_mode == kRelaxedCapture, kForbiddenUnderCapture, action,
          " during a graph capture");
}

constexpr std::uintptr_t kLastDefaultStream = 2;  // null, legacy and per-thread

Graph* capture_of(Handle stream) {
  const int device = current_device();
  if (reinterpret_cast<std::uintptr_t>(stream) <= kLastDefaultStream) return nullptr;
  const auto* queue = static_cast<Queue*>(stream);
  require(queue->device == device, kInvalidValue, "the stream belongs to device ", queue->device);
  return queue->capture.get();
}

void enqueue(Handle stream, Work work) {
  if (Graph* graph = capture_of(stream)) {
    graph->push_back(std::move(work));
  } else {
    work();
  }
}

const Allocation* allocation_at(const void* pointer) {
  const auto* address = static_cast<const std::byte*>(pointer);
  const auto after = state().allocations.upper_bound(address);
  if (after == state().allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address < start + allocation.bytes ? &allocation : nullptr;
}

void require_inside_or_on_host(const void* pointer, std::size_t bytes) {
  const Allocation* block = allocation_at(pointer);
  require(block == nullptr ||
              static_cast<const std::byte*>(pointer) + bytes <= block->data.get() + block->bytes,
          kInvalidValue, bytes, " bytes at ", pointer, " run past the end of their allocation");
}

std::shared_ptr<std::byte> take(std::size_t bytes) {
  void* data = nullptr;
  require(posix_memalign(&data, 256, bytes) == 0, kOutOfMemory, "out of memory");
  return {static_cast<std::byte*>(data), std::free};
}

// A graph's memory is only addresses until the graph runs.
std::shared_ptr<std::byte> reserve(std::size_t bytes) {
  void* const data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(data != MAP_FAILED, kOutOfMemory, "out of memory");
  return {static_cast<std::byte*>(data), [bytes](std::byte* start) { munmap(start, bytes); }};
}

void* allocate(std::size_t bytes, Memory kind, Handle stream = nullptr) {
  const bool from_graph = capture_of(stream) != nullptr;
  if (!from_graph) forbid_under_capture("allocating");
  require(bytes > 0, kInvalidValue, "an allocation of no bytes");
  std::size_t taken = 0;
  for (const auto& [start, allocation] : state().allocations) taken += allocation.bytes;
  require(bytes <= memory_bytes() && taken <= memory_bytes() - bytes, kOutOfMemory,
          "out of memory");
  const std::shared_ptr<std::byte> owner = from_graph ? reserve(bytes) : take(bytes);
  state().allocations[owner.get()] = {owner, bytes, kind, current_device(), from_graph};
  enqueue(stream, [owner, bytes, from_graph] {
    if (from_graph) mprotect(owner.get(), bytes, PROT_READ | PROT_WRITE);
    fill_with_garbage(owner.get(), bytes);
  });
  return owner.get();
}

void release(void* data, Handle stream = nullptr) {
  const auto found = state().allocations.find(static_cast<std::byte*>(data));
  require(found != state().allocations.end(), kInvalidValue, "no allocation starts at ", data);
  if (capture_of(stream) == nullptr) {
    forbid_under_capture("freeing");
  } else {
    require(found->second.from_graph, kInvalidValue, "a graph frees what no graph allocated");
  }
  state().allocations.erase(found);
}

Interface* load(const void* image) {
  ImageHeader header{};
  std::memcpy(&header, image, sizeof header);
  require(header.magic == ImageHeader::kMagic, kInvalidImage,
          "the image is not from the emulator's compiler; set AXFOLD_NVRTC to that");
  std::string path = std::filesystem::temp_directory_path() / "axfold-emulated-XXXXXX";
  close(mkstemp(path.data()));
  std::ofstream(path, std::ios::binary)
      .write(static_cast<const char*>(image) + sizeof header,
             static_cast<std::streamsize>(header.bytes));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  unlink(path.c_str());
  if (library == nullptr) throw Refusal{kInvalidImage, dlerror()};
  return static_cast<Interface*>(dlsym(library, "axfold_emulated_kernel"));
}

int attribute_of(int attribute) {
  switch (attribute) {
    case kWarpSize: return static_cast<int>(warp_size());
    case kMultiprocessorCount: return kMultiprocessors;
    case kCapabilityMajor: return 9;
    case kCapabilityMinor: return 0;
    case kMostSharedBytes: return kMaxSharedBytes;
    default: throw Refusal{kInvalidValue, text("device attribute ", attribute, " is not emulated")};
  }
}

void read_pointer_attribute(const void* pointer, int attribute, void* value) {
  const Allocation* block = allocation_at(pointer);
  // The real driver promises nothing about memory that a graph has yet to map.
  if (block != nullptr && block->from_graph) block = nullptr;
  const auto is = [&](Memory kind) { return block != nullptr && block->kind == kind; };
  if (attribute == kPointerMemoryType) {
    set(static_cast<unsigned*>(value), !block               ? 0
                                       : is(Memory::pinned) ? kHostMemory
                                                            : kDeviceMemory);
  } else if (attribute == kPointerIsManaged) {
    set(static_cast<unsigned*>(value), is(Memory::managed));
  } else if (attribute == kPointerDeviceOrdinal) {
    set(static_cast<int*>(value), block ? block->device : -2);
  } else {
    require(attribute == kPointerOnDevice, kInvalidValue, "that attribute is not emulated");
    set(static_cast<const void**>(value), block ? pointer : nullptr);
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The emulator's own. Null ends the trace.
Status axfold_emulator_trace(std::string* names) { return set(&trace, names); }

// Devices and contexts

Status cuInit(unsigned) { return kSuccess; }
Status cuDriverGetVersion(int* version) { return set(version, 1000 * cuda_version()); }
Status cuGetErrorName(Status, const char** name) { return set(name, "emulated"); }
Status cuGetErrorString(Status, const char** meaning) { return set(meaning, last_reason.data()); }
Status cuDeviceGetCount(int* count) { return set(count, kDevices); }

Status cuDeviceGet(int* device, int index) {
  return index >= 0 && index < kDevices ? set(device, index) : kInvalidDevice;
}

Status cuDeviceGetName(char* name, int size, int) {
  std::snprintf(name, static_cast<std::size_t>(size), "axfold emulator, warps of %u", warp_size());
  return kSuccess;
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  return guarded([&] { *value = attribute_of(attribute); });
}

Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return guarded([&] {
    forbid_under_capture("making a context");
    *context = &state().ordinals.at(static_cast<std::size_t>(device));
  });
}

Status cuCtxGetCurrent(Handle* context) {
  record();
  return set(context, context_depth > 0 ? contexts[context_depth - 1] : nullptr);
}

Status cuCtxGetDevice(int* device) {
  return guarded([&] { *device = current_device(); });
}

Status cuCtxCreate_v2(Handle* context, unsigned, int device) {
  return cuCtxPushCurrent_v2(*context = new int(device));
}

Status cuCtxDestroy_v2(Handle context) {
  if (context_depth > 0 && contexts[context_depth - 1] == context) --context_depth;
  delete static_cast<int*>(context);
  return kSuccess;
}

Status cuCtxPushCurrent_v2(Handle context) {
  record();
  return set(&contexts.at(context_depth++), context);
}

Status cuCtxPopCurrent_v2(Handle* context) {
  record();
  return context_depth > 0 ? set(context, contexts[--context_depth]) : kInvalidContext;
}

// Streams and graphs

Status cuStreamCreate(Handle* stream, unsigned) {
  static unsigned long long last_id = 0;
  return guarded([&] { *stream = new Queue{current_device(), nullptr, ++last_id}; });
}

Status cuStreamDestroy_v2(Handle stream) {
  return guarded([&] { delete static_cast<Queue*>(stream); });
}

Status cuStreamSynchronize(Handle stream) {
  return guarded([&] {
    require(capture_of(stream) == nullptr, kForbiddenUnderCapture, "waiting for a captured stream");
    forbid_under_capture("waiting");
  });
}

Status cuThreadExchangeStreamCaptureMode(int* mode) {
  record();
  return set(mode, std::exchange(capture_mode, *mode));
}

Status cuStreamGetId(Handle stream, unsigned long long* id) {
  return guarded([&] {
    require(capture_of(stream) == nullptr, kForbiddenUnderCapture, "the id of a captured stream");
    *id = reinterpret_cast<std::uintptr_t>(stream) <= kLastDefaultStream
              ? 0
              : static_cast<Queue*>(stream)->id;
  });
}

Status cuStreamIsCapturing(Handle stream, int* capturing) {
  return guarded([&] { *capturing = capture_of(stream) != nullptr ? 1 : kNotCapturing; });
}

Status cuStreamBeginCapture_v2(Handle stream, int) {
  return guarded([&] {
    static_cast<Queue*>(stream)->capture = std::make_unique<Graph>();
    ++state().captures;
  });
}

Status cuStreamEndCapture(Handle stream, Graph** graph) {
  return guarded([&] {
    *graph = static_cast<Queue*>(stream)->capture.release();
    --state().captures;
  });
}

Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  return guarded([&] { *executable = new Graph(*graph); });
}

Status cuGraphLaunch(Graph* executable, Handle stream) {
  return guarded([&] {
    for (const Work& work : *executable) enqueue(stream, work);
  });
}

Status cuGraphDestroy(Graph* graph) {
  return guarded([&] { delete graph; });
}

Status cuGraphExecDestroy(Graph* executable) { return cuGraphDestroy(executable); }

// Memory

Status cuMemPoolCreate(Handle* pool, const PoolProperties* properties) {
  return guarded([&] {
    forbid_under_capture("making a pool");
    *pool = &state().ordinals.at(static_cast<std::size_t>(properties->device));
  });
}

Status cuMemPoolSetAttribute(Handle, int, void*) { return kSuccess; }
Status cuMemPoolTrimTo(Handle, std::size_t) { return kSuccess; }

Status cuMemAllocAsync(void** data, std::size_t bytes, Handle stream) {
  return guarded([&] { *data = allocate(bytes, Memory::device, stream); });
}

Status cuMemAllocFromPoolAsync(void** data, std::size_t bytes, Handle pool, Handle stream) {
  return guarded([&] {
    require(*static_cast<int*>(pool) == current_device(), kInvalidValue, "another device's pool");
    *data = allocate(bytes, Memory::device, stream);
  });
}

Status cuMemAlloc_v2(void** data, std::size_t bytes) {
  return guarded([&] { *data = allocate(bytes, Memory::device); });
}

Status cuMemAllocManaged(void** data, std::size_t bytes, unsigned) {
  return guarded([&] { *data = allocate(bytes, Memory::managed); });
}

Status cuMemAllocHost_v2(void** data, std::size_t bytes) {
  return guarded([&] { *data = allocate(bytes, Memory::pinned); });
}

Status cuMemFreeAsync(void* data, Handle stream) {
  return guarded([&] { release(data, stream); });
}

Status cuMemFree_v2(void* data) { return cuMemFreeAsync(data, nullptr); }
Status cuMemFreeHost(void* data) { return cuMemFreeAsync(data, nullptr); }

Status cuPointerGetAttributes(unsigned count, int* attributes, void** values, const void* pointer) {
  return guarded([&] {
    current_device();
    for (unsigned i = 0; i < count; ++i) read_pointer_attribute(pointer, attributes[i], values[i]);
  });
}

Status cuMemsetD8Async(void* data, unsigned char value, std::size_t bytes, Handle stream) {
  return guarded([&] {
    require(allocation_at(data) != nullptr, kInvalidValue, data, " is not device memory");
    require_inside_or_on_host(data, bytes);
    enqueue(stream, [=] { std::memset(data, value, bytes); });
  });
}

Status cuMemsetD32Async(unsigned* data, unsigned value, std::size_t count, Handle stream) {
  return guarded([&] {
    require_inside_or_on_host(data, count * sizeof value);
    enqueue(stream, [=] { std::fill_n(data, count, value); });
  });
}

Status cuMemcpyAsync(void* to, const void* from, std::size_t bytes, Handle stream) {
  return guarded([&] {
    require_inside_or_on_host(to, bytes);
    require_inside_or_on_host(from, bytes);
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  });
}

// Kernels

Status cuLibraryLoadData(Handle* module, const void* image, int*, void**, unsigned, int*, void**,
                         unsigned) {
  return guarded([&] {
    forbid_under_capture("loading a module");
    *module =
        state()
            .modules.emplace_back(std::make_unique<Module>(Module{current_device(), load(image)}))
            .get();
  });
}

Status cuLibraryGetKernel(Handle* function, Handle module, const char* name) {
  return std::string_view(name) == "axfold_kernel" ? set(function, module) : kInvalidValue;
}

Status cuKernelGetFunction(Handle* function, Handle kernel) { return set(function, kernel); }

Status cuKernelSetAttribute(int attribute, int value, Handle kernel, int /*device*/) {
  if (attribute != kKernelSharedLimit || value > int{kMaxSharedBytes}) return kInvalidValue;
  return set(&static_cast<Module*>(kernel)->shared_limit, static_cast<unsigned>(value));
}

Status cuLaunchKernelEx(const LaunchConfiguration* launch, Handle function, void**, void** extra) {
  return guarded([&] {
    const unsigned blocks = launch->blocks[0];
    const unsigned threads = launch->threads[0];
    const unsigned shared_bytes = launch->shared_bytes;
    const auto [device, kernel, shared_limit] = *static_cast<Module*>(function);
    require(device == current_device(), kInvalidContext, "the kernel is for device ", device);
    require(launch->blocks == std::array{blocks, 1U, 1U} &&
                launch->threads == std::array{threads, 1U, 1U} && extra != nullptr,
            kInvalidValue, "only one dimension, with arguments in a buffer, is emulated");
    require(blocks >= 1 && blocks < 1U << 31 && threads >= 1 && threads <= kMaxBlockThreads &&
                shared_bytes <= shared_limit,
            kInvalidValue, blocks, " blocks of ", threads, " threads with ", shared_bytes,
            " shared bytes are beyond the limits");
    const std::size_t bytes = *static_cast<std::size_t*>(extra[3]);
    require(bytes == kernel->argument_bytes, kInvalidValue, "the kernel takes ",
            kernel->argument_bytes, " bytes of arguments, not ", bytes);
    const auto* first = static_cast<const std::byte*>(extra[1]);
    const std::vector<std::byte> arguments(first, first + bytes);
    unsigned cluster = 1;
    for (const LaunchAttribute& given : std::span(launch->attributes, launch->attribute_count)) {
      if (given.attribute == kClusterDimensions) cluster = static_cast<unsigned>(given.value[0]);
    }
    require(cluster <= kMaxClusterBlocks && blocks % cluster == 0, kInvalidValue, blocks,
            " blocks make no clusters of ", cluster);
    enqueue(launch->stream, [=, kernel = kernel] {
      const std::string fault =
          run_grid({kernel, blocks, threads, shared_bytes, arguments.data(), cluster});
      require(fault.empty(), kLaunchFailed, fault);
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace axfold::emulator
