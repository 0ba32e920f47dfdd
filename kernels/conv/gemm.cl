// What the kernels of a Gemm (gpu_gemm.h) share: parameters, addressing and the epilogue.
//
// An output's terms come in steps: by tap, then along the depth. A work-group takes one part of
// them, `chunk` steps long. If there are several parts (split-K), it leaves its sums in scratch, as
// [part][matrix][row][quad], for merge.cl.

// As Activation in problem.h.
#define CLAMP 1
#define LEAKY_RELU 2
#define SILU 3
#define HARD_SWISH 4
#define SIGMOID 5
#define GELU 6

typedef struct {
  long offset;
  long matrix[6];
  long n;
  long h;
  long w;
  long c;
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
  long partial_at;
  Divisor matrix_axes[6];
  Axis height;
  Axis width;
  Divisor matrices;
  Divisor rows;
  Divisor columns;
  Divisor quads;      // Of columns.
  Divisor tap_steps;  // Steps at each tap.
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
  uint packed;  // Whether x and b hold f32, whatever the type.
  uint depthwise;
  uint taps;
  uint depth;
  uint unused;
  uint activation;
  float lowest;
  float highest;
  float alpha;
} Params;

#define OPERANDS TENSOR(x), TENSOR(b), TENSOR(bias), TENSOR(residual), TENSOR(y)

// Where a matrix starts in an operand.
long start_of(constant Params* params, constant Place* place, uint matrix) {
  long offset = place->offset;
  for (uint i = 0; matrix != 0 && i < params->matrix_rank; ++i)
    offset += take(&matrix, &params->matrix_axes[i]) * place->matrix[i];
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

long offset_of(constant Place* place, Pixel pixel, uint column) {
  return pixel.n * place->n + pixel.h * place->h + pixel.w * place->w + column * place->c;
}

// Without an activation, the limits are infinite.
float4 limit(constant Params* params, float4 x) {
  x = select(x, (float4)params->lowest, x < params->lowest);
  return select(x, (float4)params->highest, x > params->highest);
}

float4 activate(constant Params* params, float4 x) {
  const uint activation = params->activation;
  if (activation <= CLAMP) return limit(params, x);
  if (activation == LEAKY_RELU) return select(x, x * params->alpha, x < 0.0f);
  if (activation == HARD_SWISH) return x * clamp(x * (1.0f / 6) + 0.5f, 0.0f, 1.0f);
  if (activation == GELU) return 0.5f * x * erfc(x * -M_SQRT1_2_F);
  return (activation == SILU ? x : (float4)1.0f) / (1.0f + exp(-x));
}

// The operands of the epilogue, for one matrix.
typedef struct {
  global const uchar* bias;
  global const uchar* residual;
  global uchar* y;
  bool plain;  // Params::plain holds, and all three are aligned.
} Ends;

Ends ends_of(constant Params* params, uint matrix, global const uchar* bias,
             global const uchar* residual, global uchar* y) {
  Ends ends = {bias + start_of(params, &params->bias, matrix),
               residual + start_of(params, &params->residual, matrix),
               y + start_of(params, &params->y, matrix), false};
  ends.plain =
      params->plain && ((size_t)ends.bias | (size_t)ends.residual | (size_t)ends.y) % 16 == 0;
  return ends;
}
#define ENDS(matrix) ends_of(params, matrix, MEMORY(bias), MEMORY(residual), MEMORY(y))

// Makes up to four neighbouring outputs, `count` of them, from their sums.
void finish(constant Params* params, const Ends* ends, uint row, uint column, int count,
            float4 sums) {
  const Pixel pixel = pixel_of(params, row);
  if (params->has_bias)
    sums += load_quad(ends->bias + offset_of(&params->bias, pixel, column), params->bias.c, count);
  if (params->has_residual) {
    sums += load_quad(ends->residual + offset_of(&params->residual, pixel, column),
                      params->residual.c, count);
  }
  store_quad(activate(params, sums), ends->y + offset_of(&params->y, pixel, column), params->y.c,
             count);
}

// Where a row's sums over one part lie.
global float4* partial_row(constant Params* params, global uchar* scratch, uint part, uint matrix,
                           uint row) {
  const uint index = (part * params->matrices.extent + matrix) * params->rows.extent + row;
  return (global float4*)(scratch + params->partial_at) + index * params->quads.extent;
}
