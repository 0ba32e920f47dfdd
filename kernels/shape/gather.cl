// A work-item for each value of the output, or each 16 bytes of values that share an index.

// As in gather.cc.
typedef struct {
  Window values;   // The source at index 0, and the target.
  Window indices;  // The same positions.
  long extent;
  long stride;
  long index_size;
  long size;
  long bytes;
} Params;

kernel void gather(TENSOR(x), TENSOR(indices), TENSOR(y), LAUNCH(Params)) {
  const long position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->values.size) return;
  const Cursor at = cursor_at(&params->values, position);
  global const uchar* index_at = MEMORY(indices) + cursor_at(&params->indices, position).offset0;
  // A client can change the index at any time, so it must be loaded just once.
  long index = params->index_size == 4 ? *(volatile global const int*)index_at
                                       : *(volatile global const long*)index_at;
  if (index < 0) index += params->extent;
  const bool real = index >= 0 && index < params->extent;
  move_values(real, MEMORY(x) + at.offset0 + (real ? index : 0) * params->stride, (uint2)0,
              MEMORY(y) + at.offset1, params->size, params->bytes);
}
