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

bool is_a_link(const Instruction& instruction) {
  const Op op = instruction.op;
  return !is_integral(instruction.type) &&
         (op == Op::add || op == Op::subtract || op == Op::multiply || op == Op::abs);
}

// Of each register.
std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.code.size());
  for (const Instruction& instruction : program.code) {
    for (std::size_t i = 0; i < arity_of(instruction.op); ++i) ++uses[instruction.arguments[i]];
  }
  for (const Value& value : program.results) ++uses[value.re], ++uses[value.im];
  return uses;
}

bool cast_keeps_bits(DType from, DType to) {
  return is_integral(from) && is_integral(to) && size_of(to) == size_of(held_as(from));
}

// Gives each line its own copy, without gaps.
void repeat(Lines& x, int64 lines, int64 count) {
  auto* const first = const_cast<std::byte*>(x.data);  // NOLINT(*-const-cast): it is a buffer
  x.pitch = count * x.step / kStepElements;
  for (int64 done = 1; done < lines; done *= 2)
    std::copy_n(first, std::min(done, lines - done) * x.pitch, first + done * x.pitch);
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
  const std::vector<int> uses = count_uses(program);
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
    slot_of.push_back(is_a_link(instruction) ? add_link(instruction, arguments, uses, primitives)
                                             : lower(instruction, last, arguments, primitives));
  }

  const auto add_result = [&](Register value) {
    std::size_t slot = slot_of[value];
    if (placement != Results::anywhere &&
        std::ranges::find(operations, slot, &Operation::slot) == operations.end()) {
      const DType held = held_as(program.code[value].type);
      slot = is_integral(held)
                 ? add_operation(primitives.cast(held, held), {slot, slot, slot}, held)
                 : add_chain(slot, held, primitives);
    }
    results.push_back(slot);
  };
  for (const Value& value : program.results) {
    add_result(value.re);
    if (is_complex(value.dtype)) add_result(value.im);
  }
  for (Input& input : inputs) {
    input.is_only_chained =
        std::ranges::count(results, input.slot) == 0 &&
        std::ranges::all_of(operations, [&](const Operation& operation) {
          return operation.chain != nullptr ||
                 std::ranges::count(operation.arguments, input.slot, &Argument::slot) == 0;
        });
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
  operations.push_back({primitive,
                        nullptr,
                        {{arguments[0]}, {arguments[1]}, {arguments[2]}},
                        slots,
                        held_bytes(type),
                        kNoBuffer});
  return slots++;
}

std::size_t TileProgram::add_chain(std::size_t first, DType type, const Primitives& primitives) {
  operations.push_back(
      {nullptr, primitives.chain(type), {{first, Link::load}}, slots, held_bytes(type), kNoBuffer});
  return slots++;
}

// Continues the chain of an argument that has no other use, which moves that chain to the end.
std::size_t TileProgram::add_link(const Instruction& instruction,
                                  std::array<std::size_t, 3> arguments,
                                  const std::vector<int>& uses, const Primitives& primitives) {
  const auto open_chain = [&](std::size_t i) {
    return std::ranges::find_if(operations, [&](const Operation& operation) {
      return operation.slot == arguments[i] && operation.chain != nullptr &&
             uses[instruction.arguments[i]] == 1;
    });
  };
  const bool is_swapped = instruction.op != Op::abs && open_chain(0) == operations.end() &&
                          open_chain(1) != operations.end();
  if (const auto earlier = open_chain(is_swapped ? 1 : 0); earlier != operations.end()) {
    std::rotate(earlier, earlier + 1, operations.end());
    operations.back().slot = slots++;
  } else {
    add_chain(arguments[0], instruction.type, primitives);
  }
  Operation& chain = operations.back();
  Link link = is_swapped ? Link::subtract_from : Link::subtract;
  if (instruction.op == Op::add) link = Link::add;
  if (instruction.op == Op::multiply) link = Link::multiply;
  if (instruction.op == Op::abs) link = Link::abs;
  const std::size_t other = arguments[is_swapped ? 0 : 1];
  chain.arguments.push_back({link == Link::abs ? chain.arguments.back().slot : other, link});
  return chain.slot;
}

// Results keep their buffers. Any other value takes the one freed last, which is still in cache.
void TileProgram::assign_buffers(Results placement) {
  std::vector<std::size_t> last_use(slots);
  for (Operation& operation : operations) {
    for (const Argument& argument : operation.arguments) last_use[argument.slot] = operation.slot;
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
    for (const auto& [slot, link] : operation.arguments) {
      if (last_use[slot] == operation.slot && borrowed[slot] != kNoBuffer) {
        free.push_back(std::exchange(borrowed[slot], kNoBuffer));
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
                         std::byte* scratch, int64 elements, Upcoming* upcoming)
    : program_(program),
      slots_(reinterpret_cast<Lines*>(scratch)),
      buffers_(scratch + table_bytes(program)),
      buffer_bytes_(program.buffer_bytes(elements)),
      upcoming_(upcoming) {
  for (const auto& [instruction, slot, is_only_chained] : program.uniforms) {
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

void Interpreter::run(int64 lines, int64 count, bool into_twins, const OutputLines* last) const {
  const bool is_wasteful = wastes_steps(lines, count);
  const int64 twinned = into_twins ? program_.alternating : 0;
  for (const TileProgram::Operation& operation : program_.operations) {
    const int64 buffer = operation.buffer + (operation.buffer < twinned ? twinned : 0);
    const auto argument = [&](std::size_t i) -> Lines& {
      return slots_[operation.arguments[i].slot];
    };

    // A value is broadcast in each direction in which all its arguments are.
    bool lines_differ = false;
    bool elements_differ = false;
    bool is_dense = true;
    for (std::size_t i = 0; i < operation.arguments.size(); ++i) {
      const Lines& x = argument(i);
      lines_differ |= x.pitch != 0;
      elements_differ |= x.step != 0;
      is_dense &= x.pitch * kStepElements == count * x.step || (is_wasteful && x.can_repeat);
    }
    const bool repeats = is_wasteful && is_dense && lines_differ;
    for (std::size_t i = 0; repeats && i < operation.arguments.size(); ++i) {
      if (argument(i).can_repeat && argument(i).pitch == 0) repeat(argument(i), lines, count);
    }
    const int64 width = elements_differ ? count : kStepElements;
    OutputLines out{buffers_ + buffer * buffer_bytes_,
                    lines_differ ? width * operation.element_bytes : 0,
                    lines_differ ? lines : 1,
                    0,
                    {},
                    upcoming_};
    slots_[operation.slot] = {out.to, out.pitch,
                              elements_differ ? kStepElements * operation.element_bytes : 0, 0};
    slots_[operation.slot].can_repeat = is_wasteful && elements_differ && !lines_differ;

    // Lines without gaps are as good as one, which matters where they are short.
    out.steps = ceil_div(is_dense ? std::exchange(out.lines, 1) * width : width, kStepElements);
    if (last != nullptr && &operation == &program_.operations.back()) out = *last;
    if (operation.primitive != nullptr) {
      operation.primitive(out, argument(0), argument(1), argument(2));
    } else {
      operation.chain(out, slots_, operation.arguments.data(), std::ssize(operation.arguments));
    }
    // What depends only on these is still computed for one line.
    for (std::size_t i = 0; repeats && i < operation.arguments.size(); ++i) {
      if (argument(i).can_repeat) argument(i).pitch = 0;
    }
  }
  // Another program may take these for more lines.
  for (const std::size_t slot : program_.results) slots_[slot].can_repeat = false;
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
