// Nearest and linear resampling. A work-item makes up to STEPS values that share their taps.

#define STEPS 4

// These two as in interpolate.cc.
typedef struct {
  Axis axis;
  long from_stride;
  long to_stride;
  long first_source;  // Where its taps start in the list of sources; negative if `axis` gives them.
} GridDim;

typedef struct {
  long items;
  long from;
  long to;
  long rank;
  long width;  // Work-items along the innermost dimension; each takes every width-th value.
  GridDim dims[9];
} Params;

#if FRACTION_BITS == 23
float widen(T x) { return as_float(x); }
T narrow(float x) { return as_uint(x); }
#elif FRACTION_BITS == 10
float widen(T x) { return vload_half(0, (const private half*)&x); }
T narrow(float x) {
  T bits;
  vstore_half(x, 0, (private half*)&bits);
  return bits;
}
#elif FRACTION_BITS == 7
float widen(T x) { return as_float((uint)x << 16); }
T narrow(float x) {
  return isnan(x) ? 0x7fc0 : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}
#else
float widen(T x) { return x; }
T narrow(float x) { return (T)rint(x); }
#endif

float blend1(global const uchar* at, long4 jumps, float4 weights) {
  const float first = widen(*(global const T*)at);
  if (weights.x == 0) return first;
  return first * (1 - weights.x) + widen(*(global const T*)(at + jumps.x)) * weights.x;
}

float blend2(global const uchar* at, long4 jumps, float4 weights) {
  const float first = blend1(at, jumps, weights);
  if (weights.y == 0) return first;
  return first * (1 - weights.y) + blend1(at + jumps.y, jumps, weights) * weights.y;
}

float blend3(global const uchar* at, long4 jumps, float4 weights) {
  const float first = blend2(at, jumps, weights);
  if (weights.z == 0) return first;
  return first * (1 - weights.z) + blend2(at + jumps.z, jumps, weights) * weights.z;
}

kernel void interpolate(TENSOR(x), TENSOR(sources), TENSOR(y), LAUNCH(Params)) {
  long position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->items) return;
  global const uchar* from = MEMORY(x) + params->from;
  global uchar* to = MEMORY(y) + params->to;
  long4 jumps = 0;
  float4 weights = 0;
  long innermost = 0;
  const int last = params->rank - 1;
  for (int d = last; d >= 0; --d) {
    constant GridDim* dim = &params->dims[d];
    const long extent = d == last ? params->width : dim->axis.out;
    const long outer = d == 0 ? 0 : quotient(position, extent);
    const long index = position - outer * extent;
    Tap tap = {0, 0};
    if (dim->first_source < 0) {
      tap = tap_at(&dim->axis, index);
    } else {
      tap.index = ((global const int*)MEMORY(sources))[dim->first_source + index];
    }
    if (d == last) innermost = index;
    if (tap.weight != 0) {
      jumps = (long4)(dim->from_stride, jumps.xyz);
      weights = (float4)(tap.weight, weights.xyz);
    }
    from += tap.index * dim->from_stride;
    to += index * dim->to_stride;
    position = outer;
  }
  constant GridDim* inner = &params->dims[last];
  for (int i = 0; i < STEPS; ++i) {
    const long step = i * params->width;
    if (innermost + step >= inner->axis.out) break;
    global const uchar* at = from + step * inner->from_stride;
    *(global T*)(to + step * inner->to_stride) =
        weights.x == 0 ? *(global const T*)at : narrow(blend3(at, jumps, weights));
  }
}
