// Each work-item multiplies a block in its registers, straight from global memory. It shares
// nothing and needs no barrier, which suits GPUs that have only a cache, as Mali's do. A row of the
// block is what one load fetches: four columns in f32, or eight in f16.

// A sum in f16 has at most this many steps. Those sums are then added in f32.
#define HALF_STEPS 32

#if IN_HALF
typedef half8 Row;

void carry(half4 sums, bool adds, local float4* to) {
  float4 total = convert_float4(sums);
  if (adds) total += *to;
  *to = total;
}
#else
typedef float4 Row;
#endif

// Adds steps [step, last) to `sums`.
void multiply(constant Params* params, global const uchar* x, global const uchar* b, uint block,
              Spot corner, uint step, uint last, Row* sums) {
  const uint pitch = params->b.c;
  uint weight = 4 * step * pitch + block * 16;
  while (step < last) {
    uint tap = step;
    const uint first = take(&tap, &params->tap_steps);
    const uint end = min(params->tap_steps.extent, first + last - step);
    step += end - first;
    // The loop counts up to 0, which saves a register.
    Spot past = tap_of(params, tap);
    past.at += end * QUAD_BYTES;
    const Sources sources = sources_of(bounds_of(params), corner, past);
    for (int at = (first - end) * QUAD_BYTES; at < 0; at += QUAD_BYTES) {
      Real4 a[ROWS];
      EACH(r, ROWS) {
        const Real4 values = load_data(x + offset_in(sources.at[r], at));
        a[r] = sources.at[r] != PADDING ? values : (Real4)0;
      }
      EACH(k, 4) {
        const Row weights = *(global const Row*)(b + weight);
        weight += pitch;
        EACH(r, ROWS) {
          sums[r] = a[r].x * weights + sums[r];
          a[r] = a[r].yzwx;
        }
      }
    }
  }
}

kernel void direct(OPERANDS, LAUNCH(Params)) {
#if IN_HALF
  // No other work-item reads these. They are here to leave the registers to the main loop.
  local float4 totals[2][ROWS][GROUP_SIZE];
#endif
  if (GROUP >= end_group) return;
  constant Params* first = FRESH_PARAMS(6);
  const Tile tile = tile_of(first, GROUP);
  const uint block = block_in(first, tile);
  if (QUADS * block >= first->quads.extent || strip_in(first, tile) >= first->strips) return;
  const Strip strip = strip_of(first, strip_in(first, tile));

  Row sums[ROWS];
  uint step = tile.begin;
  do {  // In f32, once.
    const uint last = IN_HALF ? min(step + HALF_STEPS, tile.end) : tile.end;
    EACH(r, ROWS) sums[r] = 0;
    if (step < last) {
      multiply(params, MEMORY(x) + start_of(params, &params->x, tile.matrix),
               MEMORY(b) + start_of(params, &params->b, tile.matrix), block, strip.corner, step,
               last, sums);
    }
#if IN_HALF
    EACH(r, ROWS) {
      carry(sums[r].lo, step > tile.begin, &totals[0][r][get_local_id(0)]);
      carry(sums[r].hi, step > tile.begin, &totals[1][r][get_local_id(0)]);
    }
#endif
    step = last;
  } while (IN_HALF && step < tile.end);

#if IN_HALF
  const uint end = min(2 * block + 2, FRESH_PARAMS(1)->quads.extent);
  for (uint quad = 2 * block; quad < end; ++quad) {
    float4 own[ROWS];
    EACH(r, ROWS) own[r] = totals[quad % 2][r][get_local_id(0)];
    const Column column = {strip.row, 1, strip.end, quad};
    END_COLUMN(tile.slab, column, own)
  }
#else
  const Column column = {strip.row, 1, strip.end, block};
  END_COLUMN(tile.slab, column, sums)
#endif
}
