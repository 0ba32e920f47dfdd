// Each work-item multiplies a block in its registers, straight from global memory. It needs no
// local memory and no barrier, which suits GPUs that have only a cache, as Mali's do.
kernel void direct(OPERANDS, LAUNCH(Params)) {
  if (GROUP >= end_group) return;
  const Tile tile = tile_of(params, GROUP);
  const uint lanes = 1 << params->lane_bits;
  const uint lines = GROUP_SIZE >> params->lane_bits;
  const uint quad = 2 * lanes * tile.column + (get_local_id(0) & (lanes - 1));
  const uint row = ROWS * lines * tile.row + (get_local_id(0) >> params->lane_bits);
  if (quad >= params->quads.extent || row >= params->rows.extent) return;

  global const float4* x =
      (global const float4*)(MEMORY(x) + start_of(params, &params->x, tile.matrix));
  global const float4* b =
      (global const float4*)(MEMORY(b) + start_of(params, &params->b, tile.matrix));
  const uint pitch = params->b.c >> 4;
  const uint right = quad + lanes < params->quads.extent ? lanes : 0;
  uint weight = 4 * tile.begin * pitch + quad;
  Spot corners[ROWS];
  Block block;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    corners[r] = corner_of(params, row + r * lines);
    block.left[r] = block.right[r] = 0;
  }

  for (uint step = tile.begin; step < tile.end;) {
    uint tap_index = step;
    uint c = take(&tap_index, &params->tap_steps);
    const Spot tap = tap_of(params, tap_index);
    const uint end = min(params->tap_steps.extent, c + tile.end - step);
    step += end - c;
    bool inside[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) inside[r] = is_inside(params, corners[r], tap);
    for (; c < end; ++c, weight += 4 * pitch) {
      float4 a[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) a[r] = inside[r] ? x[corners[r].at + tap.at + c] : (float4)0;
      ADD_TERM(block, a, x, b[weight], b[weight + right]);
      ADD_TERM(block, a, y, b[weight + pitch], b[weight + pitch + right]);
      ADD_TERM(block, a, z, b[weight + 2 * pitch], b[weight + 2 * pitch + right]);
      ADD_TERM(block, a, w, b[weight + 3 * pitch], b[weight + 3 * pitch + right]);
    }
  }
  const Factors factors = FACTORS;
  finish_block(params, tile, block, row, lines, quad, lanes, &factors, MEMORY(bias),
               MEMORY(residual), MEMORY(y));
}
