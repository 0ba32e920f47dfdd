// The kernels of every reduction. A build option chooses one. The source before this (reduce.cl or
// arg.cl) defines a reducer:
//   Run                               a cheap total of up to RUN terms
//   begin_run(params)                 that of no terms
//   extend(params, run, x, index)     adds a term; indices rise, and count from the run's start
//   State                             a total of any terms, in at most 32 bytes
//   end_run(params, run, first)       the state of a run that had terms, and started at `first`
//   identity(), merge(params, a, b)
//   finish(params, state, to)         writes the output
// A reducer whose runs can overflow defines RUNS_OVERFLOW, and also:
//   has_overflowed(state)
//   shrunk_term(x)                    the state of one term, on a scale that cannot overflow

#define RUN 64

#if defined(IS_BOOL)
// Any byte but 0 is true.
#define extend(params, run, x, index) extend(params, run, (x) != 0, index)
#endif

// Only long rows are read in vectors. Their terms are taken in the same order whether or not they
// are aligned for it.
#if defined(KERNEL_long)
#define TERMS_AT_ONCE WIDTH
#else
#define TERMS_AT_ONCE 1
#endif
// Loads that are started before the first is used.
#define AHEAD (TERMS_AT_ONCE > 1 ? 4 : 8)

// Adds `count` values that lie `stride` bytes and `step` indices apart.
Run add_values(constant Params* params, Run start, global const uchar* from, long stride, int count,
               int index, int step) {
  Run run = start;
  for (; count >= AHEAD; count -= AHEAD) {
    T values[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; ++i, from += stride) values[i] = *(global const T*)from;
#pragma unroll
    for (int i = 0; i < AHEAD; ++i, index += step) run = extend(params, run, values[i], index);
  }
  T values[AHEAD - 1];
#pragma unroll
  for (int i = 0; i < AHEAD - 1; ++i)
    values[i] = i < count ? *(global const T*)(from + i * stride) : 0;
#pragma unroll
  for (int i = 0; i < AHEAD - 1; ++i) {
    if (i < count) run = extend(params, run, values[i], index + i * step);
  }
  return run;
}

// The same for `count` aligned vectors.
Run add_vectors(constant Params* params, Run start, global const uint4* from, int count, int step) {
  Run run = start;
  for (int done = 0; done < count; done += AHEAD) {
    Vector vectors[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      if (done + i < count) vectors[i].bits = from[(done + i) * (step / WIDTH)];
    }
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      if (done + i >= count) continue;
#pragma unroll
      for (int j = 0; j < WIDTH; ++j)
        run = extend(params, run, vectors[i].values[j], (done + i) * step + j);
    }
  }
  return run;
}

// The state of one lane's share of terms [begin, end), of the output whose input is `row`. Lanes
// take turns, each taking TERMS_AT_ONCE.
State reduce_terms(constant Params* params, global const uchar* row, long begin, long end,
                   int lane) {
  const long stride = params->terms.dims[0].strides[0].value;
  const int step = TERMS_AT_ONCE << params->lane_bits;
  State total = identity();
  for (long position = begin + lane * TERMS_AT_ONCE; position < end;) {
    const Cursor at = cursor_at(&params->terms, position);
    global const uchar* from = row + at.offset0;
    const long left = min(end - position, params->terms.dims[0].extent - at.innermost);
    // Whole turns that lie in this row.
    const int turns = (int)min((left + step - TERMS_AT_ONCE) / TERMS_AT_ONCE >> params->lane_bits,
                               (long)RUN / TERMS_AT_ONCE);
    Run run = begin_run(params);
    if (TERMS_AT_ONCE == 1) {
      run = add_values(params, run, from, stride * step, turns, 0, step);
    } else if (turns == 0) {
      // This turn crosses the end of a row.
      for (int j = 0; j < TERMS_AT_ONCE && position + j < end; ++j) {
        run = extend(params, run,
                     *(global const T*)(row + cursor_at(&params->terms, position + j).offset0), j);
      }
    } else if (stride == sizeof(T) && (size_t)from % 16 == 0) {
      run = add_vectors(params, run, (global const uint4*)from, turns, step);
    } else {
      for (int i = 0; i < turns; ++i)
        run = add_values(params, run, from + i * step * stride, stride, TERMS_AT_ONCE, i * step, 1);
    }
    State state = end_run(params, run, position);
#if defined(RUNS_OVERFLOW)
    if (has_overflowed(state)) {
      state = identity();
#pragma unroll 1
      for (int i = 0; i < max(turns, 1) * TERMS_AT_ONCE; ++i) {
        const long term = position + i / TERMS_AT_ONCE * step + i % TERMS_AT_ONCE;
        if (term >= end) break;
        const T x = *(global const T*)(row + cursor_at(&params->terms, term).offset0);
        state = merge(params, state, shrunk_term(x));
      }
    }
#endif
    total = position < begin + step ? state : merge(params, total, state);
    position += max(turns, 1) * step;
  }
  return total;
}

// Merges the states of an output's lanes, which lie `spacing` work-items apart, into lane 0's. The
// whole group must call it.
State merge_lanes(constant Params* params, local State* states, State start, int lane,
                  int spacing) {
  State state = start;
  const int own = get_local_id(0);
  for (int half_width = 1 << params->lane_bits >> 1; half_width > 0; half_width >>= 1) {
    if (lane >= half_width && lane < 2 * half_width) states[own] = state;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < half_width) state = merge(params, state, states[own + half_width * spacing]);
  }
  return state;
}

// One work-item's share of a group that takes a chunk of the terms of some outputs.
void reduce_chunk(constant Params* params, global const uchar* x, global uchar* y,
                  global State* partials, local State* states, bool active, long output, long chunk,
                  int lane, int spacing) {
  active = active && output < params->kept.size && lane >> params->lane_bits == 0;
  const Cursor at = cursor_at(&params->kept, active ? output : 0);
  const long begin = chunk * params->chunk;
  const long end = active ? min(begin + params->chunk, params->terms.size) : 0;
  State state = reduce_terms(params, x + at.offset0, begin, end, lane);
  state = merge_lanes(params, states, state, lane, spacing);
  if (active && lane == 0) {
    if (params->chunks > 1) {
      partials[output * params->chunks + chunk] = state;
    } else {
      finish(params, state, y + at.offset1);
    }
  }
}

#if defined(KERNEL_short)
// Short axes: a work-item for each output.
kernel void reduce_short(TENSOR(x), TENSOR(y), TENSOR(scratch), LAUNCH(Params)) {
  const long output = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || output >= params->kept.size) return;
  const Cursor at = cursor_at(&params->kept, output);
  if (params->terms.size == 0) {
    store_bits(params, params->empty_value, MEMORY(y) + at.offset1);
  } else {
    finish(params, reduce_terms(params, MEMORY(x) + at.offset0, 0, params->terms.size, 0),
           MEMORY(y) + at.offset1);
  }
}

#elif defined(KERNEL_quads)
// Short outer axes of bytes: a work-item takes four neighbouring outputs, with one load for a term
// of each. A position of `kept` stands for such a quad. The last quad of a row may overlap another.
kernel void reduce_quads(TENSOR(x), TENSOR(y), TENSOR(scratch), LAUNCH(Params)) {
  const long quad = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || quad >= params->kept.size) return;
  const Cursor at = cursor_at(&params->kept, quad);
  const int overlap = max(4 * at.innermost + 4 - params->columns, 0L);
  global const T* from = (global const T*)(MEMORY(x) + at.offset0) - overlap;
  const long stride = params->terms.dims[0].strides[0].value;
  const int terms = params->terms.size;
  from += params->terms.origin[0].value;
  Run a = begin_run(params), b = a, c = a, d = a;
#pragma unroll 4
  for (int i = 0; i < terms; ++i, from += stride) {
    const uchar4 values = vload4(0, (global const uchar*)from);
    a = extend(params, a, (T)values.x, i);
    b = extend(params, b, (T)values.y, i);
    c = extend(params, c, (T)values.z, i);
    d = extend(params, d, (T)values.w, i);
  }
  const long step = params->kept.dims[0].strides[1].value / 4;
  global uchar* to = MEMORY(y) + at.offset1;
  if (overlap < 1) finish(params, end_run(params, a, 0), to);
  if (overlap < 2) finish(params, end_run(params, b, 0), to + (1 - overlap) * step);
  if (overlap < 3) finish(params, end_run(params, c, 0), to + (2 - overlap) * step);
  finish(params, end_run(params, d, 0), to + (3 - overlap) * step);
}

#elif defined(KERNEL_long)
// Long rows: neighbouring work-items read neighbouring terms.
kernel void reduce_long(TENSOR(x), TENSOR(y), TENSOR(scratch), LAUNCH(Params)) {
  const long tile = quotient(GROUP, params->chunks);
  const int own = get_local_id(0);
  reduce_chunk(params, MEMORY(x), MEMORY(y), (global State*)MEMORY(scratch), (local State*)shared,
               GROUP < end_group, tile * params->rows + (own >> params->lane_bits),
               GROUP - tile * params->chunks, own & ((1 << params->lane_bits) - 1), 1);
}

#elif defined(KERNEL_outer)
// Outer axes: neighbouring work-items read terms of neighbouring outputs.
kernel void reduce_outer(TENSOR(x), TENSOR(y), TENSOR(scratch), LAUNCH(Params)) {
  const long tiles = quotient(params->kept.size + params->rows - 1, params->rows);
  const long chunk = quotient(GROUP, tiles);
  const uint own = get_local_id(0);
  const uint rows = params->rows;
  reduce_chunk(params, MEMORY(x), MEMORY(y), (global State*)MEMORY(scratch), (local State*)shared,
               GROUP < end_group, (GROUP - chunk * tiles) * rows + own % rows, chunk, own / rows,
               rows);
}

#elif defined(KERNEL_merge)
// The second stage: merges the states that the chunks of each output left.
kernel void reduce_merge(TENSOR(x), TENSOR(y), TENSOR(scratch), LAUNCH(Params)) {
  const int lanes = 1 << params->lane_bits;
  const int lane = get_local_id(0) & (lanes - 1);
  const long output = GROUP * params->rows + (get_local_id(0) >> params->lane_bits);
  const bool active = GROUP < end_group && output < params->kept.size;
  global const State* partials = (global const State*)MEMORY(scratch);
  State state = identity();
  for (long chunk = lane; active && chunk < params->chunks; chunk += lanes) {
    state = merge(params, state, partials[output * params->chunks + chunk]);
  }
  state = merge_lanes(params, (local State*)shared, state, lane, 1);
  if (active && lane == 0)
    finish(params, state, MEMORY(y) + cursor_at(&params->kept, output).offset1);
}
#endif
