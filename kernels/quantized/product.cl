// quantized_conv and quantized_matmul. A work-item makes ROWS pixels of COLUMNS output channels,
// which lie in one group.

// These four as in kernels/conv/problem.h and product.h.
typedef struct {
  long in, out, taps, stride, dilation, pad;
} ConvAxis;
typedef struct {
  long offset, n, c, h, w;
} ImageStrides;
typedef struct {
  long offset, group, out, in, h, w;
} FilterStrides;
typedef struct {
  long offset, stride;
} PerChannel;

// These two as in product_gpu.cc.
typedef struct {
  long extent, x, weights, y;
} BatchAxis;
typedef struct {
  long items, pixels, channels, group_in, group_out;
  ConvAxis height, width;
  ImageStrides x;
  FilterStrides weights;
  ImageStrides y;
  long is_x_signed, are_weights_signed, inputs, result;
  Levels levels;
  PerChannel x_zero, weights_zero, scale, offset, table;
  long rank;
  BatchAxis batch[8];
} Params;

#define AT(name, index) (MEMORY(name) + params->name.offset + params->name.stride * (index))
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

// Takes the last digit of `number`, in the base `extent`.
long take_digit(long* number, long extent) {
  const long rest = quotient(*number, extent);
  const long digit = *number - rest * extent;
  *number = rest;
  return digit;
}

kernel void product(TENSOR(x), TENSOR(weights), TENSOR(x_zero), TENSOR(weights_zero), TENSOR(scale),
                    TENSOR(offset), TENSOR(table), TENSOR(y), LAUNCH(Params)) {
  long item = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || item >= params->items) return;
  // Neighbouring work-items read the same weights.
  const long first_pixel = take_digit(&item, (params->pixels + ROWS - 1) / ROWS) * ROWS;
  const long first_channel =
      take_digit(&item, (params->channels + COLUMNS - 1) / COLUMNS) * COLUMNS;
  const long group = quotient(first_channel, params->group_out);
  long image = params->x.offset + group * params->group_in * params->x.c;
  long filter = params->weights.offset + group * params->weights.group;
  long result = params->y.offset;
  for (int d = params->rank - 1; d >= 0; --d) {
    const long index = take_digit(&item, params->batch[d].extent);
    image += index * params->batch[d].x;
    filter += index * params->batch[d].weights;
    result += index * params->batch[d].y;
  }

  // Flipping the top bit of an i8 adds 128 to it, and so to its zero point too.
  const uchar x_flip = params->is_x_signed ? 128 : 0;
  const uchar weights_flip = params->are_weights_signed ? 128 : 0;
  const int x_zero = *AT(x_zero, 0) ^ x_flip;
  // Pixels and channels past the last repeat it.
  long n[ROWS];
  int h[ROWS], w[ROWS];
  EACH(i, ROWS) {
    n[i] = min(first_pixel + i, params->pixels - 1);
    w[i] = take_digit(&n[i], params->width.out);
    h[i] = take_digit(&n[i], params->height.out);
  }
  global const uchar* filters[COLUMNS];
  int weights_zeros[COLUMNS];
  EACH(j, COLUMNS) {
    const long channel = min(first_channel + j, params->channels - 1);
    filters[j] =
        MEMORY(weights) + filter + (channel - group * params->group_out) * params->weights.out;
    weights_zeros[j] = *AT(weights_zero, channel) ^ weights_flip;
  }

  uint sums[ROWS][COLUMNS] = {{0}};
  const int depth = params->group_in;
  const long x_step = params->x.c;
  const long weights_step = params->weights.in;
  for (int down = 0; down < params->height.taps; ++down) {
    for (int across = 0; across < params->width.taps; ++across) {
      global const uchar* rows[ROWS];
      bool inside[ROWS];
      EACH(i, ROWS) {
        const long row =
            h[i] * params->height.stride + down * params->height.dilation - params->height.pad;
        const long column =
            w[i] * params->width.stride + across * params->width.dilation - params->width.pad;
        inside[i] = row >= 0 && row < params->height.in && column >= 0 && column < params->width.in;
        rows[i] =
            MEMORY(x) +
            (inside[i] ? image + n[i] * params->x.n + row * params->x.h + column * params->x.w : 0);
      }
      const long tap = down * params->weights.h + across * params->weights.w;
      for (int k = 0; k < depth; ++k) {
        int steps[ROWS];
        EACH(i, ROWS) steps[i] = inside[i] ? (rows[i][k * x_step] ^ x_flip) - x_zero : 0;
        EACH(j, COLUMNS) {
          const int weight = (filters[j][tap + k * weights_step] ^ weights_flip) - weights_zeros[j];
          EACH(i, ROWS) sums[i][j] += (uint)(steps[i] * weight);
        }
      }
    }
  }

  EACH(j, COLUMNS) {
    const long channel = first_channel + j;
    if (channel >= params->channels) break;
    const float factor = params->inputs > 4 ? *(global const float*)AT(scale, channel) : 1;
    const float addend = params->inputs > 5 ? *(global const float*)AT(offset, channel) : 0;
    EACH(i, ROWS) {
      if (first_pixel + i >= params->pixels) break;
      global uchar* to = MEMORY(y) + result + n[i] * params->y.n + channel * params->y.c +
                         h[i] * params->y.h + w[i] * params->y.w;
      const float number = fma((float)as_int(sums[i][j]), factor, addend);
      if (params->result == 0) {
        *(global uint*)to = sums[i][j];
      } else if (params->result == 1) {
        *(global float*)to = number;
      } else {
        const uchar level = round_to_level(&params->levels, number);
        *to = params->inputs > 6 ? *AT(table, level) : level;
      }
    }
  }
}
