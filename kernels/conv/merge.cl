// The second launch of a split-K GEMM. A work-item adds up the partial sums of four neighbouring
// outputs, in order, and applies the epilogue.
kernel void merge(OPERANDS, TENSOR(scratch), LAUNCH(Params)) {
  if (GROUP >= end_group) return;
  uint matrix = GROUP * GROUP_SIZE + get_local_id(0);
  const uint quad = take(&matrix, &params->quads);
  const uint row = take(&matrix, &params->rows);
  if (matrix >= params->matrices.extent) return;
  global const float4* from = partial_row(params, MEMORY(scratch), matrix, row) + quad;
  const uint pitch = params->matrices.extent * params->rows.extent * params->quads.extent;
  float4 sums = 0;
#pragma unroll 4
  for (uint part = 0; part < params->parts; ++part) sums += from[part * pitch];
  const Factors factors = FACTORS;
  sums = repair(&factors, matrix, row, 4 * quad, 4, sums);
  const Ends ends = ENDS(matrix, 1);
  finish(FRESH_PARAMS(1), &ends, row, 4 * quad, params->columns.extent - 4 * quad, sums);
}
