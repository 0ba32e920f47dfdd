// Where the work-items of a Gemm (gemm.cl) find their rows in packed data. Packed operands are
// under 4 GiB, so offsets are in unsigned arithmetic that may wrap, which is much faster than in 64
// bits.

// The input pixel under a row's first tap, or the distance from there to another tap.
typedef struct {
  int h;
  int w;
  uint at;
} Spot;

Spot make_spot(constant Params* params, int h, int w, uint at) {
  const Spot spot = {h, w, at + h * (uint)params->x.h + w * (uint)params->x.w};
  return spot;
}

Spot corner_of(constant Params* params, Pixel pixel) {
  return make_spot(params, pixel.h * params->height.stride - params->height.pad,
                   pixel.w * params->width.stride - params->width.pad, pixel.n * (uint)params->x.n);
}

Spot tap_of(constant Params* params, uint tap) {
  if (tap == 0) return (Spot){0, 0, 0};
  const uint across = take(&tap, &params->width.taps);
  return make_spot(params, tap * params->height.dilation, across * params->width.dilation, 0);
}

// Two loops over the taps, in their order, that need no division.
#define EACH_TAP(params, tap)                                    \
  for (uint down = 0; down < params->height.taps.extent; ++down) \
    for (TapLine tap = line_of_taps(params, down); tap.left > 0; \
         --tap.left, tap.spot.w += (uint)tap.step.w, tap.spot.at += tap.step.at)
typedef struct {
  Spot spot;
  Spot step;
  uint left;
} TapLine;

TapLine line_of_taps(constant Params* params, uint down) {
  const TapLine line = {make_spot(params, down * params->height.dilation, 0, 0),
                        make_spot(params, 0, params->width.dilation, 0), params->width.taps.extent};
  return line;
}

// What finding a pixel's source needs of the parameters. A compiler may not move loads out of a
// loop.
typedef struct {
  uint height;
  uint width;
  Spot step;  // To the next pixel of a line.
} Bounds;

Bounds bounds_of(constant Params* params) {
  const Bounds bounds = {params->height.in, params->width.in,
                         make_spot(params, 0, params->width.stride, 0)};
  return bounds;
}

bool is_inside(Bounds bounds, Spot corner, Spot tap) {
  return ((uint)(corner.h + tap.h) < bounds.height) & ((uint)corner.w + tap.w < bounds.width);
}

// Up to ROWS neighbouring pixels in one line of the output, which a work-item makes.
typedef struct {
  Spot corner;  // Of the first.
  uint row;
  uint end;
} Strip;

Strip strip_of(constant Params* params, uint index) {
  Pixel pixel;
  pixel.w = ROWS * take(&index, &params->line_strips);
  const uint line = index * params->width.out.extent;
  pixel.h = take(&index, &params->height.out);
  pixel.n = index;
  const Strip strip = {corner_of(params, pixel), line + pixel.w,
                       line + min(pixel.w + ROWS, params->width.out.extent)};
  return strip;
}

// Where a strip's pixels read at one tap: an offset, or PADDING, which no aligned offset is. That
// takes half the registers of an offset and a flag.
#define PADDING 1
typedef struct {
  uint at[ROWS];
} Sources;

// The offset that is `bytes` from a source. For the padding, it is one that may be read.
uint offset_in(uint source, int bytes) { return source != PADDING ? source + bytes : 0; }

Sources sources_of(Bounds bounds, Spot first, Spot tap) {
  Spot corner = first;
  Sources sources;
  EACH(r, ROWS) {
    sources.at[r] = is_inside(bounds, corner, tap) ? corner.at + tap.at : PADDING;
    corner.w += (uint)bounds.step.w;
    corner.at += bounds.step.at;
  }
  return sources;
}

// What a group that multiplies blocks works on.
typedef struct {
  uint row;  // In tiles.
  uint column;
  uint matrix;
  uint slab;   // Of the partial sums. With one part, it is the matrix.
  uint begin;  // Steps.
  uint end;
} Tile;

Tile tile_of(constant Params* params, uint group) {
  Tile tile;
  tile.column = take(&group, &params->column_tiles);
  tile.row = take(&group, &params->row_tiles);
  tile.slab = group;
  tile.matrix = take(&group, &params->matrices);
  tile.begin = group * params->chunk;
  tile.end = min(tile.begin + params->chunk, params->steps);
  return tile;
}

// A work-item's strip, and its block of columns. Neighbouring work-items share the strip.
uint strip_in(constant Params* params, Tile tile) {
  return tile.row * (GROUP_SIZE >> params->lane_bits) +
         ((uint)get_local_id(0) >> params->lane_bits);
}

uint block_in(constant Params* params, Tile tile) {
  return tile.column << params->lane_bits |
         ((uint)get_local_id(0) & ((1 << params->lane_bits) - 1));
}
