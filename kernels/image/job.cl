// Runs a Job (job.h), with a work-item for each pixel of the target. It needs axis.cl before it.

enum { SAME, FROM_YUV, MATRIX };

typedef struct {
  long operand;
  long offset;
  long image_stride;
  long pair_stride;
  long row_stride;
  long pixel_stride;
  long shift_x;
  long shift_y;
} Plane;

typedef struct {
  long images;
  long from_size;
  long to_size;
  long sources;
  long channels;
  Plane from[4];
  Plane to[4];
  long colour;
  long left;
  long top;
  Axis x;
  Axis y;
  long width;
  long height;
  long inner_left;
  long inner_top;
  float matrix[12];
  float gain[4];
  float bias[4];
  float black;
  float fill;
} Job;

long offset_of(constant Plane* plane, int y, int x) {
  y >>= plane->shift_y;
  return (y >> 1) * plane->pair_stride + (y & 1 ? plane->row_stride : 0) +
         (x >> plane->shift_x) * plane->pixel_stride;
}

float4 level(float4 value) { return clamp(floor(value + 0.5f), 0.0f, 255.0f); }

// `planes` holds the address of each source plane, for this image of the batch.
float4 convert(constant Job* job, global const uchar** planes, int y, int x) {
  float values[4] = {0, 0, 0, 255};
#pragma unroll
  for (int s = 0; s < 4; ++s) {
    if (s >= job->sources) continue;
    global const uchar* at = planes[s] + offset_of(&job->from[s], y, x);
    values[s] = job->from_size == 1 ? (float)*at : *(global const float*)at;
  }
  if (job->colour == SAME) return (float4)(values[0], values[1], values[2], values[3]);
  const float4 source = (float4)(max(values[0], job->black), values[1], values[2], 1);
  return level((float4)(dot(vload4(0, job->matrix), source), dot(vload4(1, job->matrix), source),
                        dot(vload4(2, job->matrix), source), 255));
}

// The sources [first, last] of a position, and the weights of the first, the last and the others.
typedef struct {
  int first;
  int last;
  float3 weights;
} Taps;

Taps taps_at(constant Axis* axis, int position) {
  Taps taps;
  if (axis->kind != AREA) {
    const Tap tap = tap_at(axis, position);
    taps.first = tap.index;
    taps.last = tap.index + (tap.weight != 0);
    taps.weights = (float3)(1 - tap.weight, tap.weight, 0);
    return taps;
  }
  const int in = axis->in;
  const int out = axis->out;
  const int begin = position * in;
  taps.first = begin / out;
  taps.last = (begin + in - 1) / out;
  taps.weights =
      (float3)((taps.first + 1) * out - begin, begin + in - taps.last * out, out) / (float)in;
  return taps;
}

float weight_of(Taps taps, int i) {
  return i == taps.first ? taps.weights.x : i == taps.last ? taps.weights.y : taps.weights.z;
}

float4 resample(constant Job* job, global const uchar** planes, int y, int x) {
  if (y < 0 || y >= job->y.out || x < 0 || x >= job->x.out) return job->fill;
  const Taps rows = taps_at(&job->y, y);
  const Taps columns = taps_at(&job->x, x);
  float4 sum = 0;
  for (int row = rows.first; row <= rows.last; ++row) {
    float4 line = 0;
    for (int column = columns.first; column <= columns.last; ++column)
      line += convert(job, planes, job->top + row, job->left + column) * weight_of(columns, column);
    sum += line * weight_of(rows, row);
  }
  return job->from_size == 1 ? level(sum) : sum;
}

kernel void image(TENSOR(a), TENSOR(b), TENSOR(c), TENSOR(target), LAUNCH(Job)) {
  constant Job* job = params;
  const long position = GROUP * GROUP_SIZE + get_local_id(0);
  const long line = quotient(position, job->width);
  const long number = quotient(line, job->height);
  if (GROUP >= end_group || number >= job->images) return;
  const int x = position - line * job->width;
  const int y = line - number * job->height;

  global const uchar* planes[4];
#pragma unroll
  for (int s = 0; s < 4; ++s) {
    constant Plane* plane = &job->from[s];
    planes[s] = plane->operand == 0 ? MEMORY(a) : plane->operand == 1 ? MEMORY(b) : MEMORY(c);
    planes[s] += plane->offset + number * plane->image_stride;
  }
  const float4 pixel = resample(job, planes, y - job->inner_top, x - job->inner_left);
  const float values[4] = {pixel.x, pixel.y, pixel.z, pixel.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i >= job->channels) continue;
    constant Plane* plane = &job->to[i];
    global uchar* to =
        MEMORY(target) + plane->offset + number * plane->image_stride + offset_of(plane, y, x);
    if (job->to_size == 1) {
      *to = (uchar)values[i];
    } else {
      *(global float*)to = values[i] * job->gain[i] + job->bias[i];
    }
  }
}
