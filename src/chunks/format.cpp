// An accumulator as bytes. docs/chunks.md gives the format, which must open for good.
#include <bit>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "chunks/accumulation.hpp"
#include "chunks/checksum.hpp"
#include "chunks/state_codec.hpp"

namespace axfold::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they are");

constexpr std::string_view kMagic = "axfoldAC";
constexpr uint8 kNone = 255;

class Writer {
 public:
  template <class T>
  void put(std::type_identity_t<T> number) {
    put_bytes(&number, sizeof(T));
  }
  void put_bytes(const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  }
  void put_dtype(std::optional<DType> dtype) {
    put<uint8>(dtype ? static_cast<uint8>(*dtype) : kNone);
  }
  void put_dims(const Dims& dims) {
    put<uint8>(static_cast<uint8>(dims.size()));
    for (const int64 number : dims) put<int64>(number);
  }

  std::string bytes;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::size_t left() const { return rest_.size(); }

  const char* take(std::size_t size) {
    if (size > rest_.size()) refuse_bytes("the bytes end too soon");
    return std::exchange(rest_, rest_.substr(size)).data();
  }
  template <class T>
  T get() {
    T number{};
    std::memcpy(&number, take(sizeof(T)), sizeof(T));
    return number;
  }
  uint8 get_below(unsigned limit, std::string_view what) {
    const auto number = get<uint8>();
    if (number >= limit) refuse_bytes(what, " is ", int{number}, ", which is unknown");
    return number;
  }
  bool get_flag() { return get_below(2, "a flag") != 0; }
  std::optional<DType> get_dtype() {
    if (rest_.starts_with(static_cast<char>(kNone))) {
      take(1);
      return std::nullopt;
    }
    return static_cast<DType>(get_below(kDTypeCount, "a type"));
  }
  Dims get_dims() {
    Dims dims;
    for (int rank = get_below(kMaxRank + 1, "a rank"); rank > 0; --rank)
      dims.push_back(get<int64>());
    return dims;
  }

 private:
  std::string_view rest_;
};

std::vector<StateCodec> codecs_of(const TypedReducer& reducer, uint32 version) {
  std::vector<StateCodec> codecs;
  for (std::size_t i = 0; i < reducer.folds.size(); ++i) {
    codecs.emplace_back(reducer.states, i, reducer.layout.offsets[i], version);
  }
  return codecs;
}

void write_request(const Request& request, Writer& writer) {
  writer.put<uint8>(static_cast<uint8>(request.stat));
  writer.put_dtype(request.dtype);
  if (!request.initial) return writer.put_dtype(std::nullopt);
  const View initial = request.initial->view();
  writer.put_dtype(initial.dtype());
  writer.put_bytes(initial.data(), size_of(initial.dtype()));
}

// The initial value stays in the reader's bytes.
Request read_request(Reader& reader) {
  Request request(static_cast<Stat>(reader.get_below(kStatCount, "a statistic")));
  request.dtype = reader.get_dtype();
  if (const auto dtype = reader.get_dtype()) {
    request.initial = View::from_bytes(reader.take(size_of(*dtype)), *dtype, {});
  }
  return request;
}

// The version, and what lies between it and the checksum.
std::pair<uint32, std::string_view> checked_body(std::string_view bytes) {
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    refuse_bytes("the bytes do not start with \"", kMagic, '"');
  }
  Reader reader(bytes);
  reader.take(kMagic.size());
  const auto version = reader.get<uint32>();
  if (version < 1 || version > kFormatVersion) {
    fail(Error::Kind::value, "the bytes are in version ", version, " of the format; expected 1 to ",
         kFormatVersion, ", so they are damaged or from a newer axfold");
  }
  const std::size_t size = std::max(reader.left(), sizeof(uint32)) - sizeof(uint32);
  const std::string_view body(reader.take(size), size);
  if (reader.get<uint32>() != checksum(bytes.substr(0, bytes.size() - sizeof(uint32)))) {
    refuse_bytes("the checksum is wrong, so the bytes are damaged or cut short");
  }
  return {version, body};
}

}  // namespace

std::string Accumulation::to_bytes() const {
  if (settings_.requests.empty()) {
    fail(Error::Kind::type, "the accumulator is for a join, which has no bytes; expected built-in",
         " statistics");
  }
  Writer writer{std::string(kMagic)};
  writer.put<uint32>(kFormatVersion);
  writer.put<uint8>(static_cast<uint8>(settings_.requests.size()));
  for (const Request& request : settings_.requests) write_request(request, writer);
  for (const bool flag :
       {settings_.is_list, settings_.keepdims, settings_.skipna, subtrees_.axes().is_all()}) {
    writer.put<uint8>(flag);
  }
  writer.put_dims(subtrees_.axes().list());
  writer.put<double>(settings_.correction);
  writer.put<double>(settings_.ord);
  writer.put<int64>(subtrees_.start());
  writer.put<int64>(subtrees_.stop());

  if (const ChunkForm* form = subtrees_.form()) {
    const ChunkTypes& types = reducer().types;
    writer.put_dtype(types.values);
    writer.put_dtype(types.weights);
    writer.put<uint8>(types.has_weak_weights);
    writer.put<uint8>(types.has_where);
    writer.put_dims(form->shape);
    const std::vector<StateCodec> codecs = codecs_of(reducer(), kFormatVersion);
    subtrees_.read_each([&](const Subtree& subtree) {
      for (const StateCodec& codec : codecs) {
        for (int64 i = 0; i < form->outputs; ++i) codec.write(subtree.buffer, i, writer.bytes);
      }
    });
  } else {
    writer.put_dtype(std::nullopt);
  }
  writer.put<uint32>(checksum(writer.bytes));
  return std::move(writer.bytes);
}

Accumulation Accumulation::from_bytes(std::string_view bytes) {
  const auto [version, body] = checked_body(bytes);
  Reader reader(body);
  std::vector<Request> requests;
  for (int count = reader.get<uint8>(); count > 0; --count)
    requests.push_back(read_request(reader));
  const bool is_list = reader.get_flag();
  if (!is_list && requests.size() > 1) refuse_bytes("several statistics are not marked as a list");
  Options options;
  options.keepdims = reader.get_flag();
  options.skipna = reader.get_flag();
  const bool reduces_all = reader.get_flag();
  const Dims axes = reader.get_dims();
  if (reduces_all && !axes.empty())
    refuse_bytes("axes ", axes, " are listed, though all are reduced");
  if (!reduces_all) options.axes = axes;
  options.correction = reader.get<double>();
  options.ord = reader.get<double>();
  const auto start = reader.get<int64>();
  const auto stop = reader.get<int64>();
  Accumulation loaded(std::move(requests), is_list, options, start);

  const std::optional<DType> values = reader.get_dtype();
  if (stop < start || (!values && (stop != start || reader.left() != 0))) {
    refuse_bytes("rows ", start, " to ", stop, " do not suit the states");
  }
  if (!values) return loaded;
  ChunkTypes types{*values};
  types.weights = reader.get_dtype();
  types.has_weak_weights = reader.get_flag();
  if (types.has_weak_weights && !types.weights) refuse_bytes("the weights are a number of no type");
  types.has_where = reader.get_flag();
  const Dims shape = reader.get_dims();
  loaded.expect(shape, types);
  const ChunkForm& form = loaded.subtrees_.known_form();
  if (shape != form.shape) refuse_bytes("the chunks' shape ", shape, " has rows");

  // The size is checked before any buffer is allocated.
  const std::vector<StateCodec> codecs = codecs_of(loaded.reducer(), version);
  int64 subtree_bytes = 0;
  for (const StateCodec& codec : codecs) subtree_bytes += form.outputs * codec.packed_bytes();
  int64 end = 0;
  if (__builtin_mul_overflow(stop, form.row_length, &end) ||
      std::ssize(subtree_lengths(start * form.row_length, end)) * subtree_bytes !=
          static_cast<int64>(reader.left())) {
    refuse_bytes(reader.left(), " bytes of states do not suit rows ", start, " to ", stop);
  }
  const auto fill = [&](std::span<const Subtree> subtrees, int64 /*origin*/) {
    for (const Subtree& subtree : subtrees) {
      for (const StateCodec& codec : codecs) {
        const auto size = static_cast<std::size_t>(codec.packed_bytes());
        for (int64 i = 0; i < form.outputs; ++i) codec.read(reader.take(size), subtree, i);
      }
    }
  };
  loaded.subtrees_ = loaded.subtrees_.over(start, stop, fill);
  return loaded;
}

}  // namespace axfold::detail
