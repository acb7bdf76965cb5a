#include "expr/key.hpp"

#include <algorithm>

#include "expr/term.hpp"
#include "expr/trace.hpp"

namespace axfold::detail {
namespace {

template <class T>
void append(const T& field, std::string& key) {
  static_assert(std::has_unique_object_representations_v<T>);
  key.append(reinterpret_cast<const char*>(&field), sizeof(T));
}

void append(const Dims& dims, std::string& key) {
  append(dims.size(), key);
  for (const std::int64_t number : dims) append(number, key);
}

void append(const Program& program, std::string& key) {
  for (const std::size_t count :
       {program.code.size(), program.results.size(), program.inputs, program.scalars}) {
    append(static_cast<Register>(count), key);
  }
  key.append(reinterpret_cast<const char*>(program.code.data()),
             program.code.size() * sizeof(Instruction));
  for (const Value& result : program.results) {
    append(std::array{static_cast<Register>(result.dtype), result.re, result.im}, key);
  }
}

// Says which earlier operand has the same array or scalar, and where, since a plan reads it once.
template <class T>
void append_sharing(std::span<const Expr> earlier, std::vector<T> Term::* list, const T& element,
                    std::string& key) {
  for (std::size_t operand = 0; operand < earlier.size(); ++operand) {
    const std::vector<T>& others = Term::of(earlier[operand]).*list;
    if (const auto found = std::ranges::find(others, element); found != others.end()) {
      key += {static_cast<char>(operand + 1), static_cast<char>(found - others.begin())};
      return;
    }
  }
  key += '\0';
}

}  // namespace

void append_key(std::span<const Expr> operands, std::string& key) {
  append(operands.size(), key);
  for (std::size_t operand = 0; operand < operands.size(); ++operand) {
    const Term& term = Term::of(operands[operand]);
    append(term.program, key);
    append(term.shape, key);
    append(term.device.value_or(Device{Device::Kind::cpu, -1}), key);
    for (const auto& input : term.inputs) {
      key += {static_cast<char>(input->is_index), static_cast<char>(input->array.dtype())};
      append(input->array.shape(), key);
      append(input->array.byte_strides(), key);
      append_sharing(operands.first(operand), &Term::inputs, input, key);
    }
    for (const std::uint64_t identity : term.scalar_identities) {
      append_sharing(operands.first(operand), &Term::scalar_identities, identity, key);
    }
  }
}

void append_key(const Join& join, std::string& key) { append(Trace::of(join).program, key); }

}  // namespace axfold::detail
