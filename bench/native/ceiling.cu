// The GPU's ceiling: kernels that move bytes and compute nothing. CuPy compiles this file.

// A block reads a tile of `Loads` vectors for each thread, then writes `tile_writes` vectors.
template <int Loads>
__device__ void move_bytes(const uint4* __restrict__ source, long long reads,
                           uint4* __restrict__ target, long long tile_writes) {
  const long long tile_reads = static_cast<long long>(blockDim.x) * Loads;
  for (long long tile = blockIdx.x; tile * tile_reads < reads; tile += gridDim.x) {
    const long long first = tile * tile_reads + threadIdx.x;
    uint4 loaded[Loads];
#pragma unroll
    for (int i = 0; i < Loads; ++i) {
      const long long at = first + i * blockDim.x;
      loaded[i] = at < reads ? source[at] : uint4{};
    }
    uint4 mixed{};
#pragma unroll
    for (const uint4& v : loaded) {
      mixed = {mixed.x ^ v.x, mixed.y ^ v.y, mixed.z ^ v.z, mixed.w ^ v.w};
    }
    for (long long i = threadIdx.x; i < tile_writes; i += blockDim.x) {
      target[tile * tile_writes + i] = mixed;
    }
    // All but never true, yet it keeps the compiler from dropping the loads.
    if ((mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x9e3779b9U) target[0] = mixed;
  }
}

extern "C" __global__ void move_bytes_4(const uint4* source, long long reads, uint4* target,
                                        long long tile_writes) {
  move_bytes<4>(source, reads, target, tile_writes);
}

extern "C" __global__ void move_bytes_8(const uint4* source, long long reads, uint4* target,
                                        long long tile_writes) {
  move_bytes<8>(source, reads, target, tile_writes);
}
