// Small subgraphs that several converters build, mostly shape arithmetic. That costs nothing in a
// run, since the daemon folds it to constants. Each function adds nodes to the Builder, on the
// thread that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_COMPOSE_H_
#define TENSORD_IMPORTERS_ONNX_COMPOSE_H_

#include <cstdint>

#include "importers/onnx/builder.h"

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

// Casts 16-bit floats to f32, so that an expression of several operators rounds only once. Other
// types, and null, are returned as they are.
Value Widen(Builder& b, Value x);

// A power of two that brings `greatest`, a magnitude in f32 or f64, to where sums of squares
// neither overflow nor vanish. It is 1 for all but extreme values.
Value SafeFactor(Builder& b, Value greatest);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_COMPOSE_H_
