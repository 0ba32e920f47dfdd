// The reducers of sum, mean, prod, sum_square, min and max. A build option chooses one.
// reduction.cl describes what a reducer defines.

#if defined(FLOAT_SUM)
// Fusing a multiplication in one loop and not in another would make alignment change the bits.
#pragma OPENCL FP_CONTRACT OFF

// A sum, the rounding error of the merges that made it, and whether both have been multiplied by
// 2^-64 because the sum overflowed.
typedef float4 State;

float to_float(T x) {
#if FRACTION_BITS == 23
  return as_float(x);
#elif FRACTION_BITS == 10
  return vload_half(0, (const private half*)&x);
#else
  return as_float((uint)x << 16);
#endif
}

State identity(void) { return 0.0f; }

typedef float Run;

Run begin_run(constant Params* params) { return 0.0f; }

Run extend(constant Params* params, Run run, T x, int index) {
  const float value = to_float(x);
#if defined(SQUARE)
  return run + value * value;
#else
  return run + value;
#endif
}

State end_run(constant Params* params, Run run, long first) {
  return (State)(run, 0.0f, 0.0f, 0.0f);
}

float2 add_pairs(float2 a, float2 b) {
  const float sum = a.x + b.x;
  const float b_part = sum - a.x;
  const float error = (a.x - (sum - b_part)) + (b.x - b_part) + (a.y + b.y);
  if (!isfinite(sum) || !isfinite(error)) return (float2)(sum, 0.0f);
  // Moving what fits back into the sum keeps the error small however many merges there are.
  const float total = sum + error;
  return (float2)(total, isfinite(total) ? error - (total - sum) : 0.0f);
}

// Sums of f16 cannot overflow a float, and nor can squares whose sum fits one.
#if FRACTION_BITS != 10 && !defined(SQUARE)
#define RUNS_OVERFLOW
bool has_overflowed(State state) { return !isfinite(state.x); }
State shrunk_term(T x) { return (State)(to_float(x) * 0x1p-64f, 0.0f, 1.0f, 0.0f); }
float2 shrunk(State state) { return state.xy * (state.z != 0 ? 1.0f : 0x1p-64f); }
#endif

State merge(constant Params* params, State a, State b) {
  const State sum = (State)(add_pairs(a.xy, b.xy), 0.0f, 0.0f);
#if defined(RUNS_OVERFLOW)
  if (a.z + b.z != 0 || has_overflowed(sum))
    return (State)(add_pairs(shrunk(a), shrunk(b)), 1.0f, 0.0f);
#endif
  return sum;
}

void finish(constant Params* params, State state, global uchar* to) {
  if (state.z == 0 && params->output_size == 4 && params->divisor == 1) {
    *(global float*)to = state.x;
  } else {
    Wide total = decode_float(as_uint(state.x), 32, 23);
    if (state.z != 0) total.exponent += 64;
    store_real(params, total, to);
  }
}

#elif defined(WIDE_SUM)
typedef Wide State;

State identity(void) { return make_wide(false, 0, 0); }

State term(constant Params* params, T x) {
#if FRACTION_BITS
  const Wide value = decode_float(x, BITS, FRACTION_BITS);
#else
  const Wide value = make_wide(x < 0, abs(x), 0);
#endif
#if defined(SQUARE)
  return multiply(value, value);
#else
  return value;
#endif
}

State merge(constant Params* params, State a, State b) { return add(a, b); }
#define RUN_IS_STATE
void finish(constant Params* params, State state, global uchar* to) {
  store_real(params, state, to);
}

#elif defined(INTEGER_SUM)
// y * 2^32 + x, each half a two's complement number.
typedef ulong2 State;

State identity(void) { return (State)(0, 0); }

State merge(constant Params* params, State a, State b) { return a + b; }

#if BITS == 8 || (BITS == 16 && !defined(SQUARE))
typedef int Run;

Run begin_run(constant Params* params) { return 0; }

Run extend(constant Params* params, Run run, T x, int index) {
#if defined(SQUARE)
  const int centred = x - (int)params->zero_point;
  return run + centred * centred;
#else
  return run + x;
#endif
}

State end_run(constant Params* params, Run run, long first) { return (State)(run, 0); }
#else
#define RUN_IS_STATE

State term(constant Params* params, T x) {
#if defined(SQUARE)
  const ulong centred = (ulong)x - params->zero_point;
  const ulong square = centred * centred;
  return BITS > 16 ? (State)(square & 0xffffffff, square >> 32) : (State)((uint)square, 0);
#elif BITS == 64
  return (State)(x & 0xffffffff, x >> 32);
#else
  return (State)(x, 0);
#endif
}
#endif

void finish(constant Params* params, State state, global uchar* to) {
  store_whole(params, state.y, state.x, to);
}

#elif defined(WRAPPING_PRODUCT)
typedef ulong State;

State identity(void) { return 1; }
State term(constant Params* params, T x) { return x; }
State merge(constant Params* params, State a, State b) { return a * b; }
#define RUN_IS_STATE
void finish(constant Params* params, State state, global uchar* to) {
  store_bits(params, state, to);
}

#elif defined(REAL_PRODUCT)
typedef Wide State;

State identity(void) { return make_wide(false, 1, 0); }

State term(constant Params* params, T x) {
#if FRACTION_BITS
  return decode_float(x, BITS, FRACTION_BITS);
#else
  return make_wide(x < (T)params->zero_point, abs_diff(x, (T)params->zero_point), 0);
#endif
}

State merge(constant Params* params, State a, State b) { return multiply(a, b); }
#define RUN_IS_STATE
void finish(constant Params* params, State state, global uchar* to) {
  store_real(params, state, to);
}

#elif defined(EXTREME)
typedef Key State;

State identity(void) { return 0; }
State term(constant Params* params, T x) { return key_of(params, x); }
State merge(constant Params* params, State a, State b) { return max(a, b); }
#define RUN_IS_STATE

void finish(constant Params* params, State state, global uchar* to) {
  const Key key = IS_NAN_KEY(state) ? state : state ^ KEY_FLIP(params);
#if FRACTION_BITS
  const T x = key >= KEY_MIDDLE ? key - KEY_MIDDLE : SIGN_BIT | (KEY_MIDDLE - key);
  if (params->output_fraction_bits == FRACTION_BITS) {
    *(global T*)to = x;
  } else {
    store_real(params, decode_float(x, BITS, FRACTION_BITS), to);
  }
#else
  const T x = key ^ (IS_SIGNED ? KEY_MIDDLE : 0);
#if BITS == 64
  store_whole(params, x >> 32, x & 0xffffffff, to);
#else
  store_whole(params, 0, x, to);
#endif
#endif
}
#endif

// For the reducers that have nothing cheaper than their state.
#if defined(RUN_IS_STATE)
typedef State Run;

Run begin_run(constant Params* params) { return identity(); }
Run extend(constant Params* params, Run run, T x, int index) {
  return merge(params, run, term(params, x));
}
State end_run(constant Params* params, Run run, long first) { return run; }
#endif
