// Runs encoded calls for XLA, on its threads and its stream, and without Python. The structs are
// the parts of its foreign function interface that this reads, which versions 0.1 and later share.
#include <array>
#include <cstdint>
#include <string>

#include "base/fail.hpp"
#include "base/float_environment.hpp"
#include "base/large_blocks.hpp"
#include "call_parts.hpp"
#include "encoded_call.hpp"

namespace axfold::python {
namespace xla {

// Each starts with its own size, and a list of extensions.
struct Header {
  std::size_t size;
  const void* extensions = nullptr;
};

struct Version {
  Header header;
  int major_number;
  int minor_number;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

struct Extension {
  static constexpr int kAsksForMetadata = 1;

  std::size_t size;
  int type;
  const Extension* next;
  Metadata* metadata;
};

struct Failure {
  Header header;
  const char* message;
  int code;
};

template <class Answer>
struct Query {
  Header header;
  void* context;
  Answer answer;
};

// Each function gives an error, or null.
struct Api {
  Header header;
  Version version;
  const void* internals;
  void* (*make_error)(Failure*);
  std::array<const void*, 3> before_stream;
  void* (*stream)(Query<void*>*);
  std::array<const void*, 12> before_device;
  void* (*device)(Query<std::int32_t>*);
};

struct Buffer {
  Header header;
  int dtype;
  void* data;
  std::size_t rank;
  const std::int64_t* shape;
};

struct Buffers {
  Header header;
  std::size_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Attributes {
  static constexpr int kText = 4;

  Header header;
  std::size_t count;
  const int* kinds;
  const Text* const* names;
  const Text* const* items;
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace xla

namespace {

DType dtype_numbered(int number) {
  using enum DType;
  constexpr std::pair<int, DType> kNumbers[]{
      {1, boolean},      {2, int8},          {3, int16},      {4, int32},     {5, int64},
      {6, uint8},        {7, uint16},        {8, uint32},     {9, uint64},    {10, float16},
      {11, float32},     {12, float64},      {15, complex64}, {16, bfloat16}, {18, complex128},
      {19, float8_e5m2}, {20, float8_e4m3fn}};
  for (const auto& [known, dtype] : kNumbers) {
    if (known == number) return dtype;
  }
  detail::fail(Error::Kind::type, "XLA's type ", number, " is not one of axfold's");
}

std::vector<View> views_of(const xla::Buffers& buffers, Device device) {
  std::vector<View> views;
  for (const xla::Buffer* buffer : std::span(buffers.items, buffers.count)) {
    views.push_back(View::from_bytes(buffer->data, dtype_numbered(buffer->dtype),
                                     std::span(buffer->shape, buffer->rank), device));
  }
  return views;
}

void run(const xla::CallFrame& frame, Device device, Stream stream) {
  const detail::DefaultFloatEnvironment environment;  // XLA's threads flush subnormals
  if (frame.attributes.count != 1 || frame.attributes.kinds[0] != xla::Attributes::kText)
    detail::fail(Error::Kind::value, "the one attribute must be the text of a call");
  const xla::Text& text = *frame.attributes.items[0];
  const std::vector<View> arrays = views_of(frame.arguments, device);
  const std::vector<View> outs = views_of(frame.results, device);
  for (const View& out : outs) {
    const std::size_t bytes = static_cast<std::size_t>(out.size()) * size_of(out.dtype());
    if (device == Device::cpu()) detail::prefer_huge_pages(out.mutable_data(), bytes);
  }
  EncodedCall call({text.data, text.size}, arrays);
  call.take_types(outs);
  call.plan().run(outs, stream, nullptr);
}

template <Device::Kind kKind>
void* handle(const xla::CallFrame* frame) try {
  if (const auto* extension = static_cast<const xla::Extension*>(frame->header.extensions);
      extension != nullptr && extension->type == xla::Extension::kAsksForMetadata) {
    extension->metadata->version = {{sizeof(xla::Version)}, 0, 1};
    extension->metadata->traits = 0;
    return nullptr;
  }
  xla::Query<void*> stream{{sizeof stream}, frame->context, nullptr};
  xla::Query<std::int32_t> gpu{{sizeof gpu}, frame->context, 0};
  if (kKind != Device::Kind::cpu) {
    if (void* error = frame->api->stream(&stream)) return error;
    if (void* error = frame->api->device(&gpu)) return error;
  }
  run(*frame, Device{kKind, gpu.answer}, stream.answer);
  return nullptr;
} catch (const std::exception& error) {
  constexpr int kInvalidArgument = 3;
  const std::string message = detail::text("axfold: ", error.what());
  xla::Failure failure{{sizeof failure}, message.c_str(), kInvalidArgument};
  return frame->api->make_error(&failure);
}

}  // namespace

void bind_xla_handler(nb::module_& module) {
  module.def("xla_handlers", [] {
    offer_nvrtc_packages();
    const auto capsule = [](void* (*handler)(const xla::CallFrame*)) {
      return nb::capsule{reinterpret_cast<void*>(handler)};
    };
    nb::dict handlers;
    handlers["cpu"] = capsule(handle<Device::Kind::cpu>);
    handlers["CUDA"] = capsule(handle<Device::Kind::cuda>);
    handlers["ROCM"] = capsule(handle<Device::Kind::hip>);
    return handlers;
  });
}

}  // namespace axfold::python
