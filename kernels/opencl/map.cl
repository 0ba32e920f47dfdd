// y = apply(x) at each position of a window. y may be x.

kernel void map(TENSOR(x), TENSOR(y), LAUNCH(Window)) {
  if (GROUP >= end_group) return;
  const long step = GROUP_SIZE;
  const long first = GROUP * step * VALUES_PER_ITEM + get_local_id(0);
  if (first >= params->size) return;
  global const uchar* from = MEMORY(x);
  global uchar* to = MEMORY(y);
  Cursor at = cursor_at(params, first);

  if (at.column + (VALUES_PER_ITEM - 1) * step < params->dims[0].extent) {
    // All in one row: start every load before the first store.
    const long from_step = step * params->dims[0].strides[0];
    const long to_step = step * params->dims[0].strides[1];
    T values[VALUES_PER_ITEM];
    for (int i = 0; i < VALUES_PER_ITEM; ++i) {
      values[i] = *(global const T*)(from + at.offsets[0] + i * from_step);
    }
    for (int i = 0; i < VALUES_PER_ITEM; ++i) {
      *(global T*)(to + at.offsets[1] + i * to_step) = apply(values[i]);
    }
    return;
  }
  for (int i = 0; i < VALUES_PER_ITEM && at.position < params->size; ++i) {
    *(global T*)(to + at.offsets[1]) = apply(*(global const T*)(from + at.offsets[0]));
    at = advance(params, at, step);
  }
}
