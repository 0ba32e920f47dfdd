// From the sums of a quantized product to its outputs. It needs levels.cl before it.

// As in product.h.
typedef struct {
  Index offset, stride;
} PerChannel;

// As Results in product_gpu.h.
typedef struct {
  Index inputs;
  Index kind;
  Levels levels;
  PerChannel x_zero, weights_zero, scale, offset, table;
} Results;
enum { SUMS, NUMBERS, LEVELS };

// For a kernel that has these operands, and `results` in its parameters.
#define AT(name, index) \
  (MEMORY(name) + params->results.name.offset + params->results.name.stride * (index))
#define FACTOR(channel) (params->results.inputs > 4 ? *(global const float*)AT(scale, channel) : 1)
#define ADDEND(channel) (params->results.inputs > 5 ? *(global const float*)AT(offset, channel) : 0)

// The bits of an output. `table` is where that operand starts.
uint result_of(constant Results* results, global const uchar* table, int sum, float factor,
               float addend) {
  if (results->kind == SUMS) return sum;
  const float number = fma((float)sum, factor, addend);
  if (results->kind == NUMBERS) return as_uint(number);
  const uchar level = round_to_level(&results->levels, number);
  return results->inputs > 6 ? table[level * results->table.stride] : level;
}

void store_result(constant Results* results, uint bits, global uchar* to) {
  if (results->kind == LEVELS) {
    *to = bits;
  } else {
    *(global uint*)to = bits;
  }
}
