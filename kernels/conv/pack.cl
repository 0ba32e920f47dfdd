// Copies an operand of any strides to dense quads of f32, with zeros for padding.

// As PackParams in gpu_pack.cc.
typedef struct {
  Divisor padded;  // The padded extent; for the first axis, in quads.
  long extent;
  long stride;
} PackAxis;

typedef struct {
  long from;
  long to;
  long quads;
  long rank;
  PackAxis axes[10];  // Innermost first.
} Params;

kernel void pack(TENSOR(x), TENSOR(y), LAUNCH(Params)) {
  const long quad = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || quad >= params->quads) return;
  constant PackAxis* axes = params->axes;
  uint rest = quad;
  const long first = 4L * take(&rest, &axes[0].padded);
  long offset = params->from + first * axes[0].stride;
  bool inside = true;
  for (int i = 1; i < params->rank; ++i) {
    const uint index = take(&rest, &axes[i].padded);
    inside = inside && index < axes[i].extent;
    offset += index * axes[i].stride;
  }
  float4 values = 0;
  if (inside)
    values = load_quad(MEMORY(x) + offset, axes[0].stride, min(axes[0].extent - first, 4L));
  ((global float4*)(MEMORY(y) + params->to))[quad] = values;
}
