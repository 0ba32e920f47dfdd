// Each work-item filters a quad of channels at a strip of pixels, which share the weights.
kernel void depthwise(OPERANDS, LAUNCH(Params)) {
  if (GROUP >= end_group) return;
  constant Params* first = FRESH_PARAMS(6);
  uint rest = GROUP * GROUP_SIZE + get_local_id(0);
  const uint quad = take(&rest, &first->quads);
  if (rest >= first->strips) return;
  const Strip strip = strip_of(first, rest);

  Real4 sums[ROWS];
  EACH(r, ROWS) sums[r] = 0;
  // The branch keeps the compiler from holding these values for the epilogue.
  if (params->taps > 0) {
    global const uchar* x = MEMORY(x) + params->x.offset + quad * QUAD_BYTES;
    global const uchar* b = MEMORY(b) + params->b.offset;
    uint weight = quad * sizeof(Real4);
    const uint pitch = params->quads.extent * sizeof(Real4);
    const Bounds bounds = bounds_of(params);
    EACH_TAP(params, tap) {
      const Sources sources = sources_of(bounds, strip.corner, tap.spot);
      const Real4 weights = *(global const Real4*)(b + weight);
      weight += pitch;
      EACH(r, ROWS) {
        const Real4 values = load_data(x + offset_in(sources.at[r], 0));
        sums[r] = (sources.at[r] != PADDING ? values : (Real4)0) * weights + sums[r];
      }
    }
  }

  float4 totals[ROWS];
  EACH(r, ROWS) totals[r] = convert_float4(sums[r]);
  const Column column = {strip.row, 1, strip.end, quad};
  END_COLUMN(0, column, totals)
}
