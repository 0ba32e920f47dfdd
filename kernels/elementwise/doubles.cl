// What each opcode does to f64 values, as in scalar.h. It uses the integer arithmetic of wide.cl,
// and not cl_khr_fp64, which GPUs on boards lack. The costly opcodes need the build option SERIES.

Wide from_double(ulong bits) { return decode_float(bits, 64, 52); }
ulong to_double(Wide x) { return encode_float(x, 64, 52); }

#define ONE 0x3ff0000000000000UL
#define THREE 0x4008000000000000UL

bool is_nan_double(ulong bits) { return bits << 1 > 0x7ffUL << 53; }

// An integer that sorts as the double does, and is the same for both zeros.
long double_key(ulong bits) { return (long)bits < 0 ? -(long)(bits << 1 >> 1) : (long)bits; }

bool test_double(int code, ulong a, ulong b) {
  if (is_nan_double(a) || is_nan_double(b))
    return code == kNotEqual || code == kIsNonZero || code == kIsNan;
  switch (code) {
    case kEqual:
      return double_key(a) == double_key(b);
    case kNotEqual:
      return double_key(a) != double_key(b);
    case kLess:
      return double_key(a) < double_key(b);
    case kLessEqual:
      return double_key(a) <= double_key(b);
    case kIsZero:
      return a << 1 == 0;
    case kIsNonZero:
      return a << 1 != 0;
    default:
      return code == kIsInf && a << 1 == 0x7ffUL << 53;
  }
}

ulong clip_double(ulong x, ulong low, ulong high) {
  if (test_double(kLess, x, low)) x = low;
  return test_double(kLess, high, x) ? high : x;
}

ulong cast_double(constant Instruction* step, ulong bits) {
  const Wide x = step->reads == kF64   ? from_double(bits)
                 : step->reads == kF32 ? decode_float((uint)bits, 32, 23)
                 : step->reads == kU64 ? make_wide(false, bits, 0)
                                       : whole(bits);
  if (step->type == kF64) return to_double(x);
  if (step->type < kF64) {
    // A 16-bit result is rounded again later. Rounding to odd here keeps it from becoming a tie.
    const Wide odd = {sticky_shift(x.mantissa, 40) << 40, x.exponent, x.flags};
    return encode_float(step->type == kF32 ? x : odd, 32, 23);
  }
  if (is_nan(x)) return 0;
  const ulong limit = is_negative(x) ? -(ulong)step->bounds[0].value : (ulong)step->bounds[1].value;
  const ulong magnitude = is_below(x, 64) ? min(whole_part(x), limit) : limit;
  return is_negative(x) ? -magnitude : magnitude;
}

#if defined(SERIES)
// Each series has one call, which keeps the program small.
Wide apply_series(int code, Wide x, Wide alpha) {
  if (code == kSin || code == kCos) return sine_of(x, code == kCos);
  // A finite stand-in for -infinity, so that x * gate(x) is 0 and not NaN where the gate is 0.
  const Wide gateable = x.flags == (NEGATIVE | INFINITE) ? whole(-1) : x;
  if (code == kErf || code == kGelu) {
    const Wide y =
        error_function(code == kErf ? x : scaled(multiply(x, ROOT_2), -1), code == kGelu);
    return code == kErf ? y : scaled(multiply(gateable, y), -1);
  }

  Wide exponent = x;
  if (code == kSigmoid || code == kSilu) exponent = negated(x);
  if (code == kSoftplus) exponent = negated(absolute(x));
  if (code == kTanh) exponent = scaled(negated(absolute(x)), 1);
  if (code == kMish && !is_below(x, 6) && !is_negative(x)) return x;
  if (code == kGeluByTanh) {
    const Wide cubic = multiply(multiply(x, x), ratio(whole(44715), whole(1000000)));
    exponent = multiply(multiply(x, add(cubic, whole(1))),
                        negated(scaled(multiply(ROOT_2, INVERSE_ROOT_PI), 1)));
  }
  const bool is_log = code == kLog || code == kLog1p;
  const Wide e =
      is_log ? x : exponential_of(exponent, code == kExpm1 || code == kElu || code == kTanh);
  if (code == kExp || code == kExpm1) return e;
  if (code == kElu) return is_negative(x) ? multiply(alpha, e) : x;
  if (is_log || code == kSoftplus) {
    const Wide y = logarithm(e, code != kLog);
    return is_log || is_negative(x) ? y : add(x, y);
  }
  if (code == kTanh) return with_sign_of(ratio(e, add(e, whole(2))), x);
  if (code != kMish) return ratio(code == kSigmoid ? whole(1) : gateable, add(e, whole(1)));
  // tanh(log(1 + e)) is n / (n + 2), where n = e (e + 2).
  const Wide n = multiply(e, add(e, whole(2)));
  return ratio(multiply(gateable, n), add(n, whole(2)));
}
#endif

Wide apply_wide(int code, Wide a, Wide b, Wide alpha, Wide beta) {
  switch (code) {
    case kAdd:
    case kSubtract:
      return add(a, code == kAdd ? b : negated(b));
    case kMultiply:
    case kPrelu:
    case kLeakyRelu:
      if (code != kMultiply && !is_negative(a)) return a;
      return multiply(a, code == kLeakyRelu ? alpha : b);
    case kSoftsign:
      if (!is_nan(a) && !is_below(a, 64)) return with_sign_of(whole(1), a);
      return ratio(a, add(absolute(a), whole(1)));
    case kDivide:
    case kReciprocal:
      return ratio(code == kDivide ? a : whole(1), b);
    case kMod:
    case kFmod: {
      const Wide rest = remainder_of(a, b);
      if (code == kFmod) return rest;
      if (rest.flags & ZERO) return with_sign_of(rest, b);
      return is_negative(rest) == is_negative(b) ? rest : add(rest, b);
    }
    case kSign:
      return a.flags & ZERO ? a : with_sign_of(whole(1), a);
    case kSqrt:
      return square_root(a);
    case kHardSigmoid:
      return add(multiply(alpha, a), beta);
    case kHardSwish:
      if (!is_below(a, 2)) return is_negative(a) ? negated(whole(0)) : a;
      return ratio(multiply(a, add(from_double(clip_double(to_double(a), THREE | 1UL << 63, THREE)),
                                   whole(3))),
                   whole(6));
    case kFloor:
    case kCeil:
    case kRound:
    case kTrunc:
      return rounded(code, a);
#if defined(SERIES)
    case kPower:
      return raised(a, b);
    default:
      return apply_series(code, a, alpha);
#else
    default:
      return not_a_number();
#endif
  }
}

// An opcode with one argument gets it as `b` too.
ulong apply_double(constant Instruction* step, ulong a, ulong b) {
  const int code = step->code;
  if (code == kCast) return cast_double(step, a);
  if (code <= kIsInf) return test_double(code, a, b);
  switch (code) {
    case kMinimum:
      return is_nan_double(b) || test_double(kLess, b, a) ? b : a;
    case kMaximum:
      return is_nan_double(b) || test_double(kLess, a, b) ? b : a;
    case kClip:
      return clip_double(a, step->bounds[0].value, step->bounds[1].value);
    case kAbs:
      return a << 1 >> 1;
    case kNegative:
      return a ^ 1UL << 63;
  }
  const ulong y =
      to_double(apply_wide(code, from_double(a), from_double(b), from_double(step->bounds[0].value),
                           from_double(step->bounds[1].value)));
  return code == kHardSigmoid ? clip_double(y, 0, ONE) : y;
}

Bits apply_doubles(constant Instruction* step, Bits a, Bits b) {
#pragma unroll 1
  for (int i = 0; i < 4; ++i, b = b.yzwx) a = (Bits)(a.yzw, apply_double(step, a.x, b.x));
  return a;
}
