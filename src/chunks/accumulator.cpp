#include "axfold/accumulator.hpp"

#include "base/fail.hpp"
#include "chunks/accumulation.hpp"
#include "expr/trace.hpp"

namespace axfold {
namespace {

using detail::Accumulation;
using detail::on_behalf_of;

constexpr std::string_view kAccumulatorName = "Accumulator";

}  // namespace

struct Accumulator::Implementation {
  Accumulation accumulation;
  std::optional<Join> join = std::nullopt;

  template <class Chunk>
  void update(const Chunk& chunk, const RunOptions& options) {
    on_behalf_of("update", [&] {
      if (join) return accumulation.update(Exprs{chunk}, *join, options);
      if constexpr (!std::is_same_v<Chunk, Exprs>) return accumulation.update(chunk, options);
      detail::fail(Error::Kind::value, "the chunk is a list of operands; expected one array or",
                   " expression, as there is no join");
    });
  }
};

Accumulator::Accumulator(Stat stat, const Options& options, std::int64_t start)
    : implementation_(on_behalf_of(kAccumulatorName, [&] {
        return std::make_unique<Implementation>(Implementation{{{stat}, false, options, start}});
      })) {}

Accumulator::Accumulator(const std::vector<Request>& requests, const Options& options,
                         std::int64_t start)
    : implementation_(on_behalf_of(kAccumulatorName, [&] {
        return std::make_unique<Implementation>(Implementation{{requests, true, options, start}});
      })) {}

Accumulator::Accumulator(const Join& join, const ReduceOptions& options, std::int64_t start)
    : implementation_(on_behalf_of(kAccumulatorName, [&] {
        return std::make_unique<Implementation>(Implementation{{options, start}, join});
      })) {}

Accumulator::Accumulator(const Accumulator& other)
    : implementation_(std::make_unique<Implementation>(*other.implementation_)) {}

Accumulator& Accumulator::operator=(const Accumulator& other) {
  if (this != &other) implementation_ = std::make_unique<Implementation>(*other.implementation_);
  return *this;
}

Accumulator::~Accumulator() = default;

void Accumulator::update(const View& chunk, const RunOptions& options) {
  implementation_->update(chunk, options);
}

void Accumulator::update(const Expr& chunk, const RunOptions& options) {
  implementation_->update(chunk, options);
}

void Accumulator::update(const Exprs& operands, const RunOptions& options) {
  implementation_->update(operands, options);
}

void Accumulator::merge(const Accumulator& later) {
  on_behalf_of("merge", [&] {
    const std::optional<Join>& join = implementation_->join;
    const std::optional<Join>& other = later.implementation_->join;
    if (join && other && detail::Trace::of(*join) != detail::Trace::of(*other)) {
      detail::fail(Error::Kind::type, "the later accumulator has another join; expected the same");
    }
    implementation_->accumulation.subtrees().merge(later.implementation_->accumulation.subtrees());
  });
}

std::int64_t Accumulator::start() const { return implementation_->accumulation.subtrees().start(); }
std::int64_t Accumulator::stop() const { return implementation_->accumulation.subtrees().stop(); }

std::vector<Array> Accumulator::results() const {
  const Accumulation& accumulation = implementation_->accumulation;
  return on_behalf_of("result", [&] {
    const std::vector<detail::Fold> folds = accumulation.result_folds();
    const auto [device, stream] = accumulation.subtrees().place();
    std::vector<Array> arrays;
    arrays.reserve(folds.size());
    for (const detail::Fold& fold : folds) {
      arrays.emplace_back(accumulation.result_shape(), fold.result, device, stream);
    }
    accumulation.finish(folds, std::vector<View>(arrays.begin(), arrays.end()));
    return arrays;
  });
}

Array Accumulator::result() const {
  const std::vector<Array> all = results();
  if (all.size() == 1) return all.front();
  detail::fail(Error::Kind::value, "result: there are ", all.size(),
               " results; expected one, so call results");
}

std::vector<std::byte> Accumulator::to_bytes() const {
  const std::string written =
      on_behalf_of("to_bytes", [&] { return implementation_->accumulation.to_bytes(); });
  const auto bytes = std::as_bytes(std::span(written));
  return {bytes.begin(), bytes.end()};
}

Accumulator Accumulator::from_bytes(std::span<const std::byte> bytes) {
  Accumulator loaded(Stat::sum);
  loaded.implementation_->accumulation = on_behalf_of("from_bytes", [&] {
    return Accumulation::from_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  return loaded;
}

detail::Subtrees& detail::subtrees_of(Accumulator& accumulator) {
  return accumulator.implementation_->accumulation.subtrees();
}

}  // namespace axfold
