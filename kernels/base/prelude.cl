// The backend puts this before the source of every OpenCL program. OpenCL C 1.2.
//
// Build options give the input's type: T is an integer type that holds its bits, BITS its width,
// IS_SIGNED says whether T is, and FRACTION_BITS is 0 unless the bits are a float's. GROUP_SIZE is
// the number of work-items in a group.
//
// No function changes a struct that it takes by value: with Mesa 22 that changes the caller's.

// A size or an offset. The host lays it out in 8 bytes. On a device with no 64-bit integers it is
// the first 4 of those, and the host sends only work in which that is enough.
#if defined(NO_LONG)
typedef int Index __attribute__((aligned(8)));
// A driver may crash on these where it should refuse them.
#define long unavailable
#define ulong unavailable
#else
typedef long Index;
#endif
// One that fills its 8 bytes, as it must in an array, and before a field of 4 bytes.
typedef struct {
  Index value;
} Cell;

// The kernel arguments for one operand: a buffer, the byte at which the tensor's memory starts in
// it, and the bytes from one member of a batch to the next.
#define TENSOR(name) global uchar *name##_buffer, Index name##_start, Index name##_pitch
#define MEMORY(name) MEMORY_OF(name, (uint)get_group_id(2))
#define MEMORY_OF(name, member) (name##_buffer + name##_start + (Index)(member)*name##_pitch)

// A launch covers groups [first_group, end_group) of the plan, on a grid of two dimensions that may
// be larger: some drivers count groups in 16 bits. `shared` holds 32 bytes for each work-item; a
// driver aligns it only as its type demands.
#define LAUNCH(Params) \
  constant Params *params, local uint4 *shared, Index first_group, Index end_group
#define GROUP \
  (first_group + (Index)get_group_id(1) * (Index)get_num_groups(0) + (Index)get_group_id(0))

// Mesa holds what it has computed in a register until its last use, and would rather spill than
// compute it again. So a long kernel gives each of its stages these, with an `n` of its own above
// 0: as far as the compiler can tell, they are other values.
#define FRESH_PARAMS(n) (params + (end_group == -(n)))
#define FRESH_MEMORY(name, n) MEMORY_OF(name, (uint)get_group_id(2) + (end_group == -(n)))

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

#if FRACTION_BITS
#define SIGN_BIT ((T)1 << (BITS - 1))
#define INFINITY_BITS ((SIGN_BIT - 1) >> FRACTION_BITS << FRACTION_BITS)
#endif

// Sixteen bytes, the most that one load fetches.
#define WIDTH (128 / BITS)
typedef union {
  uint4 bits;
  T values[WIDTH];
} Vector;

// Dividing a number below 2^31 by `extent` is multiplying by `magic`, then shifting.
typedef struct {
  Index extent;
  Cell strides[2];
  uint magic;
  uint shift;
} Dim;

// A nest of loops over two operands, as GpuWindow in gpu_plan.h.
typedef struct {
  Index size;
  Index rank;
  Cell origin[2];
  Dim dims[12];  // Innermost first.
} Window;

// For values that are not negative. GPUs divide 32-bit numbers many times faster.
Index quotient(Index a, Index b) { return (a | b) >> 31 == 0 ? (uint)a / (uint)b : a / b; }

// A position in a window.
typedef struct {
  Index innermost;  // Its indices in the innermost and the outermost dimension.
  Index outermost;
  Index offset0;  // Its offsets in the two operands.
  Index offset1;
} Cursor;

Cursor cursor_at(constant Window* window, Index position) {
  Cursor cursor = {position, 0, window->origin[0].value, window->origin[1].value};
  const int last = window->rank - 1;
  for (int d = 0; d < last; ++d) {
    constant Dim* dim = &window->dims[d];
    const Index outer = window->size >> 31 == 0
                            ? (mul_hi((uint)position, dim->magic) + (uint)position) >> dim->shift
                            : position / dim->extent;
    const Index index = position - outer * dim->extent;
    if (d == 0) cursor.innermost = index;
    cursor.offset0 += index * dim->strides[0].value;
    cursor.offset1 += index * dim->strides[1].value;
    position = outer;
  }
  cursor.outermost = position;
  cursor.offset0 += position * window->dims[last].strides[0].value;
  cursor.offset1 += position * window->dims[last].strides[1].value;
  return cursor;
}
