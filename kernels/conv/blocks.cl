// What direct.cl, tiled.cl and depthwise.cl share. They read packed quads (four floats). Positions
// in x count quads, in unsigned arithmetic that may wrap.

// The input pixel under a row's first tap, or the distance from there to another tap.
typedef struct {
  int h;
  int w;
  uint at;
} Spot;

Spot make_spot(constant Params* params, int h, int w, uint at) {
  const Spot spot = {h, w, at + h * (uint)(params->x.h >> 4) + w * (uint)(params->x.w >> 4)};
  return spot;
}

// The input under a row's first tap. A row past the last is clamped to the last.
Spot corner_of(constant Params* params, uint row) {
  const Pixel pixel = pixel_of(params, min(row, params->rows.extent - 1));
  return make_spot(params, pixel.h * params->height.stride - params->height.pad,
                   pixel.w * params->width.stride - params->width.pad,
                   pixel.n * (uint)(params->x.n >> 4));
}

Spot tap_of(constant Params* params, uint tap) {
  const uint across = take(&tap, &params->width.taps);
  return make_spot(params, tap * params->height.dilation, across * params->width.dilation, 0);
}

bool is_inside(constant Params* params, Spot corner, Spot tap) {
  return (uint)(corner.h + tap.h) < params->height.in &&
         (uint)(corner.w + tap.w) < params->width.in;
}

// What a group that multiplies blocks works on.
typedef struct {
  uint row;  // In tiles.
  uint column;
  uint matrix;
  uint part;
  uint begin;  // Steps.
  uint end;
} Tile;

Tile tile_of(constant Params* params, uint group) {
  Tile tile;
  tile.column = take(&group, &params->column_tiles);
  tile.row = take(&group, &params->row_tiles);
  tile.matrix = take(&group, &params->matrices);
  tile.part = group;
  tile.begin = group * params->chunk;
  tile.end = min(tile.begin + params->chunk, params->steps);
  return tile;
}

// A work-item's sums: two quads of columns in each of its rows.
typedef struct {
  float4 left[ROWS];
  float4 right[ROWS];
} Block;

// Adds one term, lane `k` of each row's quad in `a`.
#define ADD_TERM(block, a, k, left_weights, right_weights) \
  do {                                                     \
    const float4 u = left_weights;                         \
    const float4 v = right_weights;                        \
    _Pragma("unroll") for (int r = 0; r < ROWS; ++r) {     \
      block.left[r] = a[r].k * u + block.left[r];          \
      block.right[r] = a[r].k * v + block.right[r];        \
    }                                                      \
  } while (0)

// Finishes one quad in each of the rows that start at `row`, and are `row_step` apart.
//
// Some loops are not unrolled, to keep the program short. They work on sums[0] and rotate the
// array, because a variable index would move it from registers to memory.
void finish_column(constant Params* params, const Factors* factors, const Ends* ends, float4* sums,
                   uint matrix, uint row, uint row_step, uint quad) {
  const uint rows = params->rows.extent;
  float4 total = sums[0];
#pragma unroll
  for (int r = 1; r < ROWS; ++r) total += sums[r];
  if (!all(isfinite(total))) {
#pragma unroll 1
    for (int i = 0; i < ROWS; ++i) {
      const int count = row + i * row_step < rows ? params->columns.extent - 4 * quad : 0;
      const float4 done =
          repair(params, factors, matrix, row + i * row_step, 4 * quad, count, sums[0]);
#pragma unroll
      for (int r = 1; r < ROWS; ++r) sums[r - 1] = sums[r];
      sums[ROWS - 1] = done;
    }
  }
  if (!ends->plain) {
#pragma unroll 1
    for (int i = 0; i < ROWS && row < rows; ++i, row += row_step) {
      finish(params, ends, row, 4 * quad, params->columns.extent - 4 * quad, sums[0]);
#pragma unroll
      for (int r = 1; r < ROWS; ++r) sums[r - 1] = sums[r];
    }
    return;
  }
  if (params->has_bias) {
    const float4 bias = ((global const float4*)ends->bias)[quad];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) sums[r] += bias;
  }
  if (params->has_residual) {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const long at = min(row + r * row_step, rows - 1) * params->residual.w;
      sums[r] += ((global const float4*)(ends->residual + at))[quad];
    }
  }
  if (params->activation <= CLAMP) {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) sums[r] = limit(params, sums[r]);
  } else {
#pragma unroll 1
    for (int i = 0; i < ROWS; ++i) {
      const float4 done = activate(params, sums[0]);
#pragma unroll
      for (int r = 1; r < ROWS; ++r) sums[r - 1] = sums[r];
      sums[ROWS - 1] = done;
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS; ++r, row += row_step) {
    if (row < rows) ((global float4*)(ends->y + row * params->y.w))[quad] = sums[r];
  }
}

// The block's rows are `row_step` apart, and its quads `quad_step`.
void finish_block(constant Params* params, Tile tile, Block block, uint row, uint row_step,
                  uint quad, uint quad_step, const Factors* factors, global const uchar* bias,
                  global const uchar* residual, global uchar* y) {
  const uint quads = params->quads.extent;
  if (params->parts > 1) {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      if (row + r * row_step >= params->rows.extent) continue;
      global float4* to = partial_row(params, y, tile.part, tile.matrix, row + r * row_step);
      if (quad < quads) to[quad] = block.left[r];
      if (quad + quad_step < quads) to[quad + quad_step] = block.right[r];
    }
    return;
  }
  const Ends ends = ends_of(params, tile.matrix, bias, residual, y);
#pragma unroll 1
  for (int side = 0; side < 2 && quad < quads; ++side, quad += quad_step) {
    finish_column(params, factors, &ends, block.left, tile.matrix, row, row_step, quad);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) block.left[r] = block.right[r];
  }
}
