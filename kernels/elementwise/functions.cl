// What each opcode does to four values, as in scalar.h. A value lies in the low bits of a T: a
// float as its 32 bits, and an integer extended as its sign demands.

#if BITS == 64
typedef ulong4 Bits;
typedef long4 Whole;
#define AS_BITS as_ulong4
#define AS_WHOLE as_long4
#define TO_BITS convert_ulong4
#define TO_WHOLE convert_long4
#else
typedef uint4 Bits;
typedef int4 Whole;
#define AS_BITS as_uint4
#define AS_WHOLE as_int4
#define TO_BITS convert_uint4
#define TO_WHOLE convert_int4
#endif

enum { kF32 = 1, kF16, kBF16, kF64, kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64, kBool };

typedef struct {
  int code;
  int type;
  int reads;  // The lane of its arguments.
  int to;
  int from[3];
  int operand;
  float reals[2];
  Cell bounds[2];  // For an f64 result, the bits of `reals` as doubles.
} Instruction;

float4 to_real(Bits bits) { return as_float4(convert_uint4(bits)); }
Bits from_real(float4 x) { return TO_BITS(as_uint4(x)); }

// Converts a stored value to its lane. Any bits above those of the stored type are ignored.
Bits widen(int type, Bits bits) {
  switch (type) {
    case kF16: {
      const ushort4 halves = convert_ushort4(bits);
      return from_real(vload_half4(0, (const private half*)&halves));
    }
    case kBF16:
      return bits << 16;
    case kI8:
      return AS_BITS(AS_WHOLE(bits << (BITS - 8)) >> (BITS - 8));
    case kI16:
      return AS_BITS(AS_WHOLE(bits << (BITS - 16)) >> (BITS - 16));
    case kI32:
      return AS_BITS(AS_WHOLE(bits << (BITS - 32)) >> (BITS - 32));
    case kU8:
      return bits & (T)0xff;
    case kU16:
      return bits & (T)0xffff;
    case kU32:
      return bits & (T)0xffffffff;
    case kBool:
      return min(bits, (Bits)1);
    default:
      return bits;
  }
}

Bits narrow(int type, Bits bits) {
  if (type == kF16) {
    ushort4 halves;
    vstore_half4_rte(to_real(bits), 0, (private half*)&halves);
    return TO_BITS(halves);
  }
  if (type != kBF16) return bits;
  const uint4 x = convert_uint4(bits);
  return TO_BITS(select((x + 0x7fff + (x >> 16 & 1)) >> 16, (uint4)0x7fc0, isnan(as_float4(x))));
}

// OpenCL allows a division an error of 2.5 ulp. One Newton step makes whole quotients and ties
// exact, as floor and quantize need. An fma may take a subnormal divisor as zero, and spoil the
// step.
float4 divide(float4 a, float4 b) {
  const float4 rough = a / b;
  const float4 better = rough + fma(-rough, b, a) / b;
  return select(rough, better,
                isnormal(better) & isnormal(rough) & isnormal(b) & (fabs(a) > 0x1p-100f));
}

float4 power(float4 a, float4 b) {
  const int4 plain = b == 2 | b == 3;
  const float4 product = a * a * select((float4)1, a, b == 3);
  if (all(plain)) return product;
  const float4 result = select(pow(a, b), product, plain);
  // The square root of a perfect square must be exact.
  const float4 root = rint(result);
  return select(result, root, b == 0.5f & root * root == a & a > 0 & a < 0x1p24f);
}

// floor(x), which is right even on a device that treats a negative subnormal as zero.
float4 round_down(float4 x) {
  return select(floor(x), (float4)-1, as_uint4(x) - 0x80000001 < 0x7fffff);
}

float4 clip(float4 x, float low, float high) {
  x = select(x, (float4)low, x < low);
  return select(x, (float4)high, x > high);
}

// Replaces -infinity with the lowest finite value, so that x * gate(x) is 0 and not NaN where the
// gate is 0.
float4 gateable(float4 x) { return select(x, (float4)-FLT_MAX, x < -FLT_MAX); }

float4 modulo(int code, float4 a, float4 b) {
  const float4 rest = fmod(a, b);
  if (code == kFmod) return rest;
  return select(select(rest, rest + b, rest < 0 != b < 0), copysign((float4)0, b), rest == 0);
}

// Lane by lane: PoCL 3.1 gets small lanes of a vector wrong when another is huge.
float4 sine(int code, float4 x) {
#pragma unroll 1
  for (int i = 0; i < 4; ++i) x = (float4)(x.yzw, code == kSin ? sin(x.x) : cos(x.x));
  return x;
}

// The opcodes that are built on exp. They share one call of it, which keeps the program small.
float4 exponential(int code, float4 x) {
  float4 exponent = x;
  if (code == kSigmoid || code == kSilu) exponent = -x;
  if (code == kSoftplus) exponent = -fabs(x);
  if (code == kMish) exponent = fmin(x, 20);
  if (code == kGeluByTanh) exponent = -x * (1.5957691f + 0.07135482f * x * x);
  const float4 e = exp(exponent);
  switch (code) {
    case kExp:
      return e;
    case kSigmoid:
      return 1 / (1 + e);
    case kSoftplus:
      return select(x, (float4)0, x < 0) + log1p(e);
    case kMish:
      return gateable(x) * (e * (e + 2) / (e * (e + 2) + 2));
    default:
      return gateable(x) / (1 + e);
  }
}

float4 apply_real(constant Instruction* step, float4 a, float4 b) {
  const int code = step->code;
  const float alpha = step->reals[0];
  const float beta = step->reals[1];
  switch (code) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return divide(a, b);
    case kPower:
      return power(a, b);
    case kMinimum:
      return select(a, b, b < a | isnan(b));
    case kMaximum:
      return select(a, b, b > a | isnan(b));
    case kMod:
    case kFmod:
      return modulo(code, a, b);
    case kPrelu:
      return select(a, a * b, a < 0);
    case kClip:
      return clip(a, alpha, beta);
    case kAbs:
      return fabs(a);
    case kNegative:
      return -a;
    case kSign:
      return select(a, copysign((float4)1, a), fabs(a) > 0);
    case kFloor:
      return round_down(a);
    case kCeil:
      return -round_down(-a);
    case kRound:
      return rint(a);
    case kTrunc:
      return trunc(a);
    case kReciprocal:
      return 1 / a;
    case kSqrt:
      return sqrt(a);
    case kLeakyRelu:
      return select(a, alpha * a, a < 0);
    case kHardSigmoid:
      return clip(alpha * a + beta, 0, 1);
    case kHardSwish:
      return gateable(a) * (clip(a + 3, 0, 6) * (1.0f / 6));
    case kSoftsign:
      a = clip(a, -0x1p60f, 0x1p60f);
      return a / (1 + fabs(a));
    case kExpm1:
    case kElu: {
      const float4 y = expm1(a);
      return code == kElu ? select(a, alpha * y, a < 0) : y;
    }
    case kLog:
      return log(a);
    case kLog1p:
      return log1p(a);
    case kErf:
      return erf(a);
    case kSin:
    case kCos:
      return sine(code, a);
    case kTanh:
      return tanh(a);
    case kGelu:
      return gateable(a) * (0.5f * erfc(a * -M_SQRT1_2_F));
    default:
      return exponential(code, a);
  }
}

// Tests give all ones or zero.
int4 test_real(int code, float4 a, float4 b) {
  switch (code) {
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    case kIsNan:
      return isnan(a);
    case kIsInf:
      return isinf(a);
    default:
      return as_uint4(a) << 1 != 0;
  }
}

Whole below(bool is_signed, Bits a, Bits b) {
  return is_signed ? AS_WHOLE(a) < AS_WHOLE(b) : a < b;
}

Whole test_whole(int code, bool is_signed, Bits a, Bits b) {
  switch (code) {
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLess:
      return below(is_signed, a, b);
    case kLessEqual:
      return ~below(is_signed, b, a);
    case kIsZero:
      return a == 0;
    default:
      return a != 0;
  }
}

// kDivide, kMod or kFmod. It divides the magnitudes, which cannot overflow.
Bits divide_whole(int code, bool is_signed, Bits a, Bits b) {
  const Whole a_negative = below(is_signed, a, 0);
  const Whole b_negative = below(is_signed, b, 0);
  const Bits top = select(a, -a, a_negative);
  const Bits bottom = max(select(b, -b, b_negative), (Bits)1);
  const Bits times = top / bottom;
  if (code == kDivide)
    return select(select(times, -times, a_negative ^ b_negative), (Bits)0, b == 0);
  Bits rest = top - times * bottom;
  rest = select(rest, -rest, a_negative);
  return code == kFmod ? rest : select(rest, rest + b, (a_negative ^ b_negative) & rest != 0);
}

Bits power_whole(bool is_signed, Bits a, Bits b) {
  Bits result = select((Bits)1, (Bits)0, below(is_signed, b, 0) & a != 1 & a != ~(T)0);
  for (; any(b != 0); b >>= 1, a *= a) result = select(result, result * a, (b & 1) != 0);
  return result;
}

Bits apply_whole(constant Instruction* step, bool is_signed, Bits a, Bits b) {
  const Whole negative = below(is_signed, a, 0);
  switch (step->code) {
    case kAnd:
      return a & b;
    case kOr:
      return a | b;
    case kXor:
      return a ^ b;
    case kNot:
      return ~a;
    case kShiftLeft:
      return select((Bits)0, a << b, b < BITS);
    case kShiftRight:
      return select((Bits)0, (a ^ AS_BITS(negative)) >> b, b < BITS) ^ AS_BITS(negative);
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kPower:
      return power_whole(is_signed, a, b);
    case kMinimum:
      return select(a, b, below(is_signed, b, a));
    case kMaximum:
      return select(a, b, below(is_signed, a, b));
    case kPrelu:
      return select(a, a * b, negative);
    case kClip: {
      const Bits low = (T)step->bounds[0].value;
      const Bits high = (T)step->bounds[1].value;
      a = select(a, low, below(is_signed, a, low));
      return select(a, high, below(is_signed, high, a));
    }
    case kAbs:
      return select(a, -a, negative);
    case kNegative:
      return -a;
    case kSign:
      return min(a, (Bits)1) | AS_BITS(negative);
    default:
      return divide_whole(step->code, is_signed, a, b);
  }
}

Bits cast(constant Instruction* step, Bits a) {
  const bool gives_real = step->type < kF64;
  if (gives_real == (step->reads == kF32)) return a;
  if (gives_real)
    return from_real(step->reads == kU64 ? convert_float4(a) : convert_float4(AS_WHOLE(a)));
  // Saturating by hand converts nothing that is out of range, on which drivers differ.
  const float4 x = to_real(a);
  const Bits low = (T)step->bounds[0].value;
  const Bits high = (T)step->bounds[1].value;
  const int4 under = x <= (float)step->bounds[0].value;
  const int4 over = x >= (float)(T)step->bounds[1].value;
  const Bits magnitude = TO_BITS(select(fabs(x), (float4)0, under | over | isnan(x)));
  const Bits value = select(magnitude, -magnitude, TO_WHOLE(x < 0));
  return select(select(value, low, TO_WHOLE(under)), high, TO_WHOLE(over));
}

// The result is not yet rounded or wrapped to its type.
Bits apply(constant Instruction* step, Bits a, Bits b) {
  const int code = step->code;
  const bool is_test = code >= kEqual && code <= kIsInf;
  if (code == kCast) return cast(step, a);
  if (step->reads == kF32) {
    if (is_test) return TO_BITS(test_real(code, to_real(a), to_real(b)) & 1);
    return from_real(apply_real(step, to_real(a), to_real(b)));
  }
  const bool is_signed = step->reads != kU64;
  if (is_test) return AS_BITS(test_whole(code, is_signed, a, b)) & 1;
  return apply_whole(step, is_signed, a, b);
}
