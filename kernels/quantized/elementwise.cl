// lookup, quantized_add and quantized_multiply. A work-item makes one value.

// As Binary in micro.h.
typedef struct {
  Index multiplies;
  Cell is_signed[2];
  Cell zero_points[2];
  float factors[2];
  Levels levels;
} Binary;

// As Params in elementwise.cc. The windows have the same extents.
typedef struct {
  Window y_and_a;
  Window y_and_b;
  Index table_stride;
  Binary binary;
} Params;

// For lookup, b is the table, and its offset is that of the row to use.
kernel void combine(TENSOR(a), TENSOR(b), TENSOR(y), LAUNCH(Params)) {
  const Index position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->y_and_a.size) return;
  const Cursor at = cursor_at(&params->y_and_a, position);
  const uchar level = MEMORY(a)[at.offset1];
  global const uchar* other = MEMORY(b) + cursor_at(&params->y_and_b, position).offset1;
#if IS_LOOKUP
  MEMORY(y)[at.offset0] = other[level * params->table_stride];
#else
  constant Binary* binary = &params->binary;
  const float first =
      number_of(level, binary->is_signed[0].value) - (int)binary->zero_points[0].value;
  const float second =
      number_of(*other, binary->is_signed[1].value) - (int)binary->zero_points[1].value;
  const float number = binary->multiplies
                           ? first * second * binary->factors[0]
                           : fma(second, binary->factors[1], first * binary->factors[0]);
  MEMORY(y)[at.offset0] = round_to_level(&binary->levels, number);
#endif
}
