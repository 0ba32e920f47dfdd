// The backend puts this before the source of every OpenCL program. OpenCL C 1.2 with no extensions.
//
// Build options give the input's type: T is an integer type that holds its bits, BITS its width,
// IS_SIGNED says whether T is, and FRACTION_BITS is 0 unless the bits are a float's. GROUP_SIZE is
// the number of work-items in a group.

// The kernel arguments for one operand: a buffer, the byte at which the tensor's memory starts in
// it, and the bytes from one member of a batch to the next.
#define TENSOR(name) global uchar *name##_buffer, long name##_start, long name##_pitch
#define MEMORY(name) (name##_buffer + name##_start + (long)get_group_id(2) * name##_pitch)

// A launch covers groups [first_group, end_group) of the plan, on a grid of two dimensions that may
// be larger: some drivers count groups in 16 bits. `shared` holds 32 bytes for each work-item; a
// driver aligns it only as its type demands.
#define LAUNCH(Params) \
  constant Params *params, local ulong2 *shared, long first_group, long end_group
#define GROUP \
  (first_group + (long)get_group_id(1) * (long)get_num_groups(0) + (long)get_group_id(0))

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
  long extent;
  long strides[2];
  uint magic;
  uint shift;
} Dim;

// A nest of loops over two operands, as GpuWindow in gpu_plan.h.
typedef struct {
  long size;
  long rank;
  long origin[2];
  Dim dims[12];  // Innermost first.
} Window;

// For values that are not negative. GPUs divide 32-bit numbers many times faster.
long quotient(long a, long b) { return ((a | b) >> 32) == 0 ? (uint)a / (uint)b : a / b; }

// A position in a window.
typedef struct {
  long innermost;  // Its indices in the innermost and the outermost dimension.
  long outermost;
  long offsets[2];
} Cursor;

Cursor cursor_at(constant Window* window, long position) {
  Cursor cursor = {position, 0, {window->origin[0], window->origin[1]}};
  const int last = window->rank - 1;
  for (int d = 0; d < last; ++d) {
    constant Dim* dim = &window->dims[d];
    const long outer = window->size >> 31 == 0
                           ? (mul_hi((uint)position, dim->magic) + (uint)position) >> dim->shift
                           : position / dim->extent;
    const long index = position - outer * dim->extent;
    if (d == 0) cursor.innermost = index;
    cursor.offsets[0] += index * dim->strides[0];
    cursor.offsets[1] += index * dim->strides[1];
    position = outer;
  }
  cursor.outermost = position;
  cursor.offsets[0] += position * window->dims[last].strides[0];
  cursor.offsets[1] += position * window->dims[last].strides[1];
  return cursor;
}
