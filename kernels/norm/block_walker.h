// BlockWalker presents a normalization's groups, whatever their strides, to the micro-kernels of
// block_kernel.h as contiguous blocks. cpu_plan.cc builds one on the thread that plans the program.
// It is then immutable, and the CPU workers call Walk concurrently.
#ifndef TENSORD_KERNELS_NORM_BLOCK_WALKER_H_
#define TENSORD_KERNELS_NORM_BLOCK_WALKER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/norm/block_kernel.h"
#include "kernels/norm/normalization.h"

namespace tensord {

// Terms are cut into nearly equal chunks, and the groups' innermost dimension into bundles. A piece
// is one chunk of one bundle. Where a piece's rows are not contiguous or too short, it is copied to
// and from buffers; spare values there are zero, and stand for groups that do not exist.
class BlockWalker {
 public:
  static constexpr int64_t kMostGroups = 512;  // In a bundle.

  struct Place {
    int64_t groups;   // How many the block really has.
    int64_t group;    // The first one's kNumber,
    int64_t channel;  // and its kChannel.
    int64_t chunk;
    int64_t term;  // The chunk's first.
  };
  using Visit = absl::FunctionRef<void(const Place&, const NormalizationBlock&)>;

  static bool PrefersAcross(const NormalizationLayout& layout);

  BlockWalker(const NormalizationLayout& layout, const BlockKernel& kernel);

  int64_t chunks() const { return chunks_; }
  int64_t ChunkLength(int64_t chunk) const {
    return terms_.extent / chunks_ + (chunk < terms_.extent % chunks_ ? 1 : 0);
  }
  // A position for each piece.
  Window Pieces() const;
  // How many pieces take as long as about this many values.
  int64_t PiecesIn(int64_t values) const;
  // Visits each piece in a tile of Pieces(). Unless `writes`, y must be left alone.
  void Walk(const CpuOperands& operands, const Window& tile, bool writes, Visit visit) const;

 private:
  Window outer_;       // The groups but for their innermost dimension,
  Window::Dim inner_;  // which is this.
  Window::Dim terms_;
  GpuOperand x_;
  GpuOperand y_;
  int64_t size_;
  bool across_;
  bool is_softmax_;
  int64_t chunks_;
  int64_t bundle_;  // Groups in each but the last.
  int64_t bundles_;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_NORM_BLOCK_WALKER_H_
