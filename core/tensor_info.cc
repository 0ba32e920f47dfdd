#include "core/tensor_info.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/signature.h"

namespace tensord {
namespace {

// Sizes stay this far below 2^63, so that code holding a TensorInfo can add a few of them, or
// negate a stride, unchecked.
constexpr int64_t kMaxBytes = int64_t{1} << 60;

bool Fits(Checked bytes) {
  return bytes.ok() && bytes.value() <= kMaxBytes && bytes.value() >= -kMaxBytes;
}

Status Overflow(const TensorInfo& info) {
  return InvalidArgument("the size of %s overflows; a tensor may span at most 2^60 bytes",
                         info.ToString());
}

Status CheckRegion(const Region& region, const Shape& shape) {
  bool inside = region.start.size() == shape.size() && region.shape.size() == shape.size();
  for (size_t i = 0; inside && i < shape.size(); ++i) {
    inside = region.start[i] >= 0 && region.start[i] <= shape[i] && region.shape[i] >= 0 &&
             region.shape[i] <= shape[i] - region.start[i];
  }
  if (inside) return {};
  return InvalidArgument("the region %s at [%s] does not lie within shape %s",
                         ShapeToString(region.shape), absl::StrJoin(region.start, ","),
                         ShapeToString(shape));
}

Status CheckQuantization(const Quantization& quantization, DType dtype, const Shape& shape) {
  if (!IsInteger(dtype)) {
    return InvalidArgument("a scale and zero point need an integer type, not %s", DTypeName(dtype));
  }
  int64_t count = 1;
  if (quantization.axis) {
    TD_ASSIGN_OR_RETURN(const int axis,
                        NormalizeAxis(*quantization.axis, static_cast<int>(shape.size())));
    count = shape[axis];
  }
  if (std::ssize(quantization.scales) != count || std::ssize(quantization.zero_points) != count) {
    return InvalidArgument("quantization has %d scales and %d zero points; %s needs %d of each",
                           quantization.scales.size(), quantization.zero_points.size(),
                           ShapeToString(shape), count);
  }
  for (const double scale : quantization.scales) {
    if (!std::isfinite(scale) || scale <= 0) {
      return InvalidArgument("scale is %g; it must be positive and finite", scale);
    }
  }
  for (const int64_t zero : quantization.zero_points) {
    if (zero < LowestOf(dtype) || (zero > 0 && static_cast<uint64_t>(zero) > HighestOf(dtype))) {
      return InvalidArgument("zero point is %d; for %s it must be from %d to %d", zero,
                             DTypeName(dtype), LowestOf(dtype), HighestOf(dtype));
    }
  }
  return {};
}

// How many of begin, begin + step, ... come before `end`.
int64_t CountSteps(int64_t begin, int64_t end, int64_t step) {
  return step > 0 ? CeilDiv(std::max<int64_t>(end - begin, 0), step)
                  : CeilDiv(std::max<int64_t>(begin - end, 0), -step);
}

}  // namespace

StatusOr<TensorInfo> TensorInfo::Dense(DType dtype, Shape shape, int64_t channels) {
  TensorInfo info;
  info.dtype_ = dtype;
  info.shape_ = std::move(shape);
  info.channels_ = channels;
  TD_RETURN_IF_ERROR(info.LayOut());
  return info;
}

StatusOr<TensorInfo> TensorInfo::Strided(DType dtype, Shape shape, std::vector<int64_t> strides,
                                         int64_t offset, int64_t channels) {
  TD_ASSIGN_OR_RETURN(TensorInfo info, Dense(dtype, std::move(shape), channels));
  TD_RETURN_IF_ERROR(info.CheckStatic());
  if (strides.size() != info.shape_.size()) {
    return InvalidArgument("shape %s has %d strides; it needs %d", ShapeToString(info.shape_),
                           strides.size(), info.rank());
  }
  info.strides_ = std::move(strides);
  info.offset_ = offset;
  TD_RETURN_IF_ERROR(info.Measure());
  info.total_size_ = info.extent_.end;
  return info;
}

Status TensorInfo::CheckShape() const {
  if (std::ranges::find(kAllDTypes, dtype_) == kAllDTypes.end()) {
    return InvalidArgument("data type %d is unknown", static_cast<int>(dtype_));
  }
  if (shape_.size() > kMaxRank) {
    return InvalidArgument("rank is %d; it must be at most %d", shape_.size(), kMaxRank);
  }
  if (channels_ < 1) return InvalidArgument("channels is %d; it must be at least 1", channels_);
  for (int i = 0; i < rank(); ++i) {
    if (shape_[i] < 0 && shape_[i] != kDynamic) {
      return InvalidArgument("dimension %d is %d; it must be at least 0", i, shape_[i]);
    }
  }
  return {};
}

Status TensorInfo::CheckStatic() const {
  if (!is_dynamic()) return {};
  return InvalidArgument("%s has a dynamic dimension; bind it first", ToString());
}

// Derives strides, offset and sizes from the shape and padding.
Status TensorInfo::LayOut() {
  TD_RETURN_IF_ERROR(CheckShape());
  strides_.assign(shape_.size(), 0);
  Checked size = Checked(channels_) * SizeOf(dtype_);
  Checked offset = 0;
  for (int i = rank() - 1; i >= 0; --i) {
    const bool row = i == rank() - 1;
    const bool column = i == rank() - 2;
    const int64_t before = row ? padding_.left : column ? padding_.top : 0;
    const int64_t after = row ? padding_.right : column ? padding_.bottom : 0;
    strides_[i] = size.value();
    offset = offset + size * before;
    // An empty dimension counts as 1 here, so that it cannot hide an overflow in the others.
    size = size * (Checked(before) + std::max<int64_t>(shape_[i], 1) + after);
  }
  if (!Fits(size)) return Overflow(*this);
  if (is_dynamic()) {
    std::ranges::fill(strides_, 0);
    offset_ = num_elements_ = total_size_ = 0;
    extent_ = {};
    return {};
  }
  const bool empty = std::ranges::count(shape_, 0) > 0;
  offset_ = empty ? 0 : offset.value();
  total_size_ = empty ? 0 : size.value();
  return Measure();
}

// Derives the element count and extent from the shape, strides and offset.
Status TensorInfo::Measure() {
  num_elements_ = 1;
  Checked low = offset_;
  Checked high = Checked(offset_) + element_size();
  for (int i = 0; i < rank(); ++i) {
    num_elements_ *= shape_[i];
    if (!Fits(strides_[i])) return Overflow(*this);
    Checked& side = strides_[i] < 0 ? low : high;
    side = side + Checked(strides_[i]) * std::max<int64_t>(shape_[i] - 1, 0);
  }
  if (!Fits(low) || !Fits(high)) return Overflow(*this);
  extent_ = num_elements_ == 0 ? ByteRange{offset_, offset_} : ByteRange{low.value(), high.value()};
  if (extent_.begin < 0) {
    return InvalidArgument(
        "%s with offset %d and strides [%s] reaches byte %d, before the start of its memory",
        ToString(), offset_, absl::StrJoin(strides_, ","), extent_.begin);
  }
  return {};
}

bool TensorInfo::is_dynamic() const { return std::ranges::count(shape_, kDynamic) > 0; }

bool TensorInfo::is_dense() const {
  if (num_elements_ == 0) return true;
  int64_t stride = element_size();
  for (int i = rank() - 1; i >= 0; --i) {
    if (shape_[i] != 1 && strides_[i] != stride) return false;
    stride *= shape_[i];
  }
  return true;
}

StatusOr<int64_t> TensorInfo::OffsetOf(std::span<const int64_t> coordinate) const {
  bool inside = coordinate.size() == shape_.size() && !is_dynamic();
  int64_t offset = offset_;
  for (int i = 0; inside && i < rank(); ++i) {
    inside = coordinate[i] >= 0 && coordinate[i] < shape_[i];
    if (inside) offset += coordinate[i] * strides_[i];
  }
  if (inside) return offset;
  return Error(StatusCode::kOutOfRange, "coordinate [%s] is outside shape %s",
               absl::StrJoin(coordinate, ","), ShapeToString(shape_));
}

Status TensorInfo::SetQuantization(std::optional<Quantization> quantization) {
  if (quantization) {
    TD_RETURN_IF_ERROR(CheckQuantization(*quantization, dtype_, shape_));
    if (quantization->axis && *quantization->axis < 0) *quantization->axis += rank();
  }
  quantization_ = std::move(quantization);
  return {};
}

Region TensorInfo::valid_region() const {
  return valid_region_ ? *valid_region_ : Region{std::vector<int64_t>(shape_.size()), shape_};
}

Status TensorInfo::SetValidRegion(Region region) {
  TD_RETURN_IF_ERROR(CheckRegion(region, shape_));
  valid_region_.reset();
  if (region.shape != shape_) valid_region_ = std::move(region);
  return {};
}

Status TensorInfo::Rebuild(Shape shape, Padding padding) {
  if (locked_) {
    return Error(StatusCode::kFailedPrecondition,
                 "%s has memory attached, so its shape and padding cannot change", ToString());
  }
  if (shape.size() < 2) padding.top = padding.bottom = 0;
  if (shape.empty()) padding = {};
  TensorInfo next = *this;
  if (shape != shape_) next.valid_region_.reset();
  next.shape_ = std::move(shape);
  next.padding_ = padding;
  TD_RETURN_IF_ERROR(next.LayOut());
  TD_RETURN_IF_ERROR(next.SetQuantization(quantization_));
  *this = std::move(next);
  return {};
}

Status TensorInfo::ExtendPadding(const Padding& padding) {
  const int64_t least = std::min({padding.top, padding.right, padding.bottom, padding.left});
  if (least < 0) return InvalidArgument("padding is %d; it must be at least 0", least);
  return Rebuild(shape_, {.top = std::max(padding_.top, padding.top),
                          .right = std::max(padding_.right, padding.right),
                          .bottom = std::max(padding_.bottom, padding.bottom),
                          .left = std::max(padding_.left, padding.left)});
}

Status TensorInfo::AutoPad() {
  return ExtendPadding({.top = 4, .right = 36, .bottom = 4, .left = 4});
}

Status TensorInfo::ResetPadding() { return Rebuild(shape_, {}); }

Status TensorInfo::Resize(Shape shape) { return Rebuild(std::move(shape), padding_); }

Status TensorInfo::MarkDynamic(int64_t axis) {
  TD_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, rank()));
  Shape shape = shape_;
  shape[index] = kDynamic;
  return Resize(std::move(shape));
}

Status TensorInfo::Bind(const Shape& shape) {
  const auto binds = [](int64_t mine, int64_t given) {
    return given >= 0 && (mine == kDynamic || mine == given);
  };
  if (!std::ranges::equal(shape_, shape, binds)) {
    return InvalidArgument("shape is %s; it must match %s", ShapeToString(shape),
                           ShapeToString(shape_));
  }
  return is_dynamic() ? Resize(shape) : Status();
}

TensorInfo TensorInfo::Unpadded() const {
  TensorInfo view = *this;
  view.padding_ = {};
  return view;
}

StatusOr<TensorInfo> TensorInfo::Crop(const Region& region) const {
  TD_RETURN_IF_ERROR(CheckStatic());
  TD_RETURN_IF_ERROR(CheckRegion(region, shape_));
  TensorInfo view = Unpadded();
  for (int i = 0; i < rank(); ++i) {
    TD_ASSIGN_OR_RETURN(view, view.Slice(i, region.start[i], region.start[i] + region.shape[i]));
  }
  return view;
}

StatusOr<TensorInfo> TensorInfo::Slice(int64_t axis, int64_t begin, int64_t end,
                                       int64_t step) const {
  TD_RETURN_IF_ERROR(CheckStatic());
  TD_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, rank()));
  const int64_t extent = shape_[index];
  const bool inside = step > 0 ? 0 <= begin && begin <= end && end <= extent
                               : -1 <= end && end <= begin && begin < extent;
  if (step == 0 || !Fits(step) || !inside) {
    return InvalidArgument("the slice %d:%d:%d does not lie within axis %d of %s", begin, end, step,
                           axis, ShapeToString(shape_));
  }
  const int64_t count = CountSteps(begin, end, step);
  TensorInfo view = Unpadded();
  view.shape_[index] = count;
  if (count > 1) view.strides_[index] *= step;
  if (count > 0 && num_elements_ > 0) view.offset_ += begin * strides_[index];
  TD_RETURN_IF_ERROR(view.Measure());

  if (valid_region_) {
    const int64_t low = valid_region_->start[index];
    const int64_t high = low + valid_region_->shape[index];
    const int64_t first = std::min(count, CountSteps(begin, step > 0 ? low : high - 1, step));
    const int64_t last = std::min(count, CountSteps(begin, step > 0 ? high : low - 1, step));
    view.valid_region_->start[index] = first;
    view.valid_region_->shape[index] = last - first;
  }
  if (quantization_ && quantization_->axis == index) {
    Quantization& kept = view.quantization_.emplace(Quantization{{}, {}, index});
    for (int64_t i = 0; i < count; ++i) {
      kept.scales.push_back(quantization_->scales[begin + i * step]);
      kept.zero_points.push_back(quantization_->zero_points[begin + i * step]);
    }
  }
  return view;
}

StatusOr<TensorInfo> TensorInfo::Permute(const std::vector<int64_t>& axes) const {
  TD_RETURN_IF_ERROR(CheckStatic());
  std::vector<int> order;
  for (const int64_t axis : axes) {
    TD_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, rank()));
    if (std::ranges::count(order, index) == 0) order.push_back(index);
  }
  if (order.size() != axes.size() || order.size() != shape_.size()) {
    return InvalidArgument("axes [%s] must name each axis of %s once", absl::StrJoin(axes, ","),
                           ShapeToString(shape_));
  }
  TensorInfo view = Unpadded();
  for (int i = 0; i < rank(); ++i) {
    view.shape_[i] = shape_[order[i]];
    view.strides_[i] = strides_[order[i]];
    if (valid_region_) {
      view.valid_region_->start[i] = valid_region_->start[order[i]];
      view.valid_region_->shape[i] = valid_region_->shape[order[i]];
    }
    if (quantization_ && quantization_->axis == order[i]) view.quantization_->axis = i;
  }
  if (order == std::vector{0, 2, 3, 1} && layout_ == Layout::kNchw) view.layout_ = Layout::kNhwc;
  if (order == std::vector{0, 3, 1, 2} && layout_ == Layout::kNhwc) view.layout_ = Layout::kNchw;
  return view;
}

TensorInfo TensorInfo::Packed() const {
  TensorInfo packed = Unpadded();
  packed.locked_ = false;
  packed.LayOut().OrThrow();  // Every instance passed this check when it was made.
  return packed;
}

StatusOr<TensorInfo> TensorInfo::PlacedAt(int64_t begin) const {
  TD_RETURN_IF_ERROR(CheckStatic());
  if (!Fits(begin)) return Overflow(*this);
  TensorInfo placed = Unpadded();
  placed.offset_ += begin - extent_.begin;
  TD_RETURN_IF_ERROR(placed.Measure());
  placed.total_size_ = placed.extent_.end;
  return placed;
}

std::string TensorInfo::Signature() const {
  std::string bytes;
  bytes.reserve(32 + 2 * sizeof(int64_t) * shape_.size());
  AppendBytes(bytes, dtype_, layout_, channels_, shape_, strides_, quantization_.has_value());
  if (quantization_) {
    AppendBytes(bytes, quantization_->scales, quantization_->zero_points,
                quantization_->axis.value_or(-1));
  }
  return bytes;
}

std::string TensorInfo::ToString() const {
  std::string text = DTypeName(dtype_) + ShapeToString(shape_);
  if (channels_ != 1) text += "x" + std::to_string(channels_);
  return text;
}

}  // namespace tensord
