// Converters for slices, gathers and scatters.
#include <algorithm>
#include <bit>

#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

Operands Slice(Node& n, Builder& b, const char* op) {
  const Value sizes = n.List(2);
  const Value ends = b.Op(
      "select", {b.With("less", sizes, 0), b.List({INT64_MAX}), b.Op("add", {n.List(1), sizes})});
  const bool channels_first = n.IsChannelsFirst(0);
  return {{b.Op(op, {n.Stored(0, channels_first)}, {},
                {{"starts", n.List(1)},
                 {"ends", ends},
                 {"axes", channels_first ? b.List({0, 2, 3, 1}) : nullptr}}),
           channels_first}};
}

// As a NumPy index, with a bit of each mask for each of its entries.
Operands StridedSlice(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::StridedSliceOptions>();
  const Shape declared = n.DeclaredShape(1);
  if (declared.size() != 1 || declared[0] > 2 * kMaxRank)
    return {n.Invalid("its begin must be a short vector")};
  const int64_t count = declared[0];
  const int ellipsis = std::countr_zero(static_cast<uint32_t>(options.ellipsis_mask()));
  Ints entries, axes, added, removed, open_start, open_end,
      is_single;  // NOLINT(readability-isolate-declaration)
  for (int64_t i = 0; i < count; ++i) {
    const auto has = [&](int32_t mask) { return int64_t{(mask >> i) & 1}; };
    const int64_t axis = i < ellipsis ? i : i - count;
    if (i == ellipsis) continue;
    if (has(options.new_axis_mask()) != 0) {
      added.push_back(axis);
      continue;
    }
    entries.push_back(i);
    axes.push_back(axis);
    is_single.push_back(has(options.shrink_axis_mask()));
    open_start.push_back(has(options.begin_mask()));
    open_end.push_back(has(options.end_mask()));
    if (is_single.back() != 0) removed.push_back(axis);
  }
  const bool channels_first = n.IsChannelsFirst(0) && added.empty() && removed.empty();
  if (channels_first) std::ranges::transform(axes, axes.begin(), ChannelsFirstAxis);
  Value x = n.Stored(0, channels_first);
  if (!added.empty()) x = b.Op("expand_dims", {x}, {{"axis", added}});
  if (entries.empty()) return {{x, channels_first}};

  const auto given = [&](int input) { return b.Op("gather", {n.List(input), b.List(entries)}); };
  const auto where = [&](const Ints& mask, Value then, Value otherwise) {
    return b.Op("select", {b.Cast(b.List(mask), DType::kBool), then, otherwise});
  };
  const Value steps = where(is_single, b.List({1}), given(3));
  const auto by_direction = [&](int64_t forward, int64_t backward) {
    return b.Op("select", {b.With("greater", steps, 0), b.List({forward}), b.List({backward})});
  };
  const Value starts = where(open_start, by_direction(0, -1), given(1));
  const Value next =
      b.Op("select", {b.With("equal", starts, -1), b.List({INT64_MAX}), b.With("add", starts, 1)});
  const Value stops = options.offset() ? b.Op("add", {given(1), given(2)}) : given(2);
  const Value ends =
      where(is_single, next, where(open_end, by_direction(INT64_MAX, INT64_MIN), stops));
  x = b.Op(op, {x}, {{"axes", axes}}, {{"starts", starts}, {"ends", ends}, {"steps", steps}});
  return {{removed.empty() ? x : b.Op("squeeze", {x}, {{"axis", removed}}), channels_first}};
}

Operands ReverseAxes(Node& n, Builder& b, const char* op) {
  const Value axes = n.List(1);
  const auto each = [&](int64_t number) { return Expand(b, b.List({number}), ShapeOf(b, axes)); };
  return {
      b.Op(op, {n.Stored(0)}, {},
           {{"axes", axes}, {"starts", each(-1)}, {"ends", each(INT64_MIN)}, {"steps", each(-1)}})};
}

Operands Gather(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::GatherOptions>();
  if (options.batch_dims() == 0)
    return {b.Op(op, {n.Stored(0), n.Stored(1)}, {{"axis", options.axis()}})};
  const int64_t axis = options.axis() + (options.axis() < 0 ? std::ssize(n.DeclaredShape(0)) : 0);
  const int64_t batch =
      options.batch_dims() + (options.batch_dims() < 0 ? std::ssize(n.DeclaredShape(1)) : 0);
  if (axis != batch) b.Refuse("with axes between the batch's and the one that it gathers along");
  return {GatherSlices(b, n.Stored(0), Unsqueeze(b, n.Stored(1), -1), batch)};
}

Operands GatherNd(Node& n, Builder& b, const char* /*op*/) {
  return {GatherSlices(b, n.Stored(0), n.Stored(1), 0)};
}

// The table may have a scale for each row.
Operands EmbeddingLookup(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Real(1), n.Stored(0)})};
}

Operands ScatterNd(Node& n, Builder& b, const char* op) {
  const Value updates = n.Real(1);
  return {b.Op(op, {Expand(b, b.Scalar(0, updates->dtype), n.List(2)), n.Stored(0), updates},
               {{"reduction", "add"}})};
}

Operands OneHot(Node& n, Builder& b, const char* op) {
  const int64_t axis = n.options<schema::OneHotOptions>().axis();
  const Value indices = Unsqueeze(b, b.Cast(n.Stored(0), DType::kI64), axis);
  return {b.Op(op, {b.Op("equal", {indices, AlongAxis(b, Iota(b, n.List(1)), axis, indices)}),
                    n.Real(2), n.Real(3)})};
}

Operands TopK(Node& n, Builder& b, const char* op) {
  const Values found = b.Ops(op, {n.Stored(0)}, {}, {{"k", n.List(1)}}, 2);
  return {found[0], found[1]};
}

Operands Where(Node& n, Builder& b, const char* /*op*/) {
  return {Transpose(b, NonZeroCoordinates(b, n.Stored(0)), {1, 0})};
}

constexpr Converter kConverters[] = {
    {"EMBEDDING_LOOKUP", EmbeddingLookup, "gather"},
    {"GATHER", Gather, "gather"},
    {"GATHER_ND", GatherNd},
    {"ONE_HOT", OneHot, "select"},
    {"REVERSE_V2", ReverseAxes, "slice"},
    {"SCATTER_ND", ScatterNd, "scatter_nd"},
    {"SLICE", Slice, "slice"},
    {"STRIDED_SLICE", StridedSlice, "slice"},
    {"TOPK_V2", TopK, "top_k"},
    {"WHERE", Where},
};

}  // namespace

std::span<const Converter> IndexingConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
