// Copies an operand of any strides to dense quads, with zeros for padding: of f32 with WIDENS, and
// else of its own type.

// As PackParams in gpu_pack.cc.
typedef struct {
  Divisor padded;  // The padded extent; for the first axis, in quads.
  Index extent;
  Index stride;
} PackAxis;

typedef struct {
  Index from;
  Index to;
  Index quads;
  Index rank;
  PackAxis axes[10];  // Innermost first.
} Params;

kernel void pack(TENSOR(x), TENSOR(y), LAUNCH(Params)) {
  const Index quad = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || quad >= params->quads) return;
  constant PackAxis* axes = params->axes;
  uint rest = quad;
  const Index first = (Index)4 * take(&rest, &axes[0].padded);
  Index offset = params->from + first * axes[0].stride;
  bool inside = first < axes[0].extent;
  for (int i = 1; i < params->rank; ++i) {
    const uint index = take(&rest, &axes[i].padded);
    inside = inside && index < axes[i].extent;
    offset += index * axes[i].stride;
  }
  float4 values = 0;
  if (inside)
    values = load_quad(MEMORY(x) + offset, axes[0].stride, min(axes[0].extent - first, (Index)4));
#if WIDENS
  ((global float4*)(MEMORY(y) + params->to))[quad] = values;
#else
  store_quad(values, MEMORY(y) + params->to + quad * 4 * sizeof(T), sizeof(T), 4);
#endif
}
