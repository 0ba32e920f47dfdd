// Functions of the floats of wide.cl, for arguments that are doubles. The 11 spare bits take up the
// errors of a series, so a result is within a unit or so in a double's last place.

Wide whole(long n) { return make_wide(n < 0, abs(n), 0); }

Wide with_flags(Wide x, long flags) {
  Wide y = x;
  y.flags = flags;
  return y;
}

// x * 2^n.
Wide scaled(Wide x, long n) {
  Wide y = x;
  y.exponent += n;
  return y;
}

Wide not_a_number(void) { return with_flags(whole(1), ZERO | INFINITE); }
Wide negated(Wide x) { return with_flags(x, x.flags ^ NEGATIVE); }
Wide absolute(Wide x) { return with_flags(x, x.flags & ~NEGATIVE); }
Wide with_sign_of(Wide x, Wide y) {
  return with_flags(x, (x.flags & ~NEGATIVE) | (y.flags & NEGATIVE));
}

// Neither zero, infinite nor NaN.
bool is_regular(Wide x) { return !(x.flags & (ZERO | INFINITE)); }
bool is_negative(Wide x) { return (x.flags & (NEGATIVE | ZERO)) == NEGATIVE; }
// Whether |x| < 2^n.
bool is_below(Wide x, long n) {
  return !(x.flags & INFINITE) && ((x.flags & ZERO) || x.exponent + 64 <= n);
}

// Long division, in two digits of 32 bits. Each is guessed from the divisor's high half.
Wide ratio(Wide a, Wide b) {
  const ulong high = b.mantissa >> 32;
  const ulong low = b.mantissa & 0xffffffff;
  ulong rest = a.mantissa >> 1;
  ulong next = (a.mantissa & 1) << 31;
  ulong digits = 0;
#pragma unroll 1
  for (int i = 0; i < 2; ++i, next = 0) {
    ulong digit = rest / high;
    for (ulong spare = rest - digit * high;
         spare >> 32 == 0 && (digit >> 32 != 0 || digit * low > (spare << 32 | next));
         spare += high) {
      --digit;
    }
    rest = (rest << 32 | next) - digit * b.mantissa;
    digits = digits << 32 | digit;
  }
  const long inverted = (b.flags & ZERO ? INFINITE : 0) | (b.flags & INFINITE ? ZERO : 0);
  return with_flags(make_wide(false, digits | (rest != 0), a.exponent - b.exponent - 63),
                    (a.flags ^ (b.flags & NEGATIVE)) | inverted);
}

// A bit at a time, to 56 bits.
Wide square_root(Wide x) {
  if (is_negative(x)) return not_a_number();
  const long odd = x.exponent & 1;
  const ulong square = x.mantissa >> odd;
  ulong root = 0;
#pragma unroll 1
  for (ulong bit = 1UL << 63; bit >= 256; bit >>= 1) {
    const ulong trial = root | bit;
    const ulong high = mul_hi(trial, trial);
    if (high < square || (high == square && trial * trial == 0)) root = trial;
  }
  const bool exact = mul_hi(root, root) == square;
  return with_flags(make_wide(false, root | !exact, (x.exponent + odd) / 2 - 32), x.flags);
}

// The magnitude of a finite x below 2^64, without its fraction.
ulong whole_part(Wide x) { return is_below(x, 0) ? 0 : x.mantissa >> -x.exponent; }

bool has_fraction(Wide x) {
  return is_regular(x) && x.exponent < 0 &&
         (x.exponent <= -64 || x.mantissa << (64 + x.exponent) != 0);
}

// For kFloor, kCeil, kRound or kTrunc.
Wide rounded(int code, Wide x) {
  if (!has_fraction(x)) return x;
  const bool outward = code == (is_negative(x) ? kFloor : kCeil);
  return make_wide(is_negative(x),
                   code == kRound ? round_shift(x.mantissa, -x.exponent) : whole_part(x) + outward,
                   0);
}

// As fmod. It is exact.
Wide remainder_of(Wide a, Wide b) {
  if ((a.flags & INFINITE) || (b.flags & ZERO)) return not_a_number();
  if ((a.flags & ZERO) || (b.flags & INFINITE) || a.exponent < b.exponent) return a;
  ulong rest = a.mantissa >> 11;
  long left = a.exponent - b.exponent;
  do {
    rest = (rest << min(left, 11L)) % (b.mantissa >> 11);
    left -= 11;
  } while (left > 0);
  return make_wide(is_negative(a), rest, b.exponent + 11);
}

#if defined(SERIES)
#define LN_2 make_wide(false, 0xb17217f7d1cf79acUL, -64)
#define LN_2_HIGH make_wide(false, 0xb17217f7d1000000UL, -64)  // The first 40 bits.
#define LN_2_LOW make_wide(false, 0xcf79abc9e3b39804UL, -104)
#define LOG2_E make_wide(false, 0xb8aa3b295c17f0bcUL, -63)
#define HALF_PI make_wide(false, 0xc90fdaa22168c235UL, -63)
#define ROOT_2 make_wide(false, 0xb504f333f9de6484UL, -63)
#define INVERSE_ROOT_PI make_wide(false, 0x906eba8214db688dUL, -64)

// The bits of 1 / (2 pi), from 64 before the point.
constant ulong kTurnsPerRadian[] = {0,
                                    0x28be60db9391054aUL,
                                    0x7f09d5f47d4d3770UL,
                                    0x36d8a5664f10e410UL,
                                    0x7f9458eaf7aef158UL,
                                    0x6dc91b8e909374b8UL,
                                    0x01924bba82746487UL,
                                    0x3f877ac72c4a69cfUL,
                                    0xba208d7d4baed121UL,
                                    0x3a671c09ad17df90UL,
                                    0x4e64758e60d4ce7dUL,
                                    0x272117e2ef7e4a0eUL,
                                    0xc7fe25fff7816603UL,
                                    0xfbcbc462d6829b47UL,
                                    0xdb4d9fb3c9f2c26dUL,
                                    0xd3d18fd9a797fa8bUL,
                                    0x5d49eeb1faf97c5eUL,
                                    0xcf41ce7de294a4baUL,
                                    0x9afed7ec47e35742UL,
                                    0x1580cc11bf1edaeaUL};

enum { kExpm1Series, kSineSeries, kCosineSeries, kAtanhSeries, kErfSeries };

// Term k is the one before, times y and a fraction that the kind of series gives.
Wide sum_series(int kind, Wide first, Wide y) {
  Wide term = first;
  Wide sum = first;
#pragma unroll 1
  for (long k = 1; is_regular(term) && term.exponent > sum.exponent - 64; ++k) {
    const long above = kind == kAtanhSeries ? 2 * k - 1 : 1;
    const long below = kind == kExpm1Series    ? k + 1
                       : kind == kSineSeries   ? 2 * k * (2 * k + 1)
                       : kind == kCosineSeries ? 2 * k * (2 * k - 1)
                                               : 2 * k + 1;
    term = ratio(multiply(multiply(term, y), whole(above)), whole(below));
    sum = add(sum, term);
  }
  return sum;
}

// exp(x), or exp(x) - 1.
Wide exponential_of(Wide x, bool less_one) {
  if (is_nan(x)) return x;
  if (!is_below(x, 11)) {
    if (!is_negative(x)) return with_flags(x, INFINITE);
    return whole(less_one ? -1 : 0);
  }
  // x = n ln 2 + rest.
  const Wide n = rounded(kRound, multiply(x, LOG2_E));
  const long count = whole_part(n);
  const Wide rest =
      count == 0 ? x : add(add(x, negated(multiply(n, LN_2_HIGH))), negated(multiply(n, LN_2_LOW)));
  const Wide near = sum_series(kExpm1Series, rest, rest);
  if (less_one && count == 0) return near;
  const Wide power = scaled(add(near, whole(1)), is_negative(n) ? -count : count);
  return less_one ? add(power, whole(-1)) : power;
}

// log(x), or log(1 + x).
Wide logarithm(Wide x, bool plus_one) {
  if (plus_one && is_below(x, -64)) return x;
  const Wide y = plus_one ? add(x, whole(1)) : x;
  if (is_negative(y) || is_nan(y)) return not_a_number();
  if (!is_regular(y)) return with_flags(y, y.flags & ZERO ? NEGATIVE | INFINITE : INFINITE);
  // y = 2^n (1 + f), and log(1 + f) is 2 atanh(f / (2 + f)).
  const long n = y.exponent + 63 + (y.mantissa > ROOT_2.mantissa);
  const Wide f = plus_one && n == 0 ? x : add(scaled(y, -n), whole(-1));
  const Wide s = ratio(f, add(f, whole(2)));
  return add(scaled(sum_series(kAtanhSeries, s, multiply(s, s)), 1), multiply(whole(n), LN_2));
}

Wide raised(Wide a, Wide b) {
  const bool is_whole = !(b.flags & INFINITE) && !has_fraction(b);
  const bool is_odd = is_whole && is_below(b, 64) && whole_part(b) % 2 == 1;
  const bool is_unit = is_regular(a) && a.exponent == -63 && a.mantissa == 1UL << 63;
  Wide result = whole(1);
  if (is_whole && is_below(b, 7)) {
    Wide square = absolute(a);
    for (ulong left = whole_part(b); left != 0; left >>= 1, square = multiply(square, square)) {
      if (left % 2 == 1) result = multiply(result, square);
    }
    if (is_negative(b)) result = ratio(whole(1), result);
  } else if (a.flags == NEGATIVE && (has_fraction(b) || is_nan(b))) {
    return not_a_number();
  } else if (!is_unit) {
    result = exponential_of(multiply(b, logarithm(absolute(a), false)), false);
  }
  return is_odd ? with_sign_of(result, a) : result;
}

// The 64 bits of 1 / (2 pi) that follow the one of weight 2^-skipped, for `skipped` from -64.
ulong turn_bits(long skipped) {
  constant ulong* word = kTurnsPerRadian + (skipped + 64) / 64;
  const int shift = skipped & 63;
  return word[0] << shift | word[1] >> 1 >> (63 - shift);
}

Wide sine_of(Wide x, bool cosine) {
  if (x.flags & INFINITE) return not_a_number();
  // |x| = quarters pi / 2 + rest. Whole turns are never computed, so x may be of any size.
  ulong quarters = 0;
  Wide rest = absolute(x);
  if (!is_below(x, -1)) {
    const ulong middle = turn_bits(x.exponent + 64);
    const ulong carried = mul_hi(x.mantissa, turn_bits(x.exponent + 128));
    const ulong low = x.mantissa * middle + carried;
    const ulong high =
        x.mantissa * turn_bits(x.exponent) + mul_hi(x.mantissa, middle) + (low < carried);
    quarters = (high + (1UL << 61)) >> 62;
    const long left = high - (quarters << 62);
    const Wide part = left < 0 ? add(make_wide(true, ~left, -62), make_wide(true, ~low, -126))
                               : add(make_wide(false, left, -62), make_wide(false, low, -126));
    rest = multiply(part, HALF_PI);
  }
  quarters += cosine;
  const bool odd = quarters % 2 == 1;
  const Wide y = sum_series(odd ? kCosineSeries : kSineSeries, odd ? whole(1) : rest,
                            negated(multiply(rest, rest)));
  return (quarters / 2 % 2 == 1) != (!cosine && (x.flags & NEGATIVE)) ? negated(y) : y;
}

// erf(x), or 1 + erf(x), which keeps its accuracy where x is negative.
Wide error_function(Wide x, bool plus_one) {
  const Wide square = multiply(x, x);
  const Wide bell = multiply(exponential_of(negated(square), false), INVERSE_ROOT_PI);
  if (is_below(x, 1)) {
    const Wide y = multiply(scaled(bell, 1), sum_series(kErfSeries, x, scaled(square, 1)));
    return plus_one ? add(y, whole(1)) : y;
  }
  // Laplace's continued fraction for erfc.
  Wide fraction = absolute(x);
#pragma unroll 1
  for (long k = 80; k > 0; --k) fraction = add(absolute(x), ratio(scaled(whole(k), -1), fraction));
  const Wide tail = ratio(bell, fraction);
  return add(whole((is_negative(x) ? -1 : 1) + plus_one), with_sign_of(tail, negated(x)));
}
#endif
