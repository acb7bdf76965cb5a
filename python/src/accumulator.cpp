#include "accumulator.hpp"

#include "arguments.hpp"
#include "base/fail.hpp"
#include "call_parts.hpp"
#include "errors.hpp"
#include "options.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

std::int64_t parse_start(nb::handle start) {
  const Py_ssize_t index = PyNumber_AsSsize_t(start.ptr(), PyExc_OverflowError);
  if (index != -1 || PyErr_Occurred() == nullptr) return index;
  const nb::python_error error;
  const bool is_integer = error.matches(PyExc_OverflowError);
  detail::fail(is_integer ? Error::Kind::value : Error::Kind::type, "start is ",
               nb::repr(start).c_str(), "; expected an integer from 0 to 2^62");
}

// `host` is NumPy's library.
Accumulation of_statistics(const Library& host, nb::handle stats, nb::handle axis, nb::handle start,
                           nb::handle keepdims, nb::handle dtype, nb::handle initial,
                           nb::handle skipna, nb::handle correction, nb::handle ddof,
                           nb::handle ord, nb::handle threads) try {
  Arguments arguments;
  arguments.stats = stats;
  arguments.axis = axis;
  arguments.keepdims = keepdims;
  arguments.dtype = dtype;
  arguments.initial = initial;
  arguments.skipna = skipna;
  arguments.correction = correction;
  arguments.ddof = ddof;
  arguments.ord = ord;
  arguments.threads = threads;
  ReadOptions read;
  read.read_settings(host, arguments);
  return {{}, {read.requests, nb::isinstance<nb::tuple>(stats), read.options, parse_start(start)}};
} catch (...) {
  rethrow_naming("Accumulator");
}

Accumulation of_join(const Library& host, nb::handle axis, nb::handle start, nb::handle keepdims,
                     const nb::tuple& initial, nb::handle threads) try {
  ReduceOptions options{.axes = parse_axes(axis),
                        .keepdims = parse_flag(keepdims),
                        .threads = parse_threads(threads)};
  std::vector<nb::object> owners;
  for (const nb::handle value : initial)
    options.initial.push_back(borrow_initial(host, value, owners));
  return {{}, {options, parse_start(start)}};
} catch (...) {
  rethrow_naming("Accumulator");
}

// Calls change(copy) without the GIL, and keeps the copy only if no signal handler has raised by
// its end. A handler that reads the accumulator meanwhile finds it as it was.
template <class Change>
void change_whole(Accumulation& self, const Change& change) {
  detail::Accumulation copy = self.inner;
  const std::int64_t stop = copy.subtrees().stop();
  {
    const ReleasedGil unlocked;
    change(copy);
  }
  check_signals();
  if (self.inner.subtrees().stop() != stop) {
    detail::fail(Error::Kind::value, "a signal handler gave the accumulator a chunk meanwhile;",
                 " expected handlers only to read it");
  }
  self.inner = std::move(copy);
}

// Runs update(accumulation, options) on the library's stream, and makes that the accumulator's
// home.
template <class Update>
void update_beside(Accumulation& self, nb::handle owner, nb::handle like, Device device,
                   RunOptions& options, const Update& update) {
  const auto& library = nb::cast<const Library&>(owner);
  const bool on_gpu = device != Device::cpu();
  if (on_gpu) offer_nvrtc_packages();
  Accumulation::Home home{nb::borrow(owner), self.home.like, library.stream_owner(device)};
  if (!owner.is(self.home.library) || device != self.inner.subtrees().place().device) {
    home.like = library.allocate(like, device, {1}, DType::uint8).owner;
  }
  options.stream = library.current_stream(device);
  change_whole(self, [&](detail::Accumulation& inner) {
    update(inner, options);
    if (on_gpu && library.must_wait()) synchronize(device, options.stream);
  });
  self.home = std::move(home);
}

template <class Input>
void update_statistics(Accumulation& self, nb::handle library, const Input& chunk, nb::handle like,
                       nb::handle where, nb::handle weights) {
  ReadOptions read;
  read.read_operands(nb::cast<const Library&>(library), where, weights, chunk.dtype(),
                     chunk.device(), like);
  RunOptions options{.where = read.options.where, .weights = read.options.weights};
  update_beside(self, library, like, chunk.device(), options,
                [&](detail::Accumulation& inner, const RunOptions& given) {
                  inner.update(chunk, given, read.has_weak_weights);
                });
}

// The chunk is an array, or a Term of which `like` is one.
void update(Accumulation& self, nb::handle owner, nb::handle chunk, nb::handle like,
            nb::handle where, nb::handle weights) try {
  const auto& library = nb::cast<const Library&>(owner);
  if (nb::isinstance<Term>(chunk)) {
    const Term& term = term_of(chunk);
    std::vector<nb::object> owners;
    term.hold_arrays(library, owners);
    update_statistics(self, owner, term.expr, like, where, weights);
  } else {
    const Borrowed array = library.borrow(chunk, "the chunk", Access::read);
    update_statistics(self, owner, array.view, like, where, weights);
  }
} catch (...) {
  rethrow_naming("update");
}

void update_joined(Accumulation& self, nb::handle owner, const nb::list& terms, nb::handle like,
                   const Join& join) try {
  Exprs operands;
  std::vector<nb::object> owners;
  Device device = Device::cpu();
  for (const nb::handle item : terms) {
    const Term& term = term_of(item);
    term.hold_arrays(nb::cast<const Library&>(owner), owners);
    if (!term.arrays.empty()) device = term.expr.device();
    operands.push_back(term.expr);
  }
  RunOptions options;
  update_beside(self, owner, like, device, options,
                [&](detail::Accumulation& inner, const RunOptions& given) {
                  inner.update(operands, join, given);
                });
} catch (...) {
  rethrow_naming("update");
}

void merge(Accumulation& self, const Accumulation& later) try {
  const bool has_home = self.inner.subtrees().form() != nullptr;
  change_whole(
      self, [&](detail::Accumulation& inner) { inner.subtrees().merge(later.inner.subtrees()); });
  if (!has_home) self.home = later.home;
} catch (...) {
  rethrow_naming("merge");
}

// The library is that of `like` now, which for JAX may no longer be the chunk's.
nb::list results(Accumulation& self, const Library& library) try {
  const std::vector<detail::Fold> folds =
      self.inner.result_folds([&](auto... types) { return library.result_dtype(types...); });
  const Device device = self.inner.subtrees().place().device;
  const Stream stream = library.current_stream(device);
  std::vector<View> outs;
  std::vector<nb::object> arrays;
  for (const detail::Fold& fold : folds) {
    outs.push_back(library.allocate(self.home.like, device, self.inner.result_shape(), fold.result)
                       .kept_in(arrays));
  }
  const nb::object earlier_owner = self.home.stream_owner;
  {
    const ReleasedGil unlocked;
    self.inner.subtrees().move_to({device, stream});
  }
  self.home.stream_owner = library.stream_owner(device);
  {
    const detail::Accumulation now = self.inner;  // which no signal handler can update
    const ReleasedGil unlocked;
    now.finish(folds, outs);
    if (device != Device::cpu() && library.must_wait()) synchronize(device, stream);
  }
  nb::list delivered;
  for (nb::object& array : arrays) delivered.append(library.deliver(std::move(array)));
  return delivered;
} catch (...) {
  rethrow_naming("result");
}

nb::bytes to_bytes(const Accumulation& self) try {
  std::string bytes;
  {
    const ReleasedGil unlocked;
    bytes = self.inner.to_bytes();
  }
  return nb::bytes(bytes.data(), bytes.size());
} catch (...) {
  rethrow_naming("to_bytes");
}

Accumulation from_bytes(const nb::bytes& bytes) try {
  return {{}, detail::Accumulation::from_bytes({bytes.c_str(), bytes.size()})};
} catch (...) {
  rethrow_naming("from_bytes");
}

// A name, or a tuple of them, which is empty for a join.
nb::object names(const Accumulation& self) {
  const detail::AccumulatorSettings& settings = self.inner.settings();
  nb::list all;
  for (const Request& request : settings.requests) all.append(python_name(request.stat));
  if (all.size() == 1 && !settings.is_list) return all[0];
  return nb::tuple(all);
}

}  // namespace

void bind_accumulator(nb::module_& module) {
  const auto any = [](const char* keyword) { return nb::arg(keyword).none(); };
  nb::class_<Accumulation>(module, "Accumulation")
      .def_static("of_statistics", of_statistics, nb::arg("host"), any("stats"), any("axis"),
                  any("start"), any("keepdims"), any("dtype"), any("initial"), any("skipna"),
                  any("correction"), any("ddof"), any("ord"), any("threads"))
      .def_static("of_join", of_join, nb::arg("host"), any("axis"), any("start"), any("keepdims"),
                  nb::arg("initial"), any("threads"))
      .def_static("from_bytes", from_bytes)
      .def("update", update, nb::arg("library"), any("chunk"), any("like"), any("where"),
           any("weights"))
      .def("update_joined", update_joined, nb::arg("library"), nb::arg("operands"), any("like"),
           nb::arg("join"))
      .def("merge", merge)
      .def("results", results)
      .def("to_bytes", to_bytes)
      .def("copy", [](const Accumulation& self) { return self; })
      .def_prop_ro("names", names)
      .def_prop_ro("buffer_bytes",
                   [](const Accumulation& self) { return self.inner.subtrees().buffer_bytes(); })
      .def_prop_ro("like", [](const Accumulation& self) { return self.home.like; })
      .def_prop_ro("start", [](const Accumulation& self) { return self.inner.subtrees().start(); })
      .def_prop_ro("stop", [](const Accumulation& self) { return self.inner.subtrees().stop(); });
}

}  // namespace axfold::python
