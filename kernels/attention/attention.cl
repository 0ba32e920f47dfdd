// Turns attention's scores into weights, in place, with a work-item for each query.

// As in gpu_plan.cc.
typedef struct {
  Window rows;  // Where each query's mask and bias start.
  Index scores_at;
  Index keys;
  Index mask_stride;
  Cell bias_stride;
  int has_mask;
  int has_bias;
  int keeps;
  int zeros_nan;
  float scale;
  float fill;
} Params;

kernel void weigh(TENSOR(scratch), TENSOR(mask), TENSOR(bias), LAUNCH(Params)) {
  const Index row = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || row >= params->rows.size) return;
  const Cursor at = cursor_at(&params->rows, row);
  global float* scores = (global float*)(MEMORY(scratch) + params->scores_at) + row * params->keys;
  float greatest = -INFINITY;
  for (Index key = 0; key < params->keys; ++key) {
    float score = scores[key] * params->scale;
    if (params->has_mask &&
        (MEMORY(mask)[at.offset0 + key * params->mask_stride] != 0) != params->keeps) {
      score = params->fill;
    }
    if (params->has_bias)
      score += *(global const float*)(MEMORY(bias) + at.offset1 + key * params->bias_stride.value);
    scores[key] = score;
    greatest = fmax(greatest, score);
  }
  float total = 0;
  for (Index key = 0; key < params->keys; ++key) total += scores[key] = exp(scores[key] - greatest);
  const bool is_zero = params->zeros_nan && isnan(total);
  for (Index key = 0; key < params->keys; ++key) scores[key] = is_zero ? 0 : scores[key] / total;
}
