// y = apply(x) for each value. y may be x.

// As MapParams in gpu_plan.cc. A work-item takes one position of the window, and up to STEPS - 1
// more that lie whole windows further along the outermost dimension; so it divides only once.
typedef struct {
  Window window;
  Index extent;  // Of the outermost dimension, in all.
  Index width;   // The values at a position: 1, or WIDTH adjacent ones.
} Params;

// Requires that `from`, `to` and both steps are multiples of 16, so that each vector is one load
// and one store.
void map_vectors(global const uchar* from, Index from_step, global uchar* to, Index to_step,
                 int steps) {
  Vector vectors[STEPS];
#pragma unroll
  for (int i = 0; i < STEPS; ++i) {
    if (i < steps) vectors[i].bits = *(global const uint4*)(from + i * from_step);
  }
#pragma unroll
  for (int i = 0; i < STEPS; ++i) {
    if (i >= steps) continue;
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) vectors[i].values[j] = apply(vectors[i].values[j]);
    *(global uint4*)(to + i * to_step) = vectors[i].bits;
  }
}

void map_values(global const uchar* from, Index from_step, global uchar* to, Index to_step,
                int steps) {
  T values[STEPS];
#pragma unroll
  for (int i = 0; i < STEPS; ++i)
    values[i] = i < steps ? *(global const T*)(from + i * from_step) : 0;
#pragma unroll
  for (int i = 0; i < STEPS; ++i) {
    if (i < steps) *(global T*)(to + i * to_step) = apply(values[i]);
  }
}

kernel void map(TENSOR(x), TENSOR(y), LAUNCH(Params)) {
  const Index position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->window.size) return;
  const Cursor at = cursor_at(&params->window, position);
  constant Dim* outer = &params->window.dims[params->window.rank - 1];
  const Index from_step = outer->extent * outer->strides[0].value;
  const Index to_step = outer->extent * outer->strides[1].value;
  global const uchar* from = MEMORY(x) + at.offset0;
  global uchar* to = MEMORY(y) + at.offset1;
  int steps = 1;
#pragma unroll
  for (int i = 1; i < STEPS; ++i) steps += at.outermost + i * outer->extent < params->extent;

  if (params->width > 1 && ((size_t)from | (size_t)to | from_step | to_step) % 16 == 0) {
    map_vectors(from, from_step, to, to_step, steps);
    return;
  }
  for (int j = 0; j < params->width; ++j)
    map_values(from + j * sizeof(T), from_step, to + j * sizeof(T), to_step, steps);
}
