// Division by a number that the host knows.

// As Divisor in kernels/base/gpu_plan.h.
typedef struct {
  uint extent;
  uint magic;
  uint shift;
  uint unused;
} Divisor;

// Returns the remainder, and leaves the quotient in `number`, which is below 2^31.
uint take(uint* number, constant Divisor* by) {
  const uint whole = *number;
  *number = (mul_hi(whole, by->magic) + whole) >> by->shift;
  return whole - *number * by->extent;
}
