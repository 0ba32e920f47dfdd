// What the quantized kernels share.

// As Levels in levels.h.
typedef struct {
  Index zero_point;
  Index min;
  Index max;
  Index is_signed;
} Levels;

// The number that a byte holds.
int number_of(uchar bits, bool is_signed) { return is_signed ? as_char(bits) : bits; }

// The bits of the level for a number. NaN gives the zero point.
uchar round_to_level(constant Levels* levels, float number) {
  const int steps = clamp(convert_int_sat_rte(number), -1024, 1024);
  return clamp(steps + (int)levels->zero_point, (int)levels->min, (int)levels->max) & 255;
}
