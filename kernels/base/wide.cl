// Floats of 64 significant bits and any exponent, in integer arithmetic: they need no doubles, and
// keep subnormals on any device.
//
// An inexact result has a low bit set. So one operation on doubles, encoded as a double, is rounded
// just as IEEE 754 demands.

#define NEGATIVE 1
#define ZERO 2
#define INFINITE 4  // With ZERO: NaN, as their product is.

// mantissa * 2^exponent. The mantissa's top bit is set.
typedef struct {
  ulong mantissa;
  long exponent;
  long flags;
} Wide;

Wide make_wide(bool negative, ulong magnitude, long exponent) {
  const long shift = clz(magnitude | 1);
  const Wide wide = {(magnitude | (magnitude == 0)) << shift, exponent - shift,
                     (negative ? NEGATIVE : 0) | (magnitude == 0 ? ZERO : 0)};
  return wide;
}

bool is_nan(Wide x) { return (x.flags & ZERO) && (x.flags & INFINITE); }

Wide multiply(Wide a, Wide b) {
  Wide product = make_wide(false, mul_hi(a.mantissa, b.mantissa) | (a.mantissa * b.mantissa != 0),
                           a.exponent + b.exponent + 64);
  product.flags = ((a.flags ^ b.flags) & NEGATIVE) | ((a.flags | b.flags) & ~NEGATIVE);
  return product;
}

// mantissa / 2^shift. The shift is at least 1.
ulong sticky_shift(ulong mantissa, long shift) {
  return shift > 63 ? 1 : mantissa >> shift | (mantissa << (64 - shift) != 0);
}

Wide add(Wide a, Wide b) {
  const bool opposite = (a.flags ^ b.flags) & NEGATIVE;
  if ((a.flags | b.flags) & (ZERO | INFINITE)) {
    // Opposite zeros give +0, and opposite infinities NaN.
    if ((a.flags ^ b.flags) == NEGATIVE) {
      Wide cancelled = a;
      cancelled.flags = (a.flags & INFINITE) | ZERO;
      return cancelled;
    }
    if (is_nan(a) || (b.flags & ~NEGATIVE) == ZERO) return a;
    return (a.flags & ZERO) || (b.flags & INFINITE) ? b : a;
  }
  const bool swaps =
      b.exponent > a.exponent || (b.exponent == a.exponent && b.mantissa > a.mantissa);
  const Wide large = swaps ? b : a;
  const Wide small = swaps ? a : b;
  // Halving both leaves room for a carry.
  const ulong x = sticky_shift(large.mantissa, 1);
  const ulong y = sticky_shift(small.mantissa, large.exponent - small.exponent + 1);
  const ulong sum = opposite ? x - y : x + y;
  return make_wide((large.flags & NEGATIVE) && sum != 0, sum, large.exponent + 1);
}

// From the bits of a float that is `width` bits wide.
Wide decode_float(ulong bits, int width, int fraction_bits) {
  const ulong sign = 1UL << (width - 1);
  const ulong unit = 1UL << fraction_bits;
  const long field = (bits & (sign - 1)) >> fraction_bits;
  const long top = (sign - 1) >> fraction_bits;
  const ulong fraction = bits & (unit - 1);
  Wide wide = make_wide((bits & sign) != 0, field == 0 ? fraction : fraction | unit,
                        max(field, 1L) - top / 2 - fraction_bits);
  if (field == top) wide.flags |= fraction == 0 ? INFINITE : INFINITE | ZERO;
  return wide;
}

// mantissa / 2^shift, rounded to even. The shift is at least 1.
ulong round_shift(ulong mantissa, long shift) {
  if (shift > 64) return 0;
  const ulong whole = mantissa >> (shift - 1) >> 1;
  const ulong rest = mantissa << (64 - shift);
  return whole + (rest > (1UL << 63) - (whole & 1));
}

ulong encode_float(Wide x, int width, int fraction_bits) {
  const ulong sign = 1UL << (width - 1);
  const long top = (sign - 1) >> fraction_bits;
  const ulong infinity = (ulong)top << fraction_bits;
  if (is_nan(x)) return infinity | 1UL << (fraction_bits - 1);
  const long field = x.exponent + 63 + top / 2;
  ulong magnitude = 0;
  if (!(x.flags & ZERO) && ((x.flags & INFINITE) || field >= top)) {
    magnitude = infinity;
  } else if (!(x.flags & ZERO)) {
    // The leading bit, or a carry out of the fraction, adds to the exponent field.
    magnitude = ((ulong)max(field - 1, 0L) << fraction_bits) +
                round_shift(x.mantissa, 63 - fraction_bits + max(1 - field, 0L));
  }
  return x.flags & NEGATIVE ? sign | magnitude : magnitude;
}
