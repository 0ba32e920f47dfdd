// Values whose type is an argument, as floats or as 64-bit integers. None may be f64.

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
