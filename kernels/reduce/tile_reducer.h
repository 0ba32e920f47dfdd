// TileReducer computes a tile of a reduction's outputs, in any layout, by presenting their terms to
// a ReduceKernel as plain matrices. The parallel loops of cpu_plan.cc make one for each window, on
// the stack of a CPU worker; it is never shared.
#ifndef TENSORD_KERNELS_REDUCE_TILE_REDUCER_H_
#define TENSORD_KERNELS_REDUCE_TILE_REDUCER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/window.h"
#include "kernels/reduce/reduce_kernel.h"
#include "kernels/reduce/reduction.h"

namespace tensord {

enum class Strategy : uint8_t {
  kAlong,         // Terms are contiguous.
  kAcross,        // Outputs are contiguous, if only a few at a time.
  kInterleaved,   // A few outputs alternate in one long run, which is read as wide rows.
  kPackedAlong,   // Any other layout is first copied to a buffer, so that terms are contiguous...
  kPackedAcross,  // ...or outputs are. For short rows that is a transpose.
};

// The packing buffer, which should stay in the first-level cache.
inline constexpr int64_t kPackBytes = 16384;
inline constexpr int64_t kPackAlignment = 32;

// For kInterleaved: how many terms of each of `outputs` make a wide row of whole vectors. A power
// of two.
int64_t InterleavedTerms(const ReduceKernel& kernel, int64_t outputs);

// How many outputs fit a TileReducer, as totals and on their way through the last step.
int64_t MostOutputs(const Reduction& reduction, const ReduceKernel& kernel);

// In the methods, `kept` and `terms` are parts of the Reduction's windows of those names.
class TileReducer {
 public:
  TileReducer(const Reduction& reduction, const ReduceKernel& kernel, const std::byte* input);

  // Replaces the totals with one for each position of `kept`, over `terms`. The tile
  // holds at most MostOutputs() positions.
  void Reduce(Strategy strategy, const Window& kept, const Window& terms);
  // Computes the totals as above, then calls Finish. Totals that need no last step are made in the
  // output itself.
  void ReduceInto(Strategy strategy, const Window& kept, const Window& terms, std::byte* output);
  // For terms that are split between windows: Save stores the totals, Load starts from those that
  // another TileReducer saved, and Merge adds more of them.
  void Load(Totals from, int64_t count);
  void Merge(Totals from, int64_t count);
  void Save(Totals to, int64_t count);
  // Applies the last step, and writes the tile to the output.
  void Finish(const Window& kept, std::byte* output);

 private:
  // Room for the totals, and for a vector stored at the last of them.
  using Array = std::array<std::byte, kTotalsBytes + 256>;

  void Along(const Window& kept, const Window& terms);
  void Across(const Window& kept, const Window& terms);
  void Interleaved(const Window& kept, const Window& terms);
  void Packed(bool along, const Window& kept, const Window& terms);

  // `strategy`, unless a whole vector of a short row would reach past the input.
  Strategy Safe(Strategy strategy, const Window& kept, const Window& terms) const;
  // Where the tile starts in the output, if it is an aligned array there; otherwise null.
  std::byte* DenseTile(const Window& kept, std::byte* output) const;
  Totals At(Totals totals, int64_t position) const { return kernel_.format.At(totals, position); }
  ReduceArgs Args(int64_t first_index, int64_t index_step = 1) const;
  // Next gives where the next call of the kernel should write. Absorb then merges the `count`
  // totals that it wrote into the running ones.
  Totals Next();
  void Absorb(int64_t count);

  const Reduction& reduction_;
  const ReduceKernel& kernel_;
  const std::byte* input_;
  const int64_t size_;
  const int64_t input_end_;
  std::byte* Totals::*const finished_;
  bool started_ = false;
  Totals totals_;
  alignas(64) std::array<Array, 4> arrays_;
  alignas(64) std::array<std::byte, kPackBytes + 64> packed_;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_TILE_REDUCER_H_
