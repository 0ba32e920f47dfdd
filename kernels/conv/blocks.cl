// What direct.cl, tiled.cl and depthwise.cl share: reading packed data, and ending a block of sums.

// Products and short sums are of the type Real.
#if IN_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half4 Real4;
#else
typedef float4 Real4;
#endif

Real4 load_data(global const uchar* from) {
#if IN_HALF && FRACTION_BITS == 10
  return *(global const half4*)from;
#elif IN_HALF
  return convert_half4(load_aligned(from));
#else
  return load_aligned(from);
#endif
}

// One quad of columns in each of the rows that start at `row`, are `row_step`
// apart, and end before `end`.
typedef struct {
  uint row;
  uint row_step;
  uint end;
  uint quad;
} Column;

void store_partial(constant Params* params, global uchar* scratch, uint slab, Column column,
                   const float4* sums) {
  EACH(r, ROWS) {
    const uint row = column.row + r * column.row_step;
    if (row < column.end) partial_row(params, scratch, slab, row)[column.quad] = sums[r];
  }
}

// Bit 4 r + j is set if lane j of sums[r] is not finite.
uint find_faults(const float4* sums) {
  float4 total = sums[0];
  EACH(r, ROWS - 1) total += sums[r + 1];
  if (all(isfinite(total))) return 0;
  uint4 bits = 0;
  EACH(r, ROWS) bits |= select((uint4)(1, 2, 4, 8) << 4 * r, (uint4)0, isfinite(sums[r]));
  return bits.x | bits.y | bits.z | bits.w;
}

// Writes those outputs again. It comes last, when no sums are left in the registers that it needs.
void remake_faults(Factors factors, uint matrix, Ends ends, Column column, uint faults) {
  for (uint bit = 0; faults != 0; ++bit, faults >>= 1) {
    const uint row = column.row + bit / 4 * column.row_step;
    const uint across = 4 * column.quad + bit % 4;
    if ((faults & 1) == 0 || row >= column.end || across >= factors.params->columns.extent)
      continue;
    finish(factors.params, &ends, row, across, 1,
           (float4)remake_sum(&factors, matrix, row, across));
  }
}

// For plain ends, and an activation that is at most a clamp.
void finish_plainly(constant Params* params, Ends ends, Column column, const float4* sums) {
  EACH(r, ROWS) {
    const uint row = column.row + r * column.row_step;
    if (row >= column.end) continue;
    store_aligned(limit(params, add_plain(params, &ends, row, column.quad, sums[r])),
                  plain_output(params, &ends, row, column.quad));
  }
}

void finish_column(constant Params* params, Ends ends, Column column, const float4* sums,
                   local float4* waiting) {
  // This loop is not unrolled, to keep the program short. It needs many registers, so the last two
  // of the four sums wait in local memory.
  const int count = params->columns.extent - 4 * column.quad;
  float4 current = sums[0];
  float4 next = sums[1];
  waiting[0] = sums[2];
  waiting[1] = sums[3];
  for (uint i = 0, row = column.row; row < column.end; ++i, row += column.row_step) {
    finish(params, &ends, row, 4 * column.quad, count, current);
    current = next;
    next = waiting[i % 2];
  }
}

// `slab` is as in Tile.
#define END_COLUMN(slab, column, sums)                                              \
  if (FRESH_PARAMS(1)->parts > 1) {                                                 \
    store_partial(FRESH_PARAMS(3), FRESH_MEMORY(y, 3), slab, column, sums);         \
  } else {                                                                          \
    const uint faults = find_faults(sums);                                          \
    const Ends ends = ENDS(slab, 4);                                                \
    if (faults == 0 && ends.plain && FRESH_PARAMS(4)->activation <= CLAMP) {        \
      finish_plainly(FRESH_PARAMS(4), ends, column, sums);                          \
    } else {                                                                        \
      finish_column(FRESH_PARAMS(7), ends, column, sums,                            \
                    (local float4*)shared + 2 * get_local_id(0));                   \
      if (faults != 0) remake_faults((Factors)FACTORS, slab, ends, column, faults); \
    }                                                                               \
  }
