// A Program as calls of primitives, and the interpreter that runs them over one tile at a time.
#pragma once

#include <span>
#include <vector>

#include "cpu/kernels/primitives.hpp"

namespace axfold::detail::cpu {

// The type in which a tile holds the numbers of a real type.
DType held_as(DType dtype);

// Each value has a slot, which says where its lines are. Computed values take turns in a few
// tile-sized buffers, as in registers.
struct TileProgram {
  // An `input`, `left` or `right`, whose slot the caller fills.
  struct Input {
    Instruction instruction;
    std::size_t slot;
    // Then its lines may be 16-bit floats, or a single number each, where they lie.
    bool is_only_chained = false;
  };

  // A `scalar` or `constant`.
  using Uniform = Input;

  // A primitive, or else a chain.
  struct Operation {
    Primitive primitive;
    ChainKernel chain;
    std::vector<Argument> arguments;  // a primitive's last is repeated to make three
    std::size_t slot;
    int64 element_bytes;
    int64 buffer;
  };

  enum class Results {
    anywhere,  // one that is an input stays where the caller put it
    in_buffers,
    // Runs that take turns between those buffers and their twins can feed each other.
    in_alternate_buffers,
  };

  TileProgram(const Program& program, const Primitives& primitives, Results placement);

  // What an Interpreter needs for tiles of that many elements.
  [[nodiscard]] int64 scratch_bytes(int64 elements) const;
  [[nodiscard]] int64 buffer_bytes(int64 elements) const;

  std::vector<Input> inputs;
  std::vector<Uniform> uniforms;
  std::vector<Operation> operations;
  std::vector<std::size_t> results;  // slots; a complex value has two
  std::size_t slots = 0;
  int64 widest_bytes = 4;  // of any value
  int64 buffers = 0;
  int64 alternating = 0;  // the first so many buffers have a twin, that many further on

 private:
  std::size_t lower(const Instruction& instruction, DType argument,
                    const std::array<std::size_t, 3>& arguments, const Primitives& primitives);
  std::size_t add_operation(Primitive primitive, const std::array<std::size_t, 3>& arguments,
                            DType type);
  std::size_t add_chain(std::size_t first, DType type, const Primitives& primitives);
  std::size_t add_link(const Instruction& instruction, std::array<std::size_t, 3> arguments,
                       const std::vector<int>& uses, const Primitives& primitives);
  void assign_buffers(Results placement);
};

// Whether much of each line's last step would be idle, unless the lines are taken as one.
inline bool wastes_steps(int64 lines, int64 count) {
  return lines > 1 && count < 4 * kStepElements && count % kStepElements != 0;
}

class Interpreter {
 public:
  // `scratch` is aligned, and has the program's scratch_bytes(elements). Chains fetch `upcoming`.
  Interpreter(const TileProgram& program, std::span<const ScalarSlot> scalars, std::byte* scratch,
              int64 elements, Upcoming* upcoming = nullptr);

  [[nodiscard]] Lines& operator[](const TileProgram::Input& input) const {
    return slots_[input.slot];
  }
  [[nodiscard]] const Lines& result(std::size_t index) const {
    return slots_[program_.results[index]];
  }

  // Each line has `count` elements. An input may have a step of 0 only if its pitch is 0 too,
  // or the tile has room for a step in each line. The last operation writes to `last`, if given.
  void run(int64 lines, int64 count, bool into_twins = false,
           const OutputLines* last = nullptr) const;

 private:
  const TileProgram& program_;
  Lines* slots_;
  std::byte* buffers_;
  int64 buffer_bytes_;
  Upcoming* upcoming_;
};

// Fills a step with one stored number, and returns it as any number of lines of any length.
Lines spread(const void* number, DType dtype, std::byte* to);

}  // namespace axfold::detail::cpu
