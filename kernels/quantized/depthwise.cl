// A quantized depthwise convolution. Its weights are f32, less their zero points: sums of up to 256
// such products are exact, and a GPU multiplies floats faster than integers.
kernel void depthwise(OPERANDS, LAUNCH(Product)) {
  if (GROUP >= end_group) return;
  constant Params* gemm = &params->gemm;
  uint rest = GROUP * GROUP_SIZE + get_local_id(0);
  const uint quad = take(&rest, &gemm->quads);
  if (rest >= gemm->strips) return;
  const Strip strip = strip_of(gemm, rest);

  global const uchar* x = MEMORY(x) + gemm->x.offset + 4 * quad;
  global const uchar* b = MEMORY(b);
  uint weight = 16 * quad;
  const uint pitch = 16 * gemm->quads.extent;
  const float x_zero = X_ZERO;
  const Bounds bounds = bounds_of(gemm);
  float4 sums[ROWS];
  EACH(r, ROWS) sums[r] = 0;
  EACH_TAP(gemm, tap) {
    const Sources sources = sources_of(bounds, strip.corner, tap.spot);
    const float4 weights = *(global const float4*)(b + weight);
    weight += pitch;
    EACH(r, ROWS) {
      const float4 values =
          convert_float4(BYTES(*(global const uint*)(x + offset_in(sources.at[r], 0)))) - x_zero;
      sums[r] = (sources.at[r] != PADDING ? values : (float4)0) * weights + sums[r];
    }
  }

  int4 whole[ROWS];
  EACH(r, ROWS) whole[r] = convert_int4(sums[r]);
  params = FRESH_PARAMS(1);
  gemm = &params->gemm;
  Scaling scaling;
  READ_SCALING(scaling, 0, quad)
  finish(params, &scaling, AT(table, 0), MEMORY(y) + gemm->y.offset, strip, quad, whole);
}
