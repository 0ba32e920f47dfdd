// A work-item for each position of the output.

enum { CONSTANT_MODE, EDGE_MODE, REFLECT_MODE, WRAP_MODE };

// As in padded_copy.cc.
typedef struct {
  Index extent;
  Index count;
  Index before;
  Index from_stride;
  Index to_stride;
} Axis;

typedef struct {
  Index mode;
  uint2 fill;
  Index size;
  Index bytes;
  Index positions;
  Index from_origin;
  Index to_origin;
  Index rank;
  Axis axes[9];
} Params;

// For an index outside [0, count), the one inside that stands for it.
Index stand_in(Index mode, Index index, Index count) {
  if (mode == EDGE_MODE || count == 1) return index < 0 ? 0 : count - 1;
  const Index period = mode == WRAP_MODE ? count : 2 * count - 2;
  const Index distance = index < 0 ? -index : index;
  const Index phase = distance - quotient(distance, period) * period;
  const bool turns = mode == WRAP_MODE ? index < 0 && phase > 0 : phase >= count;
  return turns ? period - phase : phase;
}

kernel void padded_copy(TENSOR(x), TENSOR(y), LAUNCH(Params)) {
  Index position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->positions) return;
  Index from = params->from_origin;
  Index to = params->to_origin;
  bool real = true;
  for (int d = params->rank - 1; d >= 0; --d) {
    constant Axis* axis = &params->axes[d];
    const Index outer = quotient(position, axis->extent);
    Index index = position - outer * axis->extent;
    position = outer;
    to += index * axis->to_stride;
    index -= axis->before;
    if (index < 0 || index >= axis->count) {
      real = real && params->mode != CONSTANT_MODE;
      index = real ? stand_in(params->mode, index, axis->count) : 0;
    }
    from += index * axis->from_stride;
  }
  move_values(real, MEMORY(x) + from, params->fill, MEMORY(y) + to, params->size, params->bytes);
}
