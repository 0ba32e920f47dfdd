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

bool are_finite(const float4* sums) {
  float4 total = sums[0];
  EACH(r, ROWS - 1) total += sums[r + 1];
  return all(isfinite(total));
}

// Makes all the sums again, since keeping the finite ones meanwhile would spill registers.
void remake_column(Factors factors, uint matrix, Ends ends, Column column) {
  const int count = factors.params->columns.extent - 4 * column.quad;
  for (uint row = column.row; row < column.end; row += column.row_step) {
    finish(factors.params, &ends, row, 4 * column.quad, count,
           repair(&factors, matrix, row, 4 * column.quad, 4, (float4)NAN));
  }
}

void finish_column(constant Params* params, Ends ends, Column column, float4* sums) {
  if (ends.plain && params->activation <= CLAMP) {
    EACH(r, ROWS) {
      const uint row = column.row + r * column.row_step;
      if (row >= column.end) continue;
      store_aligned(limit(params, add_plain(params, &ends, row, column.quad, sums[r])),
                    plain_output(params, &ends, row, column.quad));
    }
    return;
  }
  // This loop is not unrolled, to keep the program short. It shifts the sums, because a variable
  // index would cost a choice among them all.
  const int count = params->columns.extent - 4 * column.quad;
  for (uint row = column.row; row < column.end; row += column.row_step) {
    finish(params, &ends, row, 4 * column.quad, count, sums[0]);
    EACH(r, ROWS - 1) sums[r] = sums[r + 1];
  }
}

// `slab` is as in Tile.
#define END_COLUMN(slab, column, sums)                                      \
  if (FRESH_PARAMS(1)->parts > 1) {                                         \
    store_partial(FRESH_PARAMS(3), FRESH_MEMORY(y, 3), slab, column, sums); \
  } else if (are_finite(sums)) {                                            \
    finish_column(FRESH_PARAMS(4), ENDS(slab, 4), column, sums);            \
  } else {                                                                  \
    remake_column((Factors)FACTORS, slab, ENDS(slab, 5), column);           \
  }
