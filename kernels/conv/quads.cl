// Values of type T as f32, four at a time, and division by a constant.

// As Divisor in kernels/base/gpu_plan.h.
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

bool is_quad(global const uchar* at, long stride, int count) {
  return BITS == 32 && count >= 4 && stride == 4 && (size_t)at % 16 == 0;
}

// The first `count` of four values, at least one; the rest are 0.
float4 load_quad(global const uchar* from, long stride, int count) {
  if (is_quad(from, stride, count)) return *(global const float4*)from;
  float4 values = (float4)(load_real(from), 0, 0, 0);
  if (count > 1) values.y = load_real(from + stride);
  if (count > 2) values.z = load_real(from + 2 * stride);
  if (count > 3) values.w = load_real(from + 3 * stride);
  return values;
}

void store_quad(float4 values, global uchar* to, long stride, int count) {
  if (is_quad(to, stride, count)) {
    *(global float4*)to = values;
    return;
  }
  store_real(values.x, to);
  if (count > 1) store_real(values.y, to + stride);
  if (count > 2) store_real(values.z, to + 2 * stride);
  if (count > 3) store_real(values.w, to + 3 * stride);
}
