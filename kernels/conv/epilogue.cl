// From the f32 sums of a Gemm (gemm.cl) to its outputs.

// As Activation in problem.h.
#define CLAMP 1
#define LEAKY_RELU 2
#define SILU 3
#define HARD_SWISH 4
#define SIGMOID 5
#define GELU 6

#define OPERANDS TENSOR(x), TENSOR(b), TENSOR(bias), TENSOR(residual), TENSOR(y)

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
  // Lane by lane, since these are long and need many registers.
  for (uint i = 0; i < params->four; ++i) {
    const float done = activation == GELU ? 0.5f * x.x * erfc(x.x * -M_SQRT1_2_F)
                                          : (activation == SILU ? x.x : 1.0f) / (1.0f + exp(-x.x));
    x = (float4)(x.yzw, done);
  }
  return x;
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
  ends.plain = params->plain &&
               ((size_t)ends.bias | (size_t)ends.residual | (size_t)ends.y) % QUAD_BYTES == 0;
  return ends;
}
#define ENDS(matrix, n)                                                              \
  ends_of(FRESH_PARAMS(n), matrix, FRESH_MEMORY(bias, n), FRESH_MEMORY(residual, n), \
          FRESH_MEMORY(y, n))

// For plain ends: adds the bias and the residual to a quad of sums.
float4 add_plain(constant Params* params, const Ends* ends, uint row, uint quad, float4 sums) {
  const Index at = (Index)quad * QUAD_BYTES;
  if (params->has_bias) sums += load_aligned(ends->bias + at);
  if (params->has_residual)
    sums += load_aligned(ends->residual + (Index)row * params->residual.w + at);
  return sums;
}

global uchar* plain_output(constant Params* params, const Ends* ends, uint row, uint quad) {
  return ends->y + (Index)row * params->y.w + (Index)quad * QUAD_BYTES;
}

// Makes up to four neighbouring outputs, `count` of them, from their sums.
void finish(constant Params* params, const Ends* ends, uint row, uint column, int count,
            float4 sums) {
  global uchar* to;
  if (ends->plain && count >= 4) {
    sums = add_plain(params, ends, row, column / 4, sums);
    to = plain_output(params, ends, row, column / 4);
  } else {
    const Pixel pixel = pixel_of(params, row);
    if (params->has_bias)
      sums +=
          load_quad(ends->bias + offset_of(&params->bias, pixel, column), params->bias.c, count);
    if (params->has_residual) {
      sums += load_quad(ends->residual + offset_of(&params->residual, pixel, column),
                        params->residual.c, count);
    }
    to = ends->y + offset_of(&params->y, pixel, column);
  }
  store_quad(activate(params, sums), to, params->y.c, count);
}

// Where a row's sums over one part lie. A slab is one part of one matrix, and they go by part.
global float4* partial_row(constant Params* params, global uchar* scratch, uint slab, uint row) {
  const uint index = slab * params->rows.extent + row;
  return (global float4*)(scratch + params->partial_at.value) + index * params->quads.extent;
}
