// Each work-item filters a quad of channels at a few neighbouring pixels, which share the weights.
kernel void depthwise(OPERANDS, LAUNCH(Params)) {
  if (GROUP >= end_group) return;
  uint rest = GROUP * GROUP_SIZE + get_local_id(0);
  const uint quad = take(&rest, &params->quads);
  if (rest >= params->row_tiles.extent) return;
  const uint row = rest * ROWS;

  global const float4* x = (global const float4*)(MEMORY(x) + params->x.offset) + quad;
  global const float4* b = (global const float4*)(MEMORY(b) + params->b.offset) + quad;
  Spot corners[ROWS];
  float4 sums[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    corners[r] = corner_of(params, row + r);
    sums[r] = 0;
  }
  for (uint step = 0; step < params->steps; ++step) {
    const Spot tap = tap_of(params, step);
    const float4 weights = b[step * params->quads.extent];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const bool inside = is_inside(params, corners[r], tap);
      sums[r] = (inside ? x[corners[r].at + tap.at] : (float4)0) * weights + sums[r];
    }
  }

  const Ends ends = ENDS(0);
  const Factors factors = FACTORS;
  finish_column(params, &factors, &ends, sums, 0, row, 1, quad);
}
