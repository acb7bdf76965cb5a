// PyTorch's plain tensors, read and made without running any Python. Its functions are looked up at
// run time. Whatever is unusual, wrong, or missing from this PyTorch is left to the adapter in
// _torch.py, which has all the rules and their messages.
#include <dlfcn.h>
#include <nanobind/ndarray.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <span>
#include <sstream>
#include <vector>

#include "adapted_library.hpp"
#include "base/dtypes.hpp"
#include "base/extent.hpp"
#include "base/fail.hpp"
#include "base/large_blocks.hpp"
#include "cpu/tasks/processors.hpp"

namespace axfold::python {
namespace {

using nb::dlpack::dltensor;

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

// DLPackExchangeAPI, of major version 1.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_api;
  std::array<const void*, 3> owning_functions;
  int (*describe)(void* array, dltensor* described);
};

const ExchangeApi* find_exchange_api(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return api->major_version == 1 && api->describe != nullptr ? api : nullptr;
}

std::optional<DType> to_dtype(nb::dlpack::dtype given) {
  using enum DType;
  const auto among = [&](std::initializer_list<DType> kind) -> std::optional<DType> {
    for (const DType dtype : kind) {
      if (given.lanes == 1 && given.bits == 8 * size_of(dtype)) return dtype;
    }
    return std::nullopt;
  };
  switch (given.code) {  // a DLDataTypeCode
    case 0: return among({int8, int16, int32, int64});
    case 1: return among({uint8, uint16, uint32, uint64});
    case 2: return among({float32, float16, float64});
    case 4: return among({bfloat16});
    case 5: return among({complex64, complex128});
    case 6: return among({boolean});
    case 10: return among({float8_e4m3fn});
    case 12: return among({float8_e5m2});
    default: return std::nullopt;
  }
}

std::optional<Device> device_of(const dltensor& tensor) {
  switch (tensor.device.device_type) {
    case nb::device::cpu::value: return Device::cpu();
    case nb::device::cuda::value: return Device::cuda(tensor.device.device_id);
    case nb::device::rocm::value: return Device::hip(tensor.device.device_id);
    default: return std::nullopt;
  }
}

// The functions of the PyTorch that is loaded.
class Symbols {
 public:
  explicit Symbols(nb::handle torch) {
    const nb::str path(torch.attr("_C").attr("__file__"));
    library_ = dlopen(nb::bytes(nb::steal(PyUnicode_EncodeFSDefault(path.ptr()))).c_str(),
                      RTLD_LAZY | RTLD_NOLOAD);
  }

  template <class Function>
  bool find(Function*& function, const char* symbol) const {
    if (library_ != nullptr) function = reinterpret_cast<Function*>(dlsym(library_, symbol));
    return function != nullptr;
  }

 private:
  void* library_;
};

// DLPack describes a tensor that has no memory, or too little, as if it had. Nor does it tell of a
// negation or conjugation that is still to be applied.
class MemoryCheck {
 public:
  explicit MemoryCheck(const Symbols& symbols)
      : complete_(symbols.find(offset_, "aoti_torch_get_storage_offset") &&
                  symbols.find(bytes_, "aoti_torch_get_storage_size") &&
                  symbols.find(is_negated_, "_ZN2at6native6is_negERKNS_6TensorE") &&
                  symbols.find(is_conjugated_, "_ZN2at6native7is_conjERKNS_6TensorE")) {}

  // False also where this PyTorch cannot tell.
  [[nodiscard]] bool holds_values(nb::handle array, const View& view) const {
    if (!complete_) return false;
    // An at::Tensor is this one pointer.
    const void* const tensor = PyLong_AsVoidPtr(nb::getattr(array, implementation_).ptr());
    if (tensor == nullptr) throw nb::python_error();
    if (is_negated_(&tensor) || is_conjugated_(&tensor)) return false;
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    if (offset_(&tensor, &offset) != 0 || bytes_(&tensor, &bytes) != 0) return false;
    offset *= static_cast<std::int64_t>(size_of(view.dtype()));
    const bool starts_at_null = reinterpret_cast<std::intptr_t>(view.data()) == offset;
    return view.size() == 0 || (!starts_at_null && detail::extent_of(view).end <= bytes - offset);
  }

 private:
  using Query = std::int32_t (*)(const void* const* tensor, std::int64_t* answer);

  nb::object implementation_ = interned("_cdata");
  Query offset_ = nullptr;
  Query bytes_ = nullptr;
  bool (*is_negated_)(const void* const* tensor) = nullptr;
  bool (*is_conjugated_)(const void* const* tensor) = nullptr;
  bool complete_;
};

// Whether a tracer, a dispatch mode, a transform or forward-mode AD may be following this thread.
class WatchCheck {
 public:
  WatchCheck(const Symbols& symbols, nb::handle torch, nb::handle dispatch_keys)
      : forward_ad_(torch.attr("autograd").attr("forward_ad")) {
    symbols.find(is_included_, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE");
    for (const nb::handle key : dispatch_keys) keys_.push_back(nb::cast<std::uint16_t>(key));
  }

  [[nodiscard]] bool may_be_watched() const {
    return is_included_ == nullptr || std::ranges::any_of(keys_, is_included_) ||
           nb::cast<int>(nb::getattr(forward_ad_, level_)) >= 0;
  }

 private:
  nb::object forward_ad_;
  nb::object level_ = interned("_current_level");
  std::vector<std::uint16_t> keys_;
  bool (*is_included_)(std::uint16_t key) = nullptr;
};

// What torch.empty ends in makes a tensor, sooner than through the dispatcher. The
// function that PyTorch's C++ extensions use gives it to Python. DLPack's allocator would hide the
// memory's origin, so that `record_stream` on a result did nothing.
class TensorMaker {
 public:
  explicit TensorMaker(const Symbols& symbols) {
    symbols.find(on_cpu_,
                 "_ZN2at6detail9empty_cpuEN3c108ArrayRefIlEENS1_10ScalarTypeEbSt8optionalINS1_"
                 "12MemoryFormatEE");
    symbols.find(on_gpu_,
                 "_ZN2at6detail10empty_cudaEN3c108ArrayRefIlEENS1_10ScalarTypeESt8optionalINS1_"
                 "6DeviceEES5_INS1_12MemoryFormatEE");
    const bool complete = symbols.find(address_, "aoti_torch_get_data_ptr") &&
                          symbols.find(release_, "aoti_torch_delete_tensor_object") &&
                          symbols.find(wrap_, "_Z16THPVariable_WrapRKN2at10TensorBaseE");
    for (std::size_t i = 0; complete && i < dtypes_.size(); ++i) {
      symbols.find(dtypes_[i],
                   detail::text("aoti_torch_dtype_", name_of(static_cast<DType>(i))).c_str());
    }
  }

  // Contiguous. Null if PyTorch lacks the type, or fails, which here does not tell why.
  [[nodiscard]] std::optional<Borrowed> make(const Dims& shape, DType dtype, Device device) const {
    const auto code_of = dtypes_[static_cast<std::size_t>(dtype)];
    const bool is_on_cpu = device == Device::cpu();
    if (code_of == nullptr || (is_on_cpu ? on_cpu_ == nullptr : on_gpu_ == nullptr)) return {};
    const Shape lengths{shape.begin(), shape.size()};
    const auto code = static_cast<std::int8_t>(code_of());
    const Gpu gpu{.index = static_cast<std::int8_t>(device.index)};
    std::unique_ptr<Tensor, decltype(release_)> tensor(nullptr, release_);
    try {
      tensor.reset(new Tensor(is_on_cpu ? on_cpu_(lengths, code, false, {})
                                        : on_gpu_(lengths, code, gpu, {})));
    } catch (const std::exception&) {
      return {};
    }
    nb::object wrapped = nb::steal(wrap_(tensor.get()));
    if (!wrapped.is_valid()) throw nb::python_error();
    void* data = nullptr;
    if (address_(tensor.get(), &data) != 0) return {};
    return Borrowed{View::from_bytes(data, dtype, shape, device), std::move(wrapped)};
  }

 private:
  // These are passed as the types in the symbols' names are.
  struct Shape {
    const std::int64_t* lengths;
    std::int64_t rank;
  };
  struct Gpu {
    std::int8_t type = 1;  // CUDA, which for ROCm means AMD's GPUs
    std::int8_t index;
  };
  struct Tensor {
    ~Tensor() {}  // NOLINT(*-use-equals-default): so that it is returned in memory
    void* implementation;
  };
  using Format = std::optional<std::int8_t>;

  Tensor (*on_cpu_)(Shape, std::int8_t dtype, bool is_pinned, Format) = nullptr;
  Tensor (*on_gpu_)(Shape, std::int8_t dtype, std::optional<Gpu>, Format) = nullptr;
  std::int32_t (*address_)(Tensor* tensor, void** data) = nullptr;
  std::int32_t (*release_)(Tensor* tensor) = nullptr;
  PyObject* (*wrap_)(const Tensor* tensor) = nullptr;
  std::array<std::int32_t (*)(), detail::kDTypeCount> dtypes_{};
};

const pid_t importing_process = getpid();

// Whether this process is a fork that has not started another program.
bool is_forked_child() {
  constexpr int kFieldsBeforeFlags = 6;
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int i = 0; i < kFieldsBeforeFlags; ++i) fields >> line;
  unsigned flags = 0;
  fields >> flags;
  return getpid() != importing_process || (flags & kForkedWithoutExec) != 0;
}

// A forked child would wait for ever for its parent's OpenMP threads. So each fork first ends
// them, and they start again when needed. A child of an earlier fork cannot use them.
std::optional<OpenMp> find_openmp(const Symbols& symbols) {
  constexpr int kSoftPause = 1;
  static int (*pause)(int kind) = nullptr;
  OpenMp runtime;
  const bool is_complete = !is_forked_child() &&
                           symbols.find(runtime.max_threads, "omp_get_max_threads") &&
                           symbols.find(runtime.start, "GOMP_parallel_start") &&
                           symbols.find(runtime.end, "GOMP_parallel_end") &&
                           symbols.find(pause, "omp_pause_resource_all") &&
                           pthread_atfork([] { pause(kSoftPause); }, nullptr, nullptr) == 0;
  return is_complete ? std::optional(runtime) : std::nullopt;
}

// While it lives, torch.compile does not try to compile the adapter's functions.
class Uncompiled {
 public:
  explicit Uncompiled(nb::handle set_eval_frame)
      : set_eval_frame_(set_eval_frame), earlier_(set_eval_frame(nb::none())) {}
  Uncompiled(const Uncompiled&) = delete;
  Uncompiled& operator=(const Uncompiled&) = delete;
  ~Uncompiled() { Py_XDECREF(PyObject_CallOneArg(set_eval_frame_.ptr(), earlier_.ptr())); }

 private:
  nb::handle set_eval_frame_;
  nb::object earlier_;
};

class TorchLibrary final : public AdaptedLibrary {
 public:
  TorchLibrary(nb::handle adapter, nb::handle torch, const Symbols& symbols)
      : AdaptedLibrary(adapter),
        tensor_type_(torch.attr("Tensor")),
        parameter_type_(torch.attr("nn").attr("Parameter")),
        is_grad_enabled_(torch.attr("is_grad_enabled")),
        set_eval_frame_(torch.attr("_C").attr("_dynamo").attr("eval_frame").attr("set_eval_frame")),
        exchange_(find_exchange_api(tensor_type_)),
        memory_(symbols),
        watch_(symbols, torch, adapter.attr("watching_keys")),
        maker_(symbols),
        openmp_(find_openmp(symbols)) {}

  [[nodiscard]] bool is_plain(nb::handle array) const override {
    dltensor tensor;
    return is_unwatched(array) && describe(array, tensor) && tensor.data != nullptr;
  }

  [[nodiscard]] bool needs_gradient(nb::handle array) const override {
    return !nb::getattr(array, requires_grad_).is(Py_False) && !is_grad_enabled_().is(Py_False);
  }

  [[nodiscard]] Borrowed borrow(nb::handle array, const char* role, Access access) const override {
    if (dltensor tensor; is_unwatched(array) && describe(array, tensor)) {
      if (const std::optional<DType> dtype = to_dtype(tensor.dtype);
          dtype && tensor.data != nullptr) {
        // The shape and strides are PyTorch's, and last only until it is called again.
        Borrowed plain{view_of(tensor, *dtype), nb::borrow(array)};
        if (memory_.holds_values(array, plain.view) && !needs_gradient(array)) {
          return plain;
        }
      }
    }
    const Uncompiled uncompiled(set_eval_frame_);
    return AdaptedLibrary::borrow(array, role, access);
  }

  [[nodiscard]] Borrowed allocate(nb::handle like, Device device, const Dims& shape,
                                  DType dtype) const override {
    if (auto made = is_unwatched(like) ? maker_.make(shape, dtype, device) : std::nullopt) {
      if (device == Device::cpu()) {
        detail::prefer_huge_pages(made->view.mutable_data(),
                                  static_cast<std::size_t>(made->view.size()) * size_of(dtype));
      }
      return std::move(*made);
    }
    const Uncompiled uncompiled(set_eval_frame_);
    return AdaptedLibrary::allocate(like, device, shape, dtype);
  }

  [[nodiscard]] Borrowed upload(nb::handle like, Device device, Borrowed host) const override {
    const Uncompiled uncompiled(set_eval_frame_);
    return AdaptedLibrary::upload(like, device, std::move(host));
  }

  // Each thread has a team of its own, so the others share axfold's pool. The main one does too,
  // unless its team has from one thread for each core, of two processors, to as many as are
  // allowed.
  [[nodiscard]] const OpenMp* openmp() const override {
    if (!openmp_ || PyThread_get_thread_ident() != main_thread_) return nullptr;
    const int team = openmp_->max_threads();
    const int allowed = detail::cpu::requested_threads().value_or(processors_);
    return team > 1 && team <= allowed && 2 * team >= allowed ? &*openmp_ : nullptr;
  }

 private:
  // A subclass may redefine any operation, and so may whatever watches.
  [[nodiscard]] bool is_unwatched(nb::handle array) const {
    return exchange_ != nullptr &&
           (array.type().is(tensor_type_) || array.type().is(parameter_type_)) &&
           !watch_.may_be_watched();
  }

  // False unless it has strided data on the CPU or a GPU.
  bool describe(nb::handle array, dltensor& tensor) const {
    if (exchange_->describe(array.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    return device_of(tensor).has_value();
  }

  static View view_of(const dltensor& tensor, DType dtype) {
    const auto rank = static_cast<std::size_t>(tensor.ndim);
    return View::from_bytes(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, dtype,
                            std::span(tensor.shape, rank),
                            detail::strides_in_bytes(std::span(tensor.strides, rank),
                                                     static_cast<std::int64_t>(size_of(dtype))),
                            device_of(tensor).value());
  }

  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object is_grad_enabled_;
  nb::object set_eval_frame_;
  nb::object requires_grad_ = interned("requires_grad");
  const ExchangeApi* exchange_;
  MemoryCheck memory_;
  WatchCheck watch_;
  TensorMaker maker_;
  std::optional<OpenMp> openmp_;
  std::uint64_t main_thread_ = nb::cast<std::uint64_t>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  int processors_ = detail::cpu::usable_processors();
};

}  // namespace

std::unique_ptr<Library> make_torch_library(nb::handle adapter, nb::handle torch) {
  return std::make_unique<TorchLibrary>(adapter, torch, Symbols(torch));
}

}  // namespace axfold::python
