// A work-item for each position of the output.

enum { CONSTANT_MODE, EDGE_MODE, REFLECT_MODE, WRAP_MODE };

// As in padded_copy.cc.
typedef struct {
  long extent;
  long count;
  long before;
  long from_stride;
  long to_stride;
} Axis;

typedef struct {
  long mode;
  ulong fill;
  long size;
  long bytes;
  long positions;
  long from_origin;
  long to_origin;
  long rank;
  Axis axes[9];
} Params;

// For an index outside [0, count), the one inside that stands for it.
long stand_in(long mode, long index, long count) {
  if (mode == EDGE_MODE || count == 1) return index < 0 ? 0 : count - 1;
  const long period = mode == WRAP_MODE ? count : 2 * count - 2;
  const long distance = index < 0 ? -index : index;
  const long phase = distance - quotient(distance, period) * period;
  const bool turns = mode == WRAP_MODE ? index < 0 && phase > 0 : phase >= count;
  return turns ? period - phase : phase;
}

kernel void padded_copy(TENSOR(x), TENSOR(y), LAUNCH(Params)) {
  long position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->positions) return;
  long from = params->from_origin;
  long to = params->to_origin;
  bool real = true;
  for (int d = params->rank - 1; d >= 0; --d) {
    constant Axis* axis = &params->axes[d];
    const long outer = quotient(position, axis->extent);
    long index = position - outer * axis->extent;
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
