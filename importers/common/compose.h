// Small subgraphs that several converters build, mostly shape arithmetic. That costs nothing in a
// run, since the daemon folds it to constants. Each function adds nodes to the Builder, on the
// thread that loads the model.
#ifndef TENSORD_IMPORTERS_COMMON_COMPOSE_H_
#define TENSORD_IMPORTERS_COMMON_COMPOSE_H_

#include <cstdint>

#include "importers/common/builder.h"

namespace tensord::importer {

// The extents of axes [start, end) of `x`, clamped as ONNX's Shape does.
Value ShapeOf(Builder& b, Value x, int64_t start = 0, int64_t end = INT64_MAX);
// These three return i64[1]. Product multiplies the elements of a list.
Value Extent(Builder& b, Value x, int64_t axis);
Value RankOf(Builder& b, Value x);
Value Product(Builder& b, Value numbers);

// start, start + 1, ... limit - 1, as i64. A null `start` is 0.
Value Iota(Builder& b, Value limit, Value start = nullptr);
Value Join(Builder& b, const Values& lists);
Value Reshape(Builder& b, Value x, Value shape);
Value Unsqueeze(Builder& b, Value x, int64_t axis);
// `x` with as many more axes of extent 1, at the end, as `count` says.
Value AppendAxes(Builder& b, Value x, Value count);
// A vector, shaped so that it broadcasts along `axis` of `like`.
Value AlongAxis(Builder& b, Value vector, int64_t axis, Value like);

// Elements [start, end) of one axis. Either may be null, for that end of the axis.
Value SliceAxis(Builder& b, Value x, int64_t axis, Value start, Value end);
Value Reverse(Builder& b, Value x, int64_t axis);
Value Transpose(Builder& b, Value x, const Ints& axes);
Value SwapLastAxes(Builder& b, Value x);
Value Expand(Builder& b, Value x, Value shape);
// The positions at which a vector of bool is true. Their number depends on the data.
Value TruePositions(Builder& b, Value mask);
// For each element of `x` that is not zero, a column with its coordinates.
Value NonZeroCoordinates(Builder& b, Value x);
// The slices of `data` that each row of `indices` numbers, as ONNX's GatherND.
Value GatherSlices(Builder& b, Value data, Value indices, int64_t batch_axes);
// A bool [rows, columns] whose element [i, j] is comparison(j, i + k).
Value CompareWithDiagonal(Builder& b, const char* comparison, Value rows, Value columns, Value k);
// Resolves negative indices, which count from the end.
Value FromTheEnd(Builder& b, Value indices, Value extents);

// Casts 16-bit floats to f32, so that an expression of several operators rounds only once. Other
// types, and null, are returned as they are.
Value Widen(Builder& b, Value x);

// A power of two that brings `greatest`, a magnitude in f32 or f64, to where sums of squares
// neither overflow nor vanish. It is 1 for all but extreme values.
Value SafeFactor(Builder& b, Value greatest);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_COMPOSE_H_
