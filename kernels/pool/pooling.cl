// max_pool and average_pool: a work-item for each output, or for four adjacent channels of one.

enum { MAX_POOL, AVERAGE_POOL, AVERAGE_POOL_WITH_PADS };

// Keeps the sum of the largest window finite.
#define SHRINK 0x1p-20f

// As PoolAxis in pooling.h.
typedef struct {
  Index in;
  Index out;
  Index taps;
  Index stride;
  Index dilation;
  Index before;
  Index after;
  Index from_stride;
  Index to_stride;
} Axis;

// As in gpu_plan.cc. Pairs are for the input and the output.
typedef struct {
  Axis axes[3];
  Index kind;
  Index items;
  Index width;
  Index channels_last;  // Whether neighbouring work-items take neighbouring channels.
  Index channels;
  Cell origin[2];
  Cell image_strides[2];
  Cell channel_strides[2];
} Params;

// Splits the innermost index off a position.
Index take_index(Index* position, Index extent) {
  if (extent == 1) return 0;
  const Index outer = quotient(*position, extent);
  const Index index = *position - outer * extent;
  *position = outer;
  return index;
}

// How many taps of a window lie less than `distance` from its first.
int taps_before(constant Axis* axis, Index distance) {
  if (distance <= 0) return 0;
  if (axis->dilation > 1) distance = quotient(distance - 1, axis->dilation) + 1;
  return min(distance, axis->taps);
}

float4 combine(bool is_max, float4 total, float4 x) {
  return is_max ? select(total, x, (x > total) | isnan(x)) : total + x;
}

// The greatest, or the sum, of a window's values times `scale`.
float4 reduce_window(bool is_max, bool quads, global const uchar* first, const int* counts,
                     const Cell* steps, float scale) {
  const float4 nothing = is_max ? -INFINITY : 0;
  float4 total = nothing;
  for (int i = 0; i < counts[0]; ++i) {
    for (int j = 0; j < counts[1]; ++j) {
      global const uchar* tap = first + i * steps[0].value + j * steps[1].value;
      float4 row = nothing;
      for (int k = 0; k < counts[2]; ++k, tap += steps[2].value) {
        const float4 values = quads ? load_reals(tap) : (float4)load_real(tap);
        row = combine(is_max, row, scale == 1 ? values : values * scale);
      }
      total = combine(is_max, total, row);
    }
  }
  return total;
}

kernel void pool(TENSOR(x), TENSOR(y), LAUNCH(Params)) {
  Index position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->items) return;
  Index from = params->origin[0].value;
  Index to = params->origin[1].value;
  Index channel = params->channels_last ? take_index(&position, params->channels) : 0;
  int counts[3];
  Cell steps[3];
  float divisor = 1;
#pragma unroll
  for (int d = 2; d >= 0; --d) {
    constant Axis* axis = &params->axes[d];
    const Index index = take_index(&position, axis->out);
    const Index start = index * axis->stride - axis->before;
    const int skipped = taps_before(axis, -start);
    counts[d] = taps_before(axis, axis->in - start) - skipped;
    steps[d].value = axis->dilation * axis->from_stride;
    from += (start + skipped * axis->dilation) * axis->from_stride;
    to += index * axis->to_stride;
    divisor *= params->kind == AVERAGE_POOL ? counts[d]
                                            : taps_before(axis, axis->in + axis->after - start);
  }
  if (!params->channels_last) channel = take_index(&position, params->channels);
  from += position * params->image_strides[0].value + channel * params->channel_strides[0].value;
  to += position * params->image_strides[1].value + channel * params->channel_strides[1].value;

  const bool is_max = params->kind == MAX_POOL;
  const bool quads = params->width == 4;
  global const uchar* first = MEMORY(x) + from;
  float4 total = reduce_window(is_max, quads, first, counts, steps, 1);
  if (!is_max) {
    total /= divisor;
    // A sum may have overflowed, though no mean can.
    if (!all(isfinite(total))) {
      const float4 shrunk = reduce_window(false, quads, first, counts, steps, SHRINK);
      total = select(shrunk / divisor * (1 / SHRINK), total, isfinite(total));
    }
  }
  if (quads) {
    store_reals(total, MEMORY(y) + to);
  } else {
    store_real(total.x, MEMORY(y) + to);
  }
}
