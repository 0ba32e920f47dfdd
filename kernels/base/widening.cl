// Values whose type is an argument, as floats or as 64-bit integers. Only the functions under
// DOUBLES, which follow wide.cl, take f64.

// As DType in dtype.h.
enum { F32 = 1, F16, BF16, F64, I8, U8, I16, U16, I32, U32, I64, U64, BOOLEAN };

bool is_float(int type) { return type <= F64; }

// For an integer or a bool.
long load_integer(int type, global const uchar* from) {
  if (type == I8) return *(global const char*)from;
  if (type == U8) return *from;
  if (type == I16) return *(global const short*)from;
  if (type == U16) return *(global const ushort*)from;
  if (type == I32) return *(global const int*)from;
  if (type == U32) return *(global const uint*)from;
  if (type == BOOLEAN) return *from != 0;
  return *(global const long*)from;
}

float load_float(int type, global const uchar* from) {
  if (type == F32) return *(global const float*)from;
  if (type == F16) return vload_half(0, (global const half*)from);
  if (type == BF16) return as_float((uint)(*(global const ushort*)from) << 16);
  const long value = load_integer(type, from);
  return type == U64 ? (float)(ulong)value : (float)value;
}

// Wraps.
void store_integer(int type, ulong value, global uchar* to) {
  if (type == BOOLEAN) {
    *to = value != 0;
  } else if (type <= U8) {
    *to = (uchar)value;
  } else if (type <= U16) {
    *(global ushort*)to = (ushort)value;
  } else if (type <= U32) {
    *(global uint*)to = (uint)value;
  } else {
    *(global ulong*)to = value;
  }
}

// Rounds to nearest, ties to even.
void store_float(int type, float value, global uchar* to) {
  const uint bits = as_uint(value);
  if (type == F32) {
    *(global float*)to = value;
  } else if (isnan(value)) {
    *(global ushort*)to = type == F16 ? 0x7e00 : 0x7fc0;
  } else if (type == F16) {
    vstore_half_rte(value, 0, (global half*)to);
  } else {
    *(global ushort*)to = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
}

#if defined(DOUBLES)
Wide load_wide(int type, global const uchar* from) {
  if (type == F64) return decode_float(*(global const ulong*)from, 64, 52);
  if (is_float(type)) return decode_float(as_uint(load_float(type, from)), 32, 23);
  const long value = load_integer(type, from);
  return type == U64 ? make_wide(false, value, 0) : make_wide(value < 0, abs(value), 0);
}

// For a float type.
void store_wide(int type, Wide value, global uchar* to) {
  const int width = type == F64 ? 64 : type == F32 ? 32 : 16;
  const int fraction_bits = type == F64 ? 52 : type == F32 ? 23 : type == F16 ? 10 : 7;
  store_integer(width == 64   ? U64
                : width == 32 ? U32
                              : U16,
                encode_float(value, width, fraction_bits), to);
}

// Saturates, and NaN gives 0.
long truncated(Wide x) {
  if ((x.flags & ZERO) || (!(x.flags & INFINITE) && x.exponent < -63)) return 0;
  if ((x.flags & INFINITE) || x.exponent >= 0) return x.flags & NEGATIVE ? LONG_MIN : LONG_MAX;
  const long magnitude = x.mantissa >> -x.exponent;
  return x.flags & NEGATIVE ? -magnitude : magnitude;
}
#endif
