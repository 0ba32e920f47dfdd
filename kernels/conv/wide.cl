// matmul of f64, integers, bool and mixed types: a work-item for each output.

// As in wide_gpu.cc.
typedef struct {
  Window factors;  // An output's first term, in a and in b.
  Window addends;  // The same positions in the bias and the residual,
  Window outputs;  // and in y.
  long strides[2];
  long begin;  // The terms that this launch adds.
  long end;
  long terms;
  int types[3];  // Of a, b and y.
  int num_addends;
} Params;

#if defined(DOUBLES)
ulong add_to_double(ulong bits, Wide term) {
  return encode_float(add(decode_float(bits, 64, 52), term), 64, 52);
}
#endif

kernel void wide(TENSOR(a), TENSOR(b), TENSOR(bias), TENSOR(residual), TENSOR(sums), TENSOR(y),
                 LAUNCH(Params)) {
  const long position = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || position >= params->outputs.size) return;
#if defined(DOUBLES)
  const int type = U64;  // `whole` holds the bits of the sum.
#else
  const int type = params->types[2];
#endif
  global ulong* saved = (global ulong*)MEMORY(sums) + position;
  ulong whole = params->begin > 0 ? *saved : 0;
  float real = as_float((uint)whole);

  const Cursor first = cursor_at(&params->factors, position);
  for (long k = params->begin; k < params->end; ++k) {
    global const uchar* a = MEMORY(a) + first.offset0 + k * params->strides[0];
    global const uchar* b = MEMORY(b) + first.offset1 + k * params->strides[1];
#if defined(DOUBLES)
    whole = add_to_double(whole,
                          multiply(load_wide(params->types[0], a), load_wide(params->types[1], b)));
#else
    if (is_float(type)) {
      real += load_float(params->types[0], a) * load_float(params->types[1], b);
    } else {
      whole += (ulong)load_integer(params->types[0], a) * (ulong)load_integer(params->types[1], b);
    }
#endif
  }
  if (params->end < params->terms) {
    *saved = is_float(type) ? as_uint(real) : whole;
    return;
  }

  const Cursor addends = cursor_at(&params->addends, position);
  for (int i = 0; i < params->num_addends; ++i) {
    global const uchar* at =
        i == 0 ? MEMORY(bias) + addends.offset0 : MEMORY(residual) + addends.offset1;
#if defined(DOUBLES)
    whole = add_to_double(whole, load_wide(F64, at));
#else
    if (is_float(type)) {
      real += load_float(type, at);
    } else {
      whole += load_integer(type, at);
    }
#endif
  }
  global uchar* to = MEMORY(y) + cursor_at(&params->outputs, position).offset0;
  if (is_float(type)) {
    store_float(type, real, to);
  } else {
    store_integer(type, whole, to);
  }
}
