// The kernels of every reduction. A build option chooses one. The source before this defines a
// fold:
//   State                      at most 32 bytes
//   identity()                 the state of no terms
//   term(params, x, index)     the state of one
//   extend(params, run, next)  adds one later term to a run of fewer than RUN
//   merge(params, a, b)        adds any two states
//   finish(params, state, to)  writes the output

#define RUN 32

// The state of terms begin, begin + 2^step_bits, ... below `end`, of the output whose input is
// `row`.
State fold_terms(constant Params* params, global const uchar* row, long begin, long end,
                 int step_bits) {
  const long stride = params->terms.dims[0].strides[0] * (1L << step_bits);
  State total = identity();
  if (begin >= end) return total;
  for (Cursor at = cursor_at(&params->terms, begin); at.position < end;) {
    const long left = min(end - at.position, params->terms.dims[0].extent - at.column);
    const int count = (int)min(((left - 1) >> step_bits) + 1, (long)RUN);
    global const uchar* from = row + at.offsets[0];
    State run = term(params, *(global const T*)from, at.position);
    for (int i = 1; i < count; ++i) {
      run = extend(
          params, run,
          term(params, *(global const T*)(from + i * stride), at.position + (i << step_bits)));
    }
    total = merge(params, total, run);
    at = advance(&params->terms, at, count << step_bits);
  }
  return total;
}

// Merges the states of an output's lanes, which lie `spacing` work-items apart, into lane 0's. The
// whole group must call it.
State merge_lanes(constant Params* params, local State* states, State state, int lane,
                  int spacing) {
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
  State state = fold_terms(params, x + at.offsets[0], begin + lane, end, params->lane_bits);
  state = merge_lanes(params, states, state, lane, spacing);
  if (active && lane == 0) {
    if (params->chunks > 1) {
      partials[output * params->chunks + chunk] = state;
    } else {
      finish(params, state, y + at.offsets[1]);
    }
  }
}

#if defined(KERNEL_short)
// Short rows: a work-item for each output.
kernel void reduce_short(TENSOR(x), TENSOR(y), TENSOR(scratch), LAUNCH(Params)) {
  const long output = GROUP * GROUP_SIZE + get_local_id(0);
  if (GROUP >= end_group || output >= params->kept.size) return;
  const Cursor at = cursor_at(&params->kept, output);
  if (params->terms.size == 0) {
    store_bits(params, params->empty_value, MEMORY(y) + at.offsets[1]);
  } else {
    finish(params, fold_terms(params, MEMORY(x) + at.offsets[0], 0, params->terms.size, 0),
           MEMORY(y) + at.offsets[1]);
  }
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
    finish(params, state, MEMORY(y) + cursor_at(&params->kept, output).offsets[1]);
}
#endif
