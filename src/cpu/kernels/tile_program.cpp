#include "cpu/kernels/tile_program.hpp"

#include <algorithm>
#include <utility>

#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kNoBuffer = -1;

int64 held_bytes(DType dtype) { return static_cast<int64>(size_of(held_as(dtype))); }

// Whether the operation, done in int32, can leave the range of a narrower type.
bool may_overflow(Op op) {
  switch (op) {
    case Op::negative:
    case Op::abs:
    case Op::invert:
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::floor_divide:
    case Op::left_shift: return true;
    default: return false;
  }
}

bool cast_keeps_bits(DType from, DType to) {
  return is_integral(from) && is_integral(to) && size_of(to) == size_of(held_as(from));
}

int64 table_bytes(const TileProgram& program) {
  return round_up(static_cast<int64>(program.slots * sizeof(Lines)), kCacheLine);
}

}  // namespace

DType held_as(DType dtype) {
  if (size_of(dtype) >= 4) return dtype;
  return is_integral(dtype) ? DType::int32 : DType::float32;
}

TileProgram::TileProgram(const Program& program, const Primitives& primitives, Results placement) {
  std::vector<std::size_t> slot_of;
  for (const Instruction& instruction : program.code) {
    widest_bytes = std::max(widest_bytes, held_bytes(instruction.type));
    const std::size_t arity = arity_of(instruction.op);
    if (arity == 0) {
      const bool uniform = instruction.op == Op::scalar || instruction.op == Op::constant;
      (uniform ? uniforms : inputs).push_back({instruction, slots});
      slot_of.push_back(slots++);
      continue;
    }
    std::array<std::size_t, 3> arguments{};
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      arguments[i] = slot_of[instruction.arguments[std::min(i, arity - 1)]];
    }
    const DType last = program.code[instruction.arguments[arity - 1]].type;
    slot_of.push_back(lower(instruction, last, arguments, primitives));
  }

  const auto add_result = [&](Register value) {
    std::size_t slot = slot_of[value];
    if (placement != Results::anywhere &&
        std::ranges::find(operations, slot, &Operation::slot) == operations.end()) {
      const DType held = held_as(program.code[value].type);
      slot = add_operation(primitives.cast(held, held), {slot, slot, slot}, held);
    }
    results.push_back(slot);
  };
  for (const Value& value : program.results) {
    add_result(value.re);
    if (is_complex(value.dtype)) add_result(value.im);
  }
  assign_buffers(placement);
}

// Returns the slot of the instruction's value. `argument` is the type of its last argument.
std::size_t TileProgram::lower(const Instruction& instruction, DType argument,
                               const std::array<std::size_t, 3>& arguments,
                               const Primitives& primitives) {
  const DType type = instruction.type;
  const DType held = held_as(argument);
  if (instruction.op == Op::cast) {
    return cast_keeps_bits(argument, type)
               ? arguments[0]
               : add_operation(primitives.cast(held, type), arguments, type);
  }
  if (instruction.op == Op::invert && type == DType::boolean) {
    uniforms.push_back({{Op::constant, type, {1}}, slots});
    const std::size_t one = slots++;
    return add_operation(primitives.operation(Op::bit_xor, held), {arguments[0], one, one}, type);
  }
  const std::size_t slot =
      add_operation(primitives.operation(instruction.op, held), arguments, type);
  if (type == held_as(type) || !may_overflow(instruction.op)) return slot;
  return add_operation(primitives.cast(held, type), {slot, slot, slot}, type);
}

std::size_t TileProgram::add_operation(Primitive primitive,
                                       const std::array<std::size_t, 3>& arguments, DType type) {
  operations.push_back({primitive, arguments, slots, held_bytes(type), kNoBuffer});
  return slots++;
}

// Results keep their buffers. Any other value takes the one freed last, which is still in cache.
void TileProgram::assign_buffers(Results placement) {
  std::vector<std::size_t> last_use(slots);
  for (Operation& operation : operations) {
    for (const std::size_t argument : operation.arguments) last_use[argument] = operation.slot;
    if (std::ranges::find(results, operation.slot) != results.end()) operation.buffer = buffers++;
  }
  if (placement == Results::in_alternate_buffers) alternating = buffers;
  buffers += alternating;

  std::vector<int64> borrowed(slots, kNoBuffer);
  std::vector<int64> free;
  for (Operation& operation : operations) {
    if (operation.buffer == kNoBuffer) {
      if (free.empty()) free.push_back(buffers++);
      borrowed[operation.slot] = operation.buffer = free.back();
      free.pop_back();
    }
    for (const std::size_t argument : operation.arguments) {
      if (last_use[argument] == operation.slot && borrowed[argument] != kNoBuffer) {
        free.push_back(std::exchange(borrowed[argument], kNoBuffer));
      }
    }
  }
}

// The last line's last step may pass the tile's end.
int64 TileProgram::buffer_bytes(int64 elements) const {
  return round_up((elements + kStepElements) * widest_bytes, kCacheLine);
}

int64 TileProgram::scratch_bytes(int64 elements) const {
  return table_bytes(*this) + std::ssize(uniforms) * kMaxStepBytes +
         buffers * buffer_bytes(elements);
}

Interpreter::Interpreter(const TileProgram& program, std::span<const ScalarSlot> scalars,
                         std::byte* scratch, int64 elements)
    : program_(program),
      slots_(reinterpret_cast<Lines*>(scratch)),
      buffers_(scratch + table_bytes(program)),
      buffer_bytes_(program.buffer_bytes(elements)) {
  for (const auto& [instruction, slot] : program.uniforms) {
    const Register number = instruction.arguments[0];
    if (instruction.op == Op::scalar) {
      slots_[slot] = spread(&scalars[number], instruction.type, buffers_);
    } else {
      slots_[slot] = visit_dtype(instruction.type, [&]<class T>(std::type_identity<T>) {
        T value{};
        if constexpr (Number<T> || kSame<T, Boolean>) value = convert<T>(number);
        return spread(&value, dtype_of<If<Number<T>, T, bool>>, buffers_);
      });
    }
    buffers_ += kMaxStepBytes;
  }
}

void Interpreter::run(int64 lines, int64 count, bool into_twins) const {
  const int64 twinned = into_twins ? program_.alternating : 0;
  for (const TileProgram::Operation& operation : program_.operations) {
    const Lines& a = slots_[operation.arguments[0]];
    const Lines& b = slots_[operation.arguments[1]];
    const Lines& c = slots_[operation.arguments[2]];
    const int64 buffer = operation.buffer + (operation.buffer < twinned ? twinned : 0);

    // A value is broadcast in each direction in which all its arguments are.
    const bool lines_differ = (a.pitch | b.pitch | c.pitch) != 0;
    const bool elements_differ = (a.step | b.step | c.step) != 0;
    const int64 width = elements_differ ? count : kStepElements;
    OutputLines out{buffers_ + buffer * buffer_bytes_,
                    lines_differ ? width * operation.element_bytes : 0, lines_differ ? lines : 1,
                    0};
    slots_[operation.slot] = {out.to, out.pitch,
                              elements_differ ? kStepElements * operation.element_bytes : 0, 0};

    // Lines without gaps are as good as one, which matters where they are short.
    const auto dense = [&](const Lines& x) { return x.pitch * kStepElements == count * x.step; };
    const int64 length =
        dense(a) && dense(b) && dense(c) ? std::exchange(out.lines, 1) * width : width;
    out.steps = ceil_div(length, kStepElements);
    operation.primitive(out, a, b, c);
  }
}

Lines spread(const void* number, DType dtype, std::byte* to) {
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (Number<T> || kSame<T, Boolean>) {
      const auto value = convert<Held<T>>(read<T>(static_cast<const std::byte*>(number)));
      for (std::size_t i = 0; i < kStepElements; ++i) write(to + i * sizeof(value), value);
    }
  });
  return {to, 0, 0, 0};
}

}  // namespace axfold::detail::cpu
