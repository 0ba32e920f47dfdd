// Loads and stores values of the input's type (see prelude.cl) as floats. The type is f32, f16,
// bf16, i8 or u8, all of which a float holds exactly.

float load_real(global const uchar* from) {
#if FRACTION_BITS == 23
  return *(global const float*)from;
#elif FRACTION_BITS == 10
  return vload_half(0, (global const half*)from);
#elif FRACTION_BITS == 7
  return as_float((uint)(*(global const ushort*)from) << 16);
#else
  return *(global const T*)from;
#endif
}

// Rounds to nearest, ties to even. Integers saturate.
void store_real(float value, global uchar* to) {
#if FRACTION_BITS == 23
  *(global float*)to = value;
#elif FRACTION_BITS == 10
  if (isnan(value)) {
    *(global ushort*)to = 0x7e00;
  } else {
    vstore_half_rte(value, 0, (global half*)to);
  }
#elif FRACTION_BITS == 7
  const uint bits = as_uint(value);
  *(global ushort*)to = isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#elif IS_SIGNED
  *(global char*)to = convert_char_sat_rte(value);
#else
  *to = convert_uchar_sat_rte(value);
#endif
}

// Four adjacent values, which need only the alignment of one.
float4 load_reals(global const uchar* from) {
#if FRACTION_BITS == 23
  return vload4(0, (global const float*)from);
#else
  return (float4)(load_real(from), load_real(from + sizeof(T)), load_real(from + 2 * sizeof(T)),
                  load_real(from + 3 * sizeof(T)));
#endif
}

void store_reals(float4 values, global uchar* to) {
#if FRACTION_BITS == 23
  vstore4(values, 0, (global float*)to);
#else
  store_real(values.x, to);
  store_real(values.y, to + sizeof(T));
  store_real(values.z, to + 2 * sizeof(T));
  store_real(values.w, to + 3 * sizeof(T));
#endif
}
