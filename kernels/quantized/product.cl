// quantized_conv and quantized_matmul, for operands of any strides. A work-item makes ROWS pixels
// of COLUMNS output channels, which lie in one group.

// These three as in kernels/conv/problem.h.
typedef struct {
  Index in, out, taps, stride, dilation, pad;
} ConvAxis;
typedef struct {
  Index offset, n, c, h, w;
} ImageStrides;
typedef struct {
  Index offset, group, out, in, h, w;
} FilterStrides;

// These two as in product_gpu.cc.
typedef struct {
  Index extent, x, weights, y;
} BatchAxis;
typedef struct {
  Index items, pixels, channels, group_in, group_out;
  ConvAxis height, width;
  ImageStrides x;
  FilterStrides weights;
  ImageStrides y;
  Index is_x_signed, are_weights_signed;
  Results results;
  Index rank;
  BatchAxis batch[8];
} Params;

typedef struct {
  Index n;
  int h, w;
} Pixel;

// Takes the last digit of `number`, in the base `extent`.
Index take_digit(Index* number, Index extent) {
  const Index rest = quotient(*number, extent);
  const Index digit = *number - rest * extent;
  *number = rest;
  return digit;
}

kernel void product(TENSOR(x), TENSOR(weights), TENSOR(x_zero), TENSOR(weights_zero), TENSOR(scale),
                    TENSOR(offset), TENSOR(table), TENSOR(y), LAUNCH(Params)) {
  Index item = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || item >= params->items) return;
  // Neighbouring work-items read the same weights.
  const Index first_pixel = take_digit(&item, (params->pixels + ROWS - 1) / ROWS) * ROWS;
  const Index first_channel =
      take_digit(&item, (params->channels + COLUMNS - 1) / COLUMNS) * COLUMNS;
  const Index group = quotient(first_channel, params->group_out);
  Index image = params->x.offset + group * params->group_in * params->x.c;
  Index filter = params->weights.offset + group * params->weights.group;
  Index result = params->y.offset;
  for (int d = params->rank - 1; d >= 0; --d) {
    const Index index = take_digit(&item, params->batch[d].extent);
    image += index * params->batch[d].x;
    filter += index * params->batch[d].weights;
    result += index * params->batch[d].y;
  }

  // Flipping the top bit of an i8 adds 128 to it, and so to its zero point too.
  const uchar x_flip = params->is_x_signed ? 128 : 0;
  const uchar weights_flip = params->are_weights_signed ? 128 : 0;
  const int x_zero = *AT(x_zero, 0) ^ x_flip;
  // Pixels and channels past the last repeat it.
  Pixel pixels[ROWS];
  EACH(i, ROWS) {
    pixels[i].n = min(first_pixel + i, params->pixels - 1);
    pixels[i].w = take_digit(&pixels[i].n, params->width.out);
    pixels[i].h = take_digit(&pixels[i].n, params->height.out);
  }
  global const uchar* filters[COLUMNS];
  int weights_zeros[COLUMNS];
  EACH(j, COLUMNS) {
    const Index channel = min(first_channel + j, params->channels - 1);
    filters[j] =
        MEMORY(weights) + filter + (channel - group * params->group_out) * params->weights.out;
    weights_zeros[j] = *AT(weights_zero, channel) ^ weights_flip;
  }

  uint sums[ROWS][COLUMNS] = {{0}};
  const int depth = params->group_in;
  const Index x_step = params->x.c;
  const Index weights_step = params->weights.in;
  for (int down = 0; down < params->height.taps; ++down) {
    for (int across = 0; across < params->width.taps; ++across) {
      global const uchar* rows[ROWS];
      bool inside[ROWS];
      EACH(i, ROWS) {
        const Index row = pixels[i].h * params->height.stride + down * params->height.dilation -
                          params->height.pad;
        const Index column = pixels[i].w * params->width.stride + across * params->width.dilation -
                             params->width.pad;
        inside[i] = row >= 0 && row < params->height.in && column >= 0 && column < params->width.in;
        rows[i] = MEMORY(x) + (inside[i] ? image + pixels[i].n * params->x.n + row * params->x.h +
                                               column * params->x.w
                                         : 0);
      }
      const Index tap = down * params->weights.h + across * params->weights.w;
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
    const Index channel = first_channel + j;
    if (channel >= params->channels) break;
    const float factor = FACTOR(channel);
    const float addend = ADDEND(channel);
    EACH(i, ROWS) {
      if (first_pixel + i >= params->pixels) break;
      global uchar* to = MEMORY(y) + result + pixels[i].n * params->y.n + channel * params->y.c +
                         pixels[i].h * params->y.h + pixels[i].w * params->y.w;
      constant Results* results = &params->results;
      store_result(results, result_of(results, AT(table, 0), sums[i][j], factor, addend), to);
    }
  }
}
