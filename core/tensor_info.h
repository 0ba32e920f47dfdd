// TensorInfo describes a tensor apart from its memory: type, shape, strides, offset and
// quantization. Clients describe their buffers with it, shape rules return it, and kernels are
// planned from it. It is one of the client library's public headers. Several threads may call the
// const methods of one instance.
#ifndef TENSORD_CORE_TENSOR_INFO_H_
#define TENSORD_CORE_TENSOR_INFO_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/shape.h"
#include "core/status.h"

namespace tensord {

// What the axes of an image batch mean. The shape is in the same order.
enum class Layout : uint8_t { kNchw, kNhwc };

// real = (stored - zero_point) * scale: one pair for the tensor, or one for each index of `axis`.
struct Quantization {
  static Quantization PerTensor(double scale, int64_t zero_point) {
    return {{scale}, {zero_point}, std::nullopt};
  }
  bool operator==(const Quantization&) const = default;

  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  std::optional<int> axis;
};

// Spare elements around the two innermost dimensions: left and right of each row, and rows above
// and below each plane.
struct Padding {
  bool operator==(const Padding&) const = default;

  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  int64_t left = 0;
};

// A box of coordinates.
struct Region {
  bool operator==(const Region&) const = default;

  std::vector<int64_t> start;
  Shape shape;
};

// The bytes [begin, end).
struct ByteRange {
  int64_t size() const { return end - begin; }
  bool operator==(const ByteRange&) const = default;

  int64_t begin = 0;
  int64_t end = 0;
};

// A value type. Every instance is sound: its sizes do not overflow, and its elements lie within
// bytes [0, total_size()) of its memory. A method that fails leaves it unchanged.
//
// An element is `channels` adjacent values. Operators treat channels independently, as an innermost
// dimension that has no axis number.
class TensorInfo {
 public:
  // An f32 scalar.
  TensorInfo() = default;

  // Row-major, with no gaps. Extents may be 0 or kDynamic.
  static StatusOr<TensorInfo> Dense(DType dtype, Shape shape, int64_t channels = 1);
  // Any placement. Strides are in bytes and may be negative, zero or odd; `offset` is the byte at
  // which element [0, ..., 0] starts.
  static StatusOr<TensorInfo> Strided(DType dtype, Shape shape, std::vector<int64_t> strides,
                                      int64_t offset = 0, int64_t channels = 1);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t channels() const { return channels_; }
  // Bytes in one element, with all its channels.
  int64_t element_size() const { return channels_ * SizeOf(dtype_); }

  // While any dimension is dynamic, strides and sizes are 0.
  const std::vector<int64_t>& strides() const { return strides_; }
  int64_t offset() const { return offset_; }
  int64_t num_elements() const { return num_elements_; }
  int64_t num_values() const { return num_elements_ * channels_; }
  // Bytes to allocate, padding included.
  int64_t total_size() const { return total_size_; }
  // Bytes that the elements take without gaps.
  int64_t dense_size() const { return num_elements_ * element_size(); }
  // From the lowest byte of any element to just past the highest.
  ByteRange extent() const { return extent_; }
  // Whether the elements are row-major with no gaps, at whatever offset.
  bool is_dense() const;
  StatusOr<int64_t> OffsetOf(std::span<const int64_t> coordinate) const;

  Layout layout() const { return layout_; }
  // Names the axes; moves nothing.
  void set_layout(Layout layout) { layout_ = layout; }

  const std::optional<Quantization>& quantization() const { return quantization_; }
  Status SetQuantization(std::optional<Quantization> quantization);

  // The elements that hold meaningful values: all of them, unless set. Operators ignore it.
  Region valid_region() const;
  Status SetValidRegion(Region region);
  void ResetValidRegion() { valid_region_.reset(); }

  // The methods from ExtendPadding to Bind lay the tensor out anew, row-major. Each fails once the
  // tensor is locked.
  const Padding& padding() const { return padding_; }
  // Each side becomes at least as wide as in `padding`. Sides that the rank lacks stay 0.
  Status ExtendPadding(const Padding& padding);
  // Extends by 4 elements on each side, and 32 more on the right.
  Status AutoPad();
  Status ResetPadding();
  Status Resize(Shape shape);
  Status MarkDynamic(int64_t axis);
  // Gives every dynamic dimension its extent. The others must match `shape`.
  Status Bind(const Shape& shape);
  bool is_dynamic() const;

  // Memory has been attached, so sizes and strides must not change.
  void Lock() { locked_ = true; }
  bool locked() const { return locked_; }

  // Views describe part of the same memory. They keep the total size and the lock, and have no
  // padding of their own.
  StatusOr<TensorInfo> Crop(const Region& region) const;
  // Indices begin, begin + step, ... up to but excluding `end`. With a negative step, an `end` of
  // -1 includes index 0.
  StatusOr<TensorInfo> Slice(int64_t axis, int64_t begin, int64_t end, int64_t step = 1) const;
  // Axis i of the view is axis axes[i] of this. {0,2,3,1} turns NCHW to NHWC; {0,3,1,2}, back.
  StatusOr<TensorInfo> Permute(const std::vector<int64_t>& axes) const;

  // The same elements, dense at offset 0, in memory of their own.
  TensorInfo Packed() const;
  // The same strides, with the lowest byte of any element moved to byte `begin`.
  StatusOr<TensorInfo> PlacedAt(int64_t begin) const;

  // "u8[480,640]x3": type, shape, and channels if several.
  std::string ToString() const;
  // A byte string for cache keys. Two are equal if and only if an operator can tell the tensors
  // apart by nothing but their offsets.
  std::string Signature() const;
  bool operator==(const TensorInfo&) const = default;

 private:
  Status CheckShape() const;
  Status CheckStatic() const;
  Status LayOut();
  Status Measure();
  Status Rebuild(Shape shape, Padding padding);
  TensorInfo Unpadded() const;

  DType dtype_ = DType::kF32;
  Layout layout_ = Layout::kNchw;
  bool locked_ = false;
  int64_t channels_ = 1;
  Shape shape_;
  std::vector<int64_t> strides_;
  int64_t offset_ = 0;
  int64_t num_elements_ = 1;
  int64_t total_size_ = sizeof(float);
  ByteRange extent_ = {0, sizeof(float)};
  Padding padding_;
  std::optional<Region> valid_region_;
  std::optional<Quantization> quantization_;
};

}  // namespace tensord

#endif  // TENSORD_CORE_TENSOR_INFO_H_
