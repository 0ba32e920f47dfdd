// Values of type T as f32, four at a time.

// Quads of f32 and of f16 have loads and stores of their own, where they are aligned to their size.
#if FRACTION_BITS == 10
#define QUAD_BYTES 8
float4 load_aligned(global const uchar* from) { return vloada_half4(0, (global const half*)from); }
void store_aligned(float4 values, global uchar* to) {
  vstorea_half4_rte(values, 0, (global half*)to);
}
#else
#define QUAD_BYTES 16
float4 load_aligned(global const uchar* from) { return *(global const float4*)from; }
void store_aligned(float4 values, global uchar* to) { *(global float4*)to = values; }
#endif

bool is_quad(global const uchar* at, Index stride, int count) {
  return 4 * sizeof(T) == QUAD_BYTES && count >= 4 && stride == sizeof(T) &&
         (size_t)at % QUAD_BYTES == 0;
}

// The first `count` of four values, at least one; the rest are 0.
float4 load_quad(global const uchar* from, Index stride, int count) {
  if (is_quad(from, stride, count)) return load_aligned(from);
  float4 values = (float4)(load_real(from), 0, 0, 0);
  if (count > 1) values.y = load_real(from + stride);
  if (count > 2) values.z = load_real(from + 2 * stride);
  if (count > 3) values.w = load_real(from + 3 * stride);
  return values;
}

void store_quad(float4 values, global uchar* to, Index stride, int count) {
  if (is_quad(to, stride, count)) {
    store_aligned(values, to);
    return;
  }
  store_real(values.x, to);
  if (count > 1) store_real(values.y, to + stride);
  if (count > 2) store_real(values.z, to + 2 * stride);
  if (count > 3) store_real(values.w, to + 3 * stride);
}
