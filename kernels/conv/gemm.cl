// What the kernels of a Gemm (gpu_gemm.h) share: parameters and addressing.
//
// An output's terms come in steps: by tap, then along the depth. A work-group takes one part of
// them, `chunk` steps long. If there are several parts (split-K), it leaves its sums in scratch, as
// [part][matrix][row][quad], for merge.cl.

typedef struct {
  Index offset;
  Cell matrix[6];
  Index n;
  Index h;
  Index w;
  Index c;
} Place;

// These two as in gpu_launch.cc.
typedef struct {
  Divisor out;
  Divisor taps;
  int in;
  int stride;
  int dilation;
  int pad;
} Axis;

typedef struct {
  Place x;
  Place b;
  Place bias;
  Place residual;
  Place y;
  Cell partial_at;
  Divisor matrix_axes[6];
  Axis height;
  Axis width;
  Divisor matrices;
  Divisor rows;
  Divisor columns;
  Divisor quads;      // Of columns.
  Divisor tap_steps;  // Steps at each tap.
  Divisor line_strips;
  Divisor row_tiles;
  Divisor column_tiles;
  uint matrix_rank;
  uint lane_bits;  // 2^lane_bits work-items lie side by side along the columns.
  uint steps;
  uint chunk;
  uint parts;
  uint transposed;
  uint has_bias;
  uint has_residual;
  uint plain;   // See HasPlainEnds.
  uint packed;  // Whether x and b are as gpu_pack.h says.
  uint depthwise;
  uint taps;
  uint depth;
  uint strips;
  uint four;  // Ends a loop that must not be unrolled. Mesa ignores the pragma for that.
  uint unused;
  uint activation;
  float lowest;
  float highest;
  float alpha;
} Params;

// Where a matrix starts in an operand.
Index start_of(constant Params* params, constant Place* place, uint matrix) {
  Index offset = place->offset;
  for (uint i = 0; matrix != 0 && i < params->matrix_rank; ++i)
    offset += take(&matrix, &params->matrix_axes[i]) * place->matrix[i].value;
  return offset;
}

typedef struct {
  uint n;
  uint h;
  uint w;
} Pixel;

Pixel pixel_of(constant Params* params, uint row) {
  Pixel pixel;
  pixel.w = take(&row, &params->width.out);
  pixel.h = take(&row, &params->height.out);
  pixel.n = row;
  return pixel;
}

Index offset_of(constant Place* place, Pixel pixel, uint column) {
  return pixel.n * place->n + pixel.h * place->h + pixel.w * place->w + column * place->c;
}
