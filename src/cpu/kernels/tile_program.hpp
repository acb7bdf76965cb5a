// A Program as calls of primitives, and the machine that runs them over one tile at a time.
#pragma once

#include <span>
#include <vector>

#include "cpu/kernels/primitives.hpp"

namespace axfold::detail::cpu {

// The type in which a tile holds the numbers of a real type.
DType held_as(DType dtype);

// Each value has a slot, which says where its lines are. Computed values take turns in a few
// tile-sized buffers, as in registers.
struct Tape {
  // An `input`, `left` or `right`, whose slot the caller fills.
  struct Leaf {
    Instruction instruction;
    std::size_t slot;
  };

  // A `scalar` or `constant`.
  using Uniform = Leaf;

  struct Step {
    Primitive primitive;
    std::array<std::size_t, 3> arguments;  // slots; the last is repeated where there are fewer
    std::size_t slot;
    int64 element_bytes;
    int64 buffer;
  };

  enum class Results {
    anywhere,  // one that is a leaf stays where the caller put it
    in_buffers,
    // Runs that take turns between those buffers and their twins can feed each other.
    in_alternate_buffers,
  };

  Tape(const Program& program, const Primitives& primitives, Results placement);

  // What a Machine needs for tiles of that many elements.
  [[nodiscard]] int64 scratch_bytes(int64 elements) const;
  [[nodiscard]] int64 buffer_bytes(int64 elements) const;

  std::vector<Leaf> leaves;
  std::vector<Uniform> uniforms;
  std::vector<Step> steps;
  std::vector<std::size_t> results;  // slots; a complex value has two
  std::size_t slots = 0;
  int64 widest_bytes = 4;  // of any value
  int64 buffers = 0;
  int64 alternating = 0;  // the first so many buffers have a twin, that many further on

 private:
  std::size_t lower(const Instruction& instruction, DType argument,
                    const std::array<std::size_t, 3>& arguments, const Primitives& primitives);
  std::size_t add_step(Primitive primitive, const std::array<std::size_t, 3>& arguments,
                       DType type);
  void assign_buffers(Results placement);
};

class Machine {
 public:
  // `scratch` is aligned, and has the tape's scratch_bytes(elements).
  Machine(const Tape& tape, std::span<const ScalarSlot> scalars, std::byte* scratch,
          int64 elements);

  [[nodiscard]] Lines& operator[](const Tape::Leaf& leaf) const { return slots_[leaf.slot]; }
  [[nodiscard]] const Lines& result(std::size_t index) const {
    return slots_[tape_.results[index]];
  }

  // Each line has `count` elements. A leaf may have a step of 0 only if its pitch is 0 too, or
  // the tile has room for a chunk in each line.
  void run(int64 lines, int64 count, bool into_twins = false) const;

 private:
  const Tape& tape_;
  Lines* slots_;
  std::byte* buffers_;
  int64 buffer_bytes_;
};

// Fills a chunk with one stored number, and returns it as any number of lines of any length.
Lines spread(const void* number, DType dtype, std::byte* chunk);

}  // namespace axfold::detail::cpu
