// cumsum and cumprod, with a work-item for each chunk of each line. Where a line has several
// chunks, their totals are found and scanned first, so that each chunk knows what to start from.

// The steps that recover a rounding error must stay as they are written.
#pragma OPENCL FP_CONTRACT OFF

// As in scan_gpu.cc.
typedef struct {
  Window lines;
  long terms;
  long strides[2];
  long chunks;
  long chunk_length;
  long totals_at;
  int from;
  int to;
  int is_product;
  int exclusive;
} Params;

#define TENSORS TENSOR(x), TENSOR(totals), TENSOR(y)
#define TOTALS ((global Total*)(MEMORY(totals) + params->totals_at))
#define SHRINK 0x1p-64f

// No partial result may overflow or vanish, and the error must not grow with the length:
//   an integer  its two halves, in x and y
//   a sum       x + y, where y is what rounding took from x; and z, the sum times SHRINK, which
//               stands in while x is not finite
//   a product   (x + y) times 2 to the power of the long in z and w
//   with f64    a Wide: its mantissa, and then its exponent above its three flags
// They are kept as bits, which a device that flushes subnormals cannot change.
typedef uint4 Total;

Total of_integer(ulong value) { return (Total)(as_uint2(value), 0, 0); }

#if defined(DOUBLES)
Total of_wide(Wide x) { return (Total)(as_uint2(x.mantissa), as_uint2(x.exponent * 8 + x.flags)); }

Wide to_wide(Total total) {
  const Wide x = {as_ulong(total.xy), as_long(total.zw) >> 3, total.z & 7};
  return x;
}
#endif

Total of_product(float value, float error, long power) {
  int shift = 0;
  if (isfinite(value) && value != 0) {
    value = frexp(value, &shift);
  } else {
    error = 0;
  }
  return (Total)(as_uint(value), as_uint(ldexp(error, -shift)), as_uint2(power + shift));
}

Total of_float(constant Params* params, float value) {
#if defined(DOUBLES)
  return of_wide(decode_float(as_uint(value), 32, 23));
#else
  if (params->is_product) return of_product(value, 0, 0);
  return as_uint4((float4)(value, 0, value * SHRINK, 0));
#endif
}

Total nothing(constant Params* params) {
  return is_float(params->to) ? of_float(params, params->is_product)
                              : of_integer(params->is_product);
}

Total load_term(constant Params* params, global const uchar* from) {
#if defined(DOUBLES)
  const Wide term = load_wide(params->from, from);
  return is_float(params->to) ? of_wide(term) : of_integer(truncated(term));
#else
  if (is_float(params->to)) return of_float(params, load_float(params->from, from));
  return of_integer(is_float(params->from) ? convert_long_sat(load_float(params->from, from))
                                           : load_integer(params->from, from));
#endif
}

Total combine(constant Params* params, Total first, Total second) {
  if (!is_float(params->to)) {
    const ulong a = as_ulong(first.xy);
    const ulong b = as_ulong(second.xy);
    return of_integer(params->is_product ? a * b : a + b);
  }
#if defined(DOUBLES)
  return of_wide(params->is_product ? multiply(to_wide(first), to_wide(second))
                                    : add(to_wide(first), to_wide(second)));
#else
  const float4 a = as_float4(first);
  const float4 b = as_float4(second);
  if (params->is_product) {
    const float product = a.x * b.x;
    const float error = fma(a.x, b.x, -product) + (a.x * b.y + a.y * b.x);
    const float whole = isfinite(product) && product != 0 ? product + error : product;
    return of_product(whole, error - (whole - product), as_long(first.zw) + as_long(second.zw));
  }
  const float sum = a.x + b.x;
  const float taken = sum - a.x;
  const float error = (a.x - (sum - taken)) + (b.x - taken) + (a.y + b.y);
  const float whole = sum + error;
  const float shrunk = a.z + b.z;
  if (!isfinite(whole)) return as_uint4((float4)(shrunk * (1 / SHRINK), 0, shrunk, 0));
  return as_uint4((float4)(whole, error - (whole - sum), whole * SHRINK, 0));
#endif
}

void store_total(constant Params* params, Total total, global uchar* to) {
  if (!is_float(params->to)) {
    store_integer(params->to, as_ulong(total.xy), to);
    return;
  }
#if defined(DOUBLES)
  store_wide(params->to, to_wide(total), to);
#else
  const int power = params->is_product ? (int)clamp(as_long(total.zw), -200L, 200L) : 0;
  store_float(params->to, ldexp(as_float(total.x), power), to);
#endif
}

// Neighbouring work-items take the same chunk of neighbouring lines.
typedef struct {
  long length;
  long from;
  long to;
} Chunk;

Chunk chunk_of(constant Params* params, long item) {
  const long index = quotient(item, params->lines.size);
  const Cursor line = cursor_at(&params->lines, item - index * params->lines.size);
  const long first = index * params->chunk_length;
  const Chunk chunk = {min(params->chunk_length, params->terms - first),
                       line.offset0 + first * params->strides[0],
                       line.offset1 + first * params->strides[1]};
  return chunk;
}

kernel void total_chunks(TENSORS, LAUNCH(Params)) {
  const long item = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || item >= params->lines.size * params->chunks) return;
  const Chunk chunk = chunk_of(params, item);
  Total total = nothing(params);
  for (long i = 0; i < chunk.length; ++i)
    total =
        combine(params, total, load_term(params, MEMORY(x) + chunk.from + i * params->strides[0]));
  TOTALS[item] = total;
}

// Replaces the total of each chunk by that of all before it.
kernel void scan_totals(TENSORS, LAUNCH(Params)) {
  const long line = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || line >= params->lines.size) return;
  Total total = nothing(params);
  for (long i = 0; i < params->chunks; ++i) {
    const Total own = TOTALS[i * params->lines.size + line];
    TOTALS[i * params->lines.size + line] = total;
    total = combine(params, total, own);
  }
}

kernel void scan_chunks(TENSORS, LAUNCH(Params)) {
  const long item = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || item >= params->lines.size * params->chunks) return;
  const Chunk chunk = chunk_of(params, item);
  Total total = params->chunks > 1 ? TOTALS[item] : nothing(params);
  for (long i = 0; i < chunk.length; ++i) {
    const Total before = total;
    total =
        combine(params, total, load_term(params, MEMORY(x) + chunk.from + i * params->strides[0]));
    store_total(params, params->exclusive ? before : total,
                MEMORY(y) + chunk.to + i * params->strides[1]);
  }
}
