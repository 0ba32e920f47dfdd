// The fallback for any Gemm, with unpacked operands of any strides: a work-item for each output and
// each part of its sum.

kernel void strided(OPERANDS, LAUNCH(Params)) {
  if (GROUP >= end_group) return;
  uint part = GROUP * GROUP_SIZE + get_local_id(0);
  const uint column = take(&part, &params->columns);
  const uint matrix = take(&part, &params->matrices);
  const uint row = take(&part, &params->rows);
  if (part >= params->parts) return;
  const Pixel pixel = pixel_of(params, row);
  global const uchar* x =
      MEMORY(x) + start_of(params, &params->x, matrix) + (Index)pixel.n * params->x.n;
  global const uchar* b =
      MEMORY(b) + start_of(params, &params->b, matrix) + (Index)column * params->b.n;

  float sum = 0;
  const uint last = min((part + 1) * params->chunk, params->steps);
  for (uint step = part * params->chunk; step < last;) {
    uint down = step;
    uint c = take(&down, &params->tap_steps);
    const uint across = take(&down, &params->width.taps);
    const uint end = min(params->tap_steps.extent, c + last - step);
    step += end - c;
    const int h = source_of(&params->height, params->transposed, pixel.h, down);
    const int w = source_of(&params->width, params->transposed, pixel.w, across);
    if (h < 0 || w < 0) continue;
    global const uchar* values = x + h * params->x.h + w * params->x.w;
    global const uchar* weights = b + (Index)down * params->b.h + (Index)across * params->b.w;
    for (; c < end; ++c)
      sum =
          load_real(values + (Index)c * params->x.c) * load_real(weights + (Index)c * params->b.c) +
          sum;
  }

  if (params->parts > 1) {
    const uint slab = part * params->matrices.extent + matrix;
    ((global float*)partial_row(params, MEMORY(y), slab, row))[column] = sum;
  } else {
    const Factors factors = FACTORS;
    const float4 sums = repair(&factors, matrix, row, column, 1, (float4)sum);
    const Ends ends = ENDS(matrix, 1);
    finish(FRESH_PARAMS(1), &ends, row, column, 1, sums);
  }
}
