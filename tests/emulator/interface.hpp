// What a kernel compiled for the host shares with the emulator. No standard header: every kernel
// includes this one.
#pragma once

namespace axfold::emulator {

struct Index {
  unsigned x;
};

// Each kernel's shared object exports one, as `axfold_emulated_kernel`.
struct Interface {
  // From the kernel.
  void (*run_thread)(const void* arguments);
  unsigned long argument_bytes;
  void (*set_shared_memory)(void* memory);

  // From the emulator.
  bool (*meet_block)(bool vote);
  void* (*in_block_of_cluster)(void* shared, unsigned block);
  unsigned (*shuffle_xor)(unsigned value, unsigned lane_mask);
  unsigned long (*ballot)(bool vote);
  Index thread;
  Index block;
  Index threads;
  Index blocks;
};

// The stand-in compiler's "cubin" is this, then the shared object.
struct ImageHeader {
  static constexpr unsigned long kMagic = 0x756D65646C6F6678;

  unsigned long magic;
  unsigned long bytes;
};

}  // namespace axfold::emulator
