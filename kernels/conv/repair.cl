// Recomputes a sum that is not finite. A kernel's own result may be wrong: the kernel takes padding
// as zeros, which an infinite weight turns to NaN, and a partial sum may overflow where the whole
// does not.

// One work-item takes all the terms, so this bounds its time.
#define MOST_REPAIRED_TERMS 65536
// Scaling both factors by 2^-SHRINK_BITS keeps any sum of products of floats finite.
#define SHRINK_BITS 76

// The parameters, and where the operands' memory starts.
typedef struct {
  constant Params* params;
  global const uchar* x;
  global const uchar* b;
} Factors;
#define FACTORS \
  { FRESH_PARAMS(2), FRESH_MEMORY(x, 2), FRESH_MEMORY(b, 2) }

// The input position that a tap joins to output `out`, or -1.
int source_of(constant Axis* axis, bool transposed, int out, int tap) {
  int at = out * axis->stride + tap * axis->dilation - axis->pad;
  if (transposed) {
    const int spread = out + axis->pad - tap * axis->dilation;
    at = spread % axis->stride == 0 ? spread / axis->stride : -1;
  }
  return at >= 0 && at < axis->in ? at : -1;
}

float load_value(constant Params* params, global const uchar* from) {
  return params->packed && FRACTION_BITS != 10 ? *(global const float*)from : load_real(from);
}

float load_weight(constant Params* params, global const uchar* from) {
  if (!params->packed) return load_real(from);
  return IN_HALF ? vload_half(0, (global const half*)from) : *(global const float*)from;
}

float remake_sum(const Factors* factors, uint matrix, uint row, uint column) {
  constant Params* params = factors->params;
  const Pixel pixel = pixel_of(params, row);
  global const uchar* x =
      factors->x + start_of(params, &params->x, matrix) + (Index)pixel.n * params->x.n;
  global const uchar* b =
      factors->b + start_of(params, &params->b, matrix) + (Index)column * params->b.n;
  if (params->depthwise) x += (Index)column * params->x.c;
  const float shrink = as_float((127 - SHRINK_BITS) << 23);
  float special = 0;  // The terms with a factor that is not finite.
  float plain = 0;
  float shrunk = 0;
  for (uint tap = 0; tap < params->taps && !isnan(special); ++tap) {
    uint down = tap;
    const uint across = take(&down, &params->width.taps);
    const int h = source_of(&params->height, params->transposed, pixel.h, down);
    const int w = source_of(&params->width, params->transposed, pixel.w, across);
    if (h < 0 || w < 0) continue;
    global const uchar* values = x + h * params->x.h + w * params->x.w;
    global const uchar* weights = b + (Index)down * params->b.h + (Index)across * params->b.w;
    for (uint c = 0; c < params->depth && !isnan(special); ++c) {
      const float value = load_value(params, values + (Index)c * params->x.c);
      const float weight = load_weight(params, weights + (Index)c * params->b.c);
      if (!isfinite(value) || !isfinite(weight)) special += value * weight;
      plain += value * weight;
      shrunk += (value * shrink) * (weight * shrink);
    }
  }
  return special != 0 ? special : isfinite(plain) ? plain : ldexp(shrunk, 2 * SHRINK_BITS);
}

// For `count` neighbouring sums, of which some may be past the last column.
float4 repair(const Factors* factors, uint matrix, uint row, uint column, int count, float4 sums) {
  constant Params* params = factors->params;
  if (all(isfinite(sums)) || params->taps * params->depth > MOST_REPAIRED_TERMS) return sums;
  const uint end = min(column + count, params->columns.extent);
#pragma unroll 1
  for (int i = 0; i < 4; ++i, ++column, sums = sums.yzwx) {
    if (column < end && !isfinite(sums.x)) sums.x = remake_sum(factors, matrix, row, column);
  }
  return sums;
}
