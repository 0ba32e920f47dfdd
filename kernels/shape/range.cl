// y[i] = start + i * delta. The program has wide.cl and values.cl before this file.

// As Ramp in range.cc.
typedef struct {
  long count;
  long offset;
  long stride;
  long size;
  long fraction_bits;
  long start;
  long delta;
} Params;

kernel void ramp(TENSOR(y), LAUNCH(Params)) {
  const long index = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || index >= params->count) return;
  global uchar* to = MEMORY(y) + params->offset + index * params->stride;
  if (params->fraction_bits == 0) {
    store_value(as_uint2(params->start + index * params->delta), to, params->size);
    return;
  }
  if (params->size == 8) {
    const Wide product = multiply(make_wide(false, index, 0), decode_float(params->delta, 64, 52));
    const Wide step = decode_float(encode_float(product, 64, 52), 64, 52);
    *(global ulong*)to = encode_float(add(decode_float(params->start, 64, 52), step), 64, 52);
    return;
  }
  const float value =
      fma((float)index, as_float((uint)params->delta), as_float((uint)params->start));
  const uint bits = as_uint(value);
  if (params->size == 4) {
    *(global uint*)to = bits;
  } else if (params->fraction_bits == 10) {
    vstore_half_rte(value, 0, (global half*)to);
  } else {
    *(global ushort*)to = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
}
