// Runs any expression: a work-item takes four neighbours in a row. All work-items take the same
// branches, and no expression needs a program of its own.

// As in gpu_plan.cc. Operand 0 is the output.
typedef struct {
  Index extent;  // In work-items.
  Cell strides[7];
  uint magic;
  uint shift;
} Loop;

typedef struct {
  Index items;
  Cell row;  // Values in the innermost loop.
  int rank;
  int length;
  Cell origin[7];
  int sizes[8];
  Loop loops[9];  // Innermost first.
  Instruction instructions[32];
} Params;

Index outer_position(constant Params* params, int d, Index position) {
  constant Loop* loop = &params->loops[d];
  if (params->items >> 31 != 0) return position / loop->extent;
  return (mul_hi((uint)position, loop->magic) + (uint)position) >> loop->shift;
}

// `rows` is the position in all loops but the innermost.
Index offset_of(constant Params* params, int operand, Index column, Index rows) {
  Index offset = params->origin[operand].value + column * params->loops[0].strides[operand].value;
  for (int d = 1; d < params->rank; ++d) {
    const Index outer = d == params->rank - 1 ? 0 : outer_position(params, d, rows);
    offset += (rows - outer * params->loops[d].extent) * params->loops[d].strides[operand].value;
    rows = outer;
  }
  return offset;
}

bool is_vector(global const uchar* at, Index stride, int size, int count) {
  return stride == size && count == 4 && ((size_t)at & (4 * size - 1)) == 0;
}

// Lanes past `count` repeat the last value.
#define LOAD(Type)                                                        \
  (is_vector(from, stride, sizeof(Type), count)                           \
       ? TO_BITS(*(global const Type##4 *)from)                           \
       : (Bits)(*(global const Type*)from,                                \
                *(global const Type*)(from + min(1, count - 1) * stride), \
                *(global const Type*)(from + min(2, count - 1) * stride), \
                *(global const Type*)(from + (count - 1) * stride)))

Bits load(global const uchar* from, Index stride, int size, int count) {
  if (size == 4) return LOAD(uint);
#if BITS == 64
  if (size == 8) return LOAD(ulong);
#endif
  return size == 2 ? LOAD(ushort) : LOAD(uchar);
}

#define STORE(Type)                                             \
  if (size == sizeof(Type)) {                                   \
    if (is_vector(to, stride, sizeof(Type), count)) {           \
      *(global Type##4 *)to = convert_##Type##4(bits);          \
    } else {                                                    \
      *(global Type*)to = bits.x;                               \
      if (count > 1) *(global Type*)(to + stride) = bits.y;     \
      if (count > 2) *(global Type*)(to + 2 * stride) = bits.z; \
      if (count > 3) *(global Type*)(to + 3 * stride) = bits.w; \
    }                                                           \
  }

void store(Bits bits, global uchar* to, Index stride, int size, int count) {
  STORE(uint)
  STORE(ushort)
  STORE(uchar)
#if BITS == 64
  STORE(ulong)
#endif
}

// The registers are variables, as an array with a computed index would go to memory.
#define READ(i)                                                      \
  ((i) < 4 ? ((i) < 2 ? ((i) == 0 ? r0 : r1) : ((i) == 2 ? r2 : r3)) \
           : ((i) < 6 ? ((i) == 4 ? r4 : r5) : ((i) == 6 ? r6 : r7)))

kernel void interpret(TENSOR(y), TENSOR(x1), TENSOR(x2), TENSOR(x3), TENSOR(x4), TENSOR(x5),
                      TENSOR(x6), LAUNCH(Params)) {
  const Index item = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || item >= params->items) return;
  const Index rows = params->rank == 1 ? 0 : outer_position(params, 0, item);
  const Index column = 4 * (item - rows * params->loops[0].extent);
  const int count = min(params->row.value - column, (Index)4);

  Bits r0 = 0, r1 = 0, r2 = 0, r3 = 0, r4 = 0, r5 = 0, r6 = 0, r7 = 0;
  Bits value;
  for (int i = 0;; ++i) {
    constant Instruction* step = &params->instructions[i];
    if (step->code == kInput) {
      const int k = step->operand;
      global const uchar* memory = k == 1   ? MEMORY(x1)
                                   : k == 2 ? MEMORY(x2)
                                   : k == 3 ? MEMORY(x3)
                                   : k == 4 ? MEMORY(x4)
                                   : k == 5 ? MEMORY(x5)
                                            : MEMORY(x6);
      value = load(memory + offset_of(params, k, column, rows), params->loops[0].strides[k].value,
                   params->sizes[k], count);
    } else {
      const Bits a = READ(step->from[0]);
      Bits b = a;
      if (step->from[1] >= 0) b = READ(step->from[1]);
      if (step->code == kSelect) {
        value = select(b, a, READ(step->from[2]) != 0);
#if defined(DOUBLES)
      } else if (step->reads == kF64 || step->type == kF64) {
        value = apply_doubles(step, a, b);
#endif
      } else {
        value = apply(step, a, b);
      }
      if (step->type != kF32) value = narrow(step->type, value);
      if (i == params->length - 1) break;
    }
    if (step->type != kF32) value = widen(step->type, value);
    switch (step->to) {
      case 0:
        r0 = value;
        break;
      case 1:
        r1 = value;
        break;
      case 2:
        r2 = value;
        break;
      case 3:
        r3 = value;
        break;
      case 4:
        r4 = value;
        break;
      case 5:
        r5 = value;
        break;
      case 6:
        r6 = value;
        break;
      default:
        r7 = value;
    }
  }
  store(value, MEMORY(y) + offset_of(params, 0, column, rows), params->loops[0].strides[0].value,
        params->sizes[0], count);
}
