// What the quantized kernels on packed operands share. They are Gemms, as in kernels/conv/gemm.cl.
// A work-item makes a strip of pixels of a quad of channels.

// As in packed_gpu.cc.
typedef struct {
  Params gemm;
  Results results;
  Index channels_per_matrix;
} Product;

#define OPERANDS \
  TENSOR(x), TENSOR(b), TENSOR(x_zero), TENSOR(scale), TENSOR(offset), TENSOR(table), TENSOR(y)
#define X_ZERO (*(global const T*)AT(x_zero, 0))
#if IS_SIGNED
#define BYTES as_char4
#else
#define BYTES as_uchar4
#endif

// Those of a quad's channels. Any past the last repeat it.
typedef struct {
  float factors[4];
  float addends[4];
} Scaling;
#define READ_SCALING(scaling, matrix, quad)                                                 \
  EACH(j, 4) {                                                                              \
    const Index channel =                                                                   \
        matrix * params->channels_per_matrix + min(4 * quad + j, gemm->columns.extent - 1); \
    scaling.factors[j] = FACTOR(channel);                                                   \
    scaling.addends[j] = ADDEND(channel);                                                   \
  }

// `y` is where the matrix starts. To keep the program short, the loop is not unrolled. It rotates
// the sums, because a variable index would move them from registers to memory.
void finish(constant Product* params, const Scaling* scaling, global const uchar* table,
            global uchar* y, Strip strip, uint quad, int4* sums) {
  constant Params* gemm = &params->gemm;
  constant Results* results = &params->results;
  const int count = gemm->columns.extent - 4 * quad;
  global uchar* to = y + offset_of(&gemm->y, pixel_of(gemm, strip.row), 4 * quad);
#pragma unroll 1
  for (uint left = strip.end - strip.row; left > 0; --left, to += gemm->y.w) {
    const int lanes[4] = {sums[0].x, sums[0].y, sums[0].z, sums[0].w};
    EACH(r, ROWS - 1) sums[r] = sums[r + 1];
    uint bits[4];
    EACH(j, 4)
    bits[j] = result_of(results, table, lanes[j], scaling->factors[j], scaling->addends[j]);
    if (count >= 4 && gemm->y.c == 1 && (size_t)to % 4 == 0) {
      *(global uint*)to = bits[0] | bits[1] << 8 | bits[2] << 16 | bits[3] << 24;
      continue;
    }
    EACH(j, 4) {
      if (j < count) store_result(results, bits[j], to + j * gemm->y.c);
    }
  }
}
