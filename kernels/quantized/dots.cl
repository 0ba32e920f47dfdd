// A quantized product by dot products of four bytes, which a Mali-G52 or later makes in one
// instruction. A step is eight terms. The weights have the type of x; packed_gpu.cc has their
// layout.
//
// With zero points p and q, the sum of (x - p)(w - q) is that of x w, less q times that of x, less
// p times that of w - q. Padding counts as p.

#if IS_SIGNED
#define SUM int
#define KHR_DOT dot_4x8packed_ss_int
#else
#define SUM uint
#define KHR_DOT dot_4x8packed_uu_uint
#endif

int add_dot(uint a, uint b, int sum) {
#if defined(HAS_cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
  return arm_dot_acc(BYTES(a), BYTES(b), (SUM)sum);
#elif defined(HAS_cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
  return arm_dot(BYTES(a), BYTES(b)) + sum;
#elif defined(HAS_cl_khr_integer_dot_product) && \
    defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
  return KHR_DOT(a, b) + sum;
#else
  const int4 products = convert_int4(BYTES(a)) * convert_int4(BYTES(b));
  return products.x + products.y + products.z + products.w + sum;
#endif
}

// Adds four terms of a row to each of four columns.
int4 add_dots(uint a, uint4 b, int4 sums) {
  return (int4)(add_dot(a, b.x, sums.x), add_dot(a, b.y, sums.y), add_dot(a, b.z, sums.z),
                add_dot(a, b.w, sums.w));
}

kernel void dots(OPERANDS, LAUNCH(Product)) {
  if (GROUP >= end_group) return;
  constant Params* gemm = &FRESH_PARAMS(2)->gemm;
  const Tile tile = tile_of(gemm, GROUP);
  const uint quad = block_in(gemm, tile);
  if (quad >= gemm->quads.extent || strip_in(gemm, tile) >= gemm->strips) return;
  const Strip strip = strip_of(gemm, strip_in(gemm, tile));

  gemm = &params->gemm;
  global const uchar* x = MEMORY(x) + start_of(gemm, &gemm->x, tile.matrix);
  global const uchar* b = MEMORY(b) + start_of(gemm, &gemm->b, tile.matrix);
  uint weight = 32 * quad;
  const uint pitch = 32 * gemm->quads.extent;
  const uint padding = (uchar)X_ZERO * 0x01010101u;
  int4 sums[ROWS];
  int x_sums[ROWS];
  EACH(r, ROWS) sums[r] = x_sums[r] = 0;
  for (uint tap = 0; tap < gemm->taps; ++tap) {
    const Sources sources = sources_of(bounds_of(gemm), strip.corner, tap_of(gemm, tap));
    bool inside[ROWS];
    uint starts[ROWS];
    EACH(r, ROWS) {
      inside[r] = sources.at[r] != PADDING;
      starts[r] = offset_in(sources.at[r], 0);
    }
    for (uint at = 0, end = 8 * gemm->tap_steps.extent; at < end; at += 8, weight += pitch) {
      const uint8 weights = *(global const uint8*)(b + weight);
      EACH(r, ROWS) {
        const uint2 values = *(global const uint2*)(x + (starts[r] + at));
        const uint2 a = inside[r] ? values : (uint2)padding;
        sums[r] = add_dots(a.y, weights.hi, add_dots(a.x, weights.lo, sums[r]));
#if defined(HAS_WEIGHTS_ZERO)
        x_sums[r] = add_dot(a.y, 0x01010101, add_dot(a.x, 0x01010101, x_sums[r]));
#endif
      }
    }
  }

  // After the last step lie the zero points, and the sums of the weights less those.
  const uint8 last = *(global const uint8*)(b + weight);
  const uint4 from_x_zero = last.hi * (uint)BYTES(padding).x;
  EACH(r, ROWS) sums[r] = as_int4(as_uint4(sums[r]) - last.lo * (uint)x_sums[r] - from_x_zero);
  params = FRESH_PARAMS(1);
  gemm = &params->gemm;
  Scaling scaling;
  READ_SCALING(scaling, tile.matrix, quad)
  finish(params, &scaling, AT(table, 0), MEMORY(y) + start_of(gemm, &gemm->y, tile.matrix), strip,
         quad, sums);
}
