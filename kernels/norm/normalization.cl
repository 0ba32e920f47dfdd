// softmax and the norms, with a team of work-items for each chunk of each group of values. With one
// chunk, one launch does everything. Otherwise a first launch saves each chunk's statistics, and
// each team of a second launch merges them.

enum { SOFTMAX, LOG_SOFTMAX, LAYER, RMS, INSTANCE, BATCH };
enum { ALL_AT_ONCE, SAVE, MERGE };

// Each sum for a mean or a variance is kept twice, as x and y: of the values, and of the values
// times SHRINK. The second cannot overflow, and stands in where the first has.
#define SHRINK 0x1p-90f
#define BOTH ((float2)(1, SHRINK))

// As in gpu_plan.cc.
typedef struct {
  long origin;
  long stride;
  long fraction_bits;  // 0 if there is no such parameter.
} List;

typedef struct {
  Window groups;    // Where each starts in x and y.
  Window channels;  // The same positions.
  long kind;
  long step;
  long terms;
  long strides[2];
  long chunks;
  long chunk_length;
  long partials_at;
  int team_bits;
  int across;  // Whether neighbouring work-items are in different teams.
  ulong epsilon;
  List lists[4];  // Scale, bias, mean and variance.
} Params;

#define TENSORS                                                                      \
  TENSOR(x), TENSOR(y), TENSOR(partials), TENSOR(scale), TENSOR(bias), TENSOR(mean), \
      TENSOR(variance)

float parameter(global const uchar* memory, constant List* list, long index, float absent) {
  global const uchar* at = memory + list->origin + index * list->stride;
  if (list->fraction_bits == 23) return *(global const float*)at;
  if (list->fraction_bits == 10) return vload_half(0, (global const half*)at);
  if (list->fraction_bits == 7) return as_float((uint)(*(global const ushort*)at) << 16);
  return absent;
}

// What one work-item does. Teams past the last have no terms, and are there for the barriers.
typedef struct {
  bool real;
  int member;   // Of its team.
  int spacing;  // Between the team's work-items.
  long group;
  long chunk;
  long begin;  // The chunk's terms.
  long end;
  Cursor at;
} Share;

Share share_of(constant Params* params, long work_group, long end_group) {
  const int teams = GROUP_SIZE >> params->team_bits;
  const int id = get_local_id(0);
  const long team =
      work_group * teams + (params->across ? id & (teams - 1) : id >> params->team_bits);
  Share share;
  share.member = params->across ? id / teams : id & ((1 << params->team_bits) - 1);
  share.spacing = params->across ? teams : 1;
  share.chunk = quotient(team, params->groups.size);
  share.group = team - share.chunk * params->groups.size;
  share.real = work_group < end_group && share.chunk < params->chunks;
  share.begin = share.chunk * params->chunk_length;
  share.end = share.real ? min(share.begin + params->chunk_length, params->terms) : share.begin;
  share.at = cursor_at(&params->groups, share.group);
  return share;
}

// Gives every member the team's greatest value, or its sum.
float2 combine_team(constant Params* params, const Share* share, local float2* values,
                    bool greatest, float2 value) {
  const int id = get_local_id(0);
  values[id] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int width = 1 << params->team_bits >> 1; width > 0; width >>= 1) {
    if (share->member < width) {
      const float2 other = values[id + width * share->spacing];
      values[id] = greatest ? fmax(values[id], other) : values[id] + other;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return values[id - share->member * share->spacing];
}

kernel void normalize_groups(TENSORS, LAUNCH(Params)) {
  const Share share = share_of(params, GROUP, end_group);
  const int team = 1 << params->team_bits;
  const bool exponential = params->kind <= LOG_SOFTMAX;
  global const uchar* from = MEMORY(x) + share.at.offset0;
  global float* saved =
      (global float*)(MEMORY(partials) + params->partials_at) + 3 * share.group * params->chunks;

  // The statistics come from terms, or from chunks that stand for several.
  const bool merges = params->step == MERGE;
  const long first = (merges ? 0 : share.begin) + share.member;
  const long end = merges ? (share.real ? params->chunks : 0) : share.end;
#define VALUE(i) (merges ? saved[3 * (i)] : load_real(from + (i)*params->strides[0]))
#define WEIGHT(i) \
  (merges ? (float)min(params->chunk_length, params->terms - (i)*params->chunk_length) : 1.0f)

  // A centre of minus infinity would make exp(x - centre) NaN, and not 0, for terms of minus
  // infinity.
  float2 total = exponential ? -FLT_MAX : 0;
  // Summing the distances from one of the values makes the mean of equal values exact.
  const float2 pivot = (share.real && params->kind != RMS ? VALUE(first - share.member) : 0) * BOTH;
  for (long i = first; params->kind != RMS && i < end; i += team)
    total = exponential ? fmax(total, VALUE(i)) : total + (VALUE(i) * BOTH - pivot) * WEIGHT(i);
  total = combine_team(params, &share, (local float2*)shared, exponential, total);
  if (!exponential)
    total = pivot + total / (float)(merges ? params->terms : share.end - share.begin);
  const float centre =
      exponential || isfinite(total.x) || !isfinite(total.y) ? total.x : total.y * (1 / SHRINK);

  // For log_softmax the spread is the sum less 1. The greatest terms, which add exactly 1 each, are
  // counted apart, in y, so that small terms are not lost.
  const bool logarithm = params->kind == LOG_SOFTMAX;
  float2 spreads = 0;
  for (long i = first; i < end; i += team) {
    const float value = VALUE(i);
    float2 own = merges ? vload2(0, saved + 3 * i + 1) : (float2)(params->kind == SOFTMAX ? 1 : 0);
    if (exponential) {
      const float distance = value - centre;
      if (logarithm && distance != 0) ++own.x;
      spreads += (float2)(own.x * exp(distance), distance == 0 ? 1 : 0);
    } else {
      const float2 distances = value * BOTH - centre * BOTH;
      spreads += own + WEIGHT(i) * distances * distances;
    }
  }
  spreads = combine_team(params, &share, (local float2*)shared + GROUP_SIZE, false, spreads);
  if (logarithm) spreads.x += spreads.y - 1;
  if (!share.real) return;
  if (params->step == SAVE) {
    if (share.member == 0) vstore3((float3)(centre, spreads), share.chunk, saved);
    return;
  }

  const bool shrinks = !exponential && !isfinite(spreads.x);
  const float unit = shrinks ? SHRINK : 1;
  const float spread = shrinks ? spreads.y : spreads.x;
  const float epsilon = as_float((uint)params->epsilon) * unit * unit;
  const float factor = params->kind == SOFTMAX ? 1 / spread
                       : logarithm             ? log1p(spread)
                                               : rsqrt(spread / (float)params->terms + epsilon);
  const bool by_channel = params->kind == INSTANCE;
  const long channel = by_channel ? cursor_at(&params->channels, share.group).offset0 : 0;
  for (long i = share.begin + share.member; i < share.end; i += team) {
    float value = load_real(from + i * params->strides[0]) * unit - centre * unit;
    if (exponential) {
      value = params->kind == SOFTMAX ? exp(value) * factor : value - factor;
    } else {
      const long index = by_channel ? channel : i;
      value = value * factor * parameter(MEMORY(scale), &params->lists[0], index, 1) +
              parameter(MEMORY(bias), &params->lists[1], index, 0);
    }
    store_real(value, MEMORY(y) + share.at.offset1 + i * params->strides[1]);
  }
}

kernel void batch_norm(TENSORS, LAUNCH(Params)) {
  const Share share = share_of(params, GROUP, end_group);
  if (!share.real) return;
  const long channel = cursor_at(&params->channels, share.group).offset0;
  const float centre = parameter(MEMORY(mean), &params->lists[2], channel, 0);
  const float spread = parameter(MEMORY(variance), &params->lists[3], channel, 0);
  const float factor = parameter(MEMORY(scale), &params->lists[0], channel, 0) *
                       rsqrt(spread + as_float((uint)params->epsilon));
  const float offset = parameter(MEMORY(bias), &params->lists[1], channel, 0);
  for (long i = share.begin + share.member; i < share.end; i += 1 << params->team_bits) {
    const float value = load_real(MEMORY(x) + share.at.offset0 + i * params->strides[0]);
    store_real((value - centre) * factor + offset,
               MEMORY(y) + share.at.offset1 + i * params->strides[1]);
  }
}
