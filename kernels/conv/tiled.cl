// A group fetches a few steps of its rows and columns into local memory, and multiplies them while
// the next few are on their way. For devices whose local memory is fast.

#define LANES 8
#define STEPS 4
#define LINES (GROUP_SIZE / LANES)
#define TILE_ROWS (LINES * ROWS)
#define TILE_QUADS (QUADS * LANES)
// Quads that each work-item fetches.
#define X_FETCHES (TILE_ROWS * STEPS / GROUP_SIZE)
#define B_FETCHES (TILE_QUADS * 4 * STEPS / GROUP_SIZE)

// Adds one term: lane `k` of each row's quad in `a`, times line `line` of `weights`.
#define ADD_TERM(k, line)                                         \
  EACH(q, QUADS) {                                                \
    const float4 column = weights[line * TILE_QUADS + q * LANES]; \
    EACH(r, ROWS) sums[q][r] = a[r].k * column + sums[q][r];      \
  }

kernel void tiled(OPERANDS, LAUNCH(Params)) {
  // The gap spreads the steps of a row over the banks.
  local float4 xs[2][STEPS][TILE_ROWS + 2];
  local float4 bs[2][4 * STEPS][TILE_QUADS];
  if (GROUP >= end_group) return;
  const Tile tile = tile_of(params, GROUP);
  const uint id = get_local_id(0);
  // Each four work-items make a square, so that every read of local memory serves two of them.
  const uint lane = (id & 1) | (id >> 1 & 6);
  const uint line = (id >> 1 & 1) | (id >> 3 & ~1);

  global const uchar* x = MEMORY(x) + start_of(params, &params->x, tile.matrix);
  global const float4* b =
      (global const float4*)(MEMORY(b) + start_of(params, &params->b, tile.matrix)) +
      min(tile.column * TILE_QUADS + id % TILE_QUADS, params->quads.extent - 1);
  const uint pitch = params->b.c >> 4;
  Spot corners[X_FETCHES];
  EACH(i, X_FETCHES) {
    const uint row = tile.row * TILE_ROWS + (id + i * GROUP_SIZE) / STEPS;
    corners[i] = corner_of(params, pixel_of(params, min(row, params->rows.extent - 1)));
  }
  const Bounds bounds = bounds_of(params);
  float4 sums[QUADS][ROWS];
  EACH(i, QUADS * ROWS) sums[i / ROWS][i % ROWS] = 0;

  // Each round fetches into one half of local memory, and multiplies the other.
  int side = 0;
  for (uint step = tile.begin; step < tile.end + STEPS; step += STEPS, side ^= 1) {
    uint tap_index = step + id % STEPS;
    const bool wanted = tap_index < tile.end;
    const uint c = take(&tap_index, &params->tap_steps);
    const Spot tap = tap_of(params, tap_index);
    float4 next_x[X_FETCHES];
    float4 next_b[B_FETCHES];
#pragma unroll
    for (int i = 0; i < X_FETCHES; ++i) {
      const bool inside = wanted && is_inside(bounds, corners[i], tap);
      next_x[i] = inside ? load_data(x + (corners[i].at + tap.at + c * QUAD_BYTES)) : (float4)0;
    }
#pragma unroll
    for (int i = 0; i < B_FETCHES; ++i) {
      const uint term = 4 * step + (id + i * GROUP_SIZE) / TILE_QUADS;
      next_b[i] = term < 4 * tile.end ? b[term * pitch] : (float4)0;
    }

    if (step > tile.begin) {
#pragma unroll
      for (int s = 0; s < STEPS; ++s) {
        float4 a[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) a[r] = xs[side ^ 1][s][line + r * LINES];
        local const float4* weights = &bs[side ^ 1][4 * s][lane];
        ADD_TERM(x, 0)
        ADD_TERM(y, 1)
        ADD_TERM(z, 2)
        ADD_TERM(w, 3)
      }
    }

#pragma unroll
    for (int i = 0; i < X_FETCHES; ++i)
      xs[side][id % STEPS][(id + i * GROUP_SIZE) / STEPS] = next_x[i];
#pragma unroll
    for (int i = 0; i < B_FETCHES; ++i)
      bs[side][(id + i * GROUP_SIZE) / TILE_QUADS][id % TILE_QUADS] = next_b[i];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const uint end = min((tile.column + 1) * TILE_QUADS, params->quads.extent);
  for (uint quad = tile.column * TILE_QUADS + lane; quad < end; quad += LANES) {
    const Column column = {tile.row * TILE_ROWS + line, LINES,
                           min((tile.row + 1) * TILE_ROWS, params->rows.extent), quad};
    END_COLUMN(tile.slab, column, sums[0])
    EACH(r, ROWS) sums[0][r] = sums[1][r];
  }
}
