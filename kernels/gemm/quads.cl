// Values of type T as f32, one or four at a time, and division by a constant.

// As Divisor in gpu_product.h.
typedef struct {
  uint extent;
  uint magic;
  uint shift;
  uint unused;
} Divisor;

// Returns the remainder, and leaves the quotient in `number`, which is below 2^31.
uint take(uint* number, constant Divisor* by) {
  const uint whole = *number;
  *number = (mul_hi(whole, by->magic) + whole) >> by->shift;
  return whole - *number * by->extent;
}

float load_value(global const uchar* from) {
#if BITS == 32
  return *(global const float*)from;
#elif FRACTION_BITS == 10
  return vload_half(0, (global const half*)from);
#else
  return as_float((uint)(*(global const ushort*)from) << 16);
#endif
}

void store_value(float value, global uchar* to) {
#if BITS == 32
  *(global float*)to = value;
#elif FRACTION_BITS == 10
  if (isnan(value)) {
    *(global ushort*)to = 0x7e00;
  } else {
    vstore_half_rte(value, 0, (global half*)to);
  }
#else
  const uint bits = as_uint(value);
  *(global ushort*)to = isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

bool is_quad(global const uchar* at, long stride, int count) {
  return BITS == 32 && count >= 4 && stride == 4 && (size_t)at % 16 == 0;
}

// The first `count` of four values, at least one; the rest are 0.
float4 load_quad(global const uchar* from, long stride, int count) {
  if (is_quad(from, stride, count)) return *(global const float4*)from;
  float4 values = (float4)(load_value(from), 0, 0, 0);
  if (count > 1) values.y = load_value(from + stride);
  if (count > 2) values.z = load_value(from + 2 * stride);
  if (count > 3) values.w = load_value(from + 3 * stride);
  return values;
}

void store_quad(float4 values, global uchar* to, long stride, int count) {
  if (is_quad(to, stride, count)) {
    *(global float4*)to = values;
    return;
  }
  store_value(values.x, to);
  if (count > 1) store_value(values.y, to + stride);
  if (count > 2) store_value(values.z, to + 2 * stride);
  if (count > 3) store_value(values.w, to + 3 * stride);
}
