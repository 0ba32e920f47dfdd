// What every reduction shares on OpenCL: its parameters, the order of values, and the last step. It
// needs kernels/base/wide.cl before it.

#define MODE_INTEGER 0
#define MODE_REAL 1
#define MODE_REQUANTIZE 2

// As GpuParams in gpu_plan.cc.
typedef struct {
  Window kept;
  Window terms;
  long rows;       // Outputs that a group works on.
  long lane_bits;  // 2^lane_bits work-items share the terms of an output.
  long chunk;      // Terms of an output that a group takes.
  long chunks;     // Above 1, groups leave their states to reduce_merge.
  long columns;    // For reduce_quads: outputs in a row.
  long least;      // Whether the extreme to find is the least.
  long last_index;
  long zero_point;

  long mode;
  long output_size;
  long output_fraction_bits;
  long divisor;
  long offset;
  ulong gain_mantissa;  // Includes the divisor.
  long gain_exponent;
  long output_zero_point;
  long lowest;
  long highest;
  ulong empty_value;  // The output's bits when there are no terms.
} Params;

void store_bits(constant Params* params, ulong bits, global uchar* to) {
  switch (params->output_size) {
    case 1:
      *to = (uchar)bits;
      break;
    case 2:
      *(global ushort*)to = (ushort)bits;
      break;
    case 4:
      *(global uint*)to = (uint)bits;
      break;
    default:
      *(global ulong*)to = bits;
  }
}

long requantize(constant Params* params, Wide x) {
  long steps = 0;
  if (!(x.flags & ZERO)) {
    // Rounding to 56 bits first puts back a tie that the gain's own rounding has moved.
    const ulong snapped = round_shift(x.mantissa, 8) << 6;
    if (x.exponent >= 0) return x.flags & NEGATIVE ? params->lowest : params->highest;
    steps = x.exponent >= -2 ? min(x.mantissa >> -x.exponent, (ulong)LONG_MAX)
                             : round_shift(snapped, -x.exponent - 2);
  }
  return clamp(add_sat(x.flags & NEGATIVE ? -steps : steps, params->output_zero_point),
               params->lowest, params->highest);
}

void store_real(constant Params* params, Wide total, global uchar* to) {
  const Wide gain = {params->gain_mantissa, params->gain_exponent, 0};
  const Wide real = multiply(total, gain);
  store_bits(params,
             params->mode == MODE_REAL
                 ? encode_float(real, 8 * params->output_size, params->output_fraction_bits)
                 : (ulong)requantize(params, real),
             to);
}

// The total is high * 2^32 + low.
void store_whole(constant Params* params, long high, long low, global uchar* to) {
  if (params->mode == MODE_INTEGER && params->divisor == 1) {
    store_bits(params, ((ulong)high << 32) + low, to);
    return;
  }
  low -= params->offset;
  high += low >> 32;
  low &= 0xffffffff;
  const bool negative = high < 0;
  const ulong upper = negative ? -high - (low != 0) : high;
  const ulong lower = negative ? -low & 0xffffffff : low;
  if (params->mode == MODE_INTEGER) {
    const ulong divisor = params->divisor;
    const ulong mean = upper == 0
                           ? (ulong)quotient(lower, divisor)
                           : (upper / divisor << 32) + (upper % divisor << 32 | lower) / divisor;
    store_bits(params, negative ? -mean : mean, to);
    return;
  }
  const int dropped = max(32 - (int)clz(upper), 0);
  store_real(params, make_wide(negative, upper << (32 - dropped) | lower >> dropped, dropped), to);
}

// Keys are unsigned numbers that order as the values do: the wanted extreme is the greatest, both
// zeros are one key, and NaN is above all.
#if BITS == 64
typedef ulong Key;
#else
typedef uint Key;
#endif
#define KEY_MIDDLE ((Key)1 << (BITS - 1))
#define KEY_MASK (KEY_MIDDLE - 1 + KEY_MIDDLE)
#define KEY_FLIP(params) ((params)->least ? KEY_MASK : 0)

#if FRACTION_BITS
#define IS_NAN_KEY(key) ((key) == KEY_MASK)
Key key_of(constant Params* params, T x) {
  const Key magnitude = x & (SIGN_BIT - 1);
  const Key key =
      (x == magnitude ? KEY_MIDDLE + magnitude : KEY_MIDDLE - magnitude) ^ KEY_FLIP(params);
  return magnitude > INFINITY_BITS ? KEY_MASK : key;
}
#else
#define IS_NAN_KEY(key) false
Key key_of(constant Params* params, T x) {
  return (((Key)x & KEY_MASK) ^ (IS_SIGNED ? KEY_MIDDLE : 0)) ^ KEY_FLIP(params);
}
#endif
