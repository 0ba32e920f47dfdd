// Axis and Tap, as in axis.h.

enum { NEAREST, LINEAR, BOX, AREA };

typedef struct {
  long kind;
  long in;
  long out;
  long step;
  long start;
  long unit;
  long lag;
} Axis;

typedef struct {
  long index;
  float weight;
} Tap;

Tap tap_at(constant Axis* axis, long x) {
  const long position = max(x * axis->step + axis->start, 0L);
  Tap tap = {axis->unit == 1 ? position : quotient(position, axis->unit), 0};
  const long rest = position - tap.index * axis->unit;
  if (axis->lag > 0 && rest == 0 && tap.index > 0 &&
      x * axis->lag > axis->out << (46 - clz(2 * (int)tap.index - 1))) {
    --tap.index;
  }
  if (tap.index >= axis->in - 1) {
    tap.index = axis->in - 1;
  } else if (axis->kind == LINEAR) {
    tap.weight = (float)rest / (float)axis->unit;
  } else if (axis->kind == BOX) {
    const uint beyond = max((x + 1) * axis->in - (tap.index + 1) * axis->out, 0L);
    tap.weight = (float)(beyond % (uint)axis->in) / (float)axis->in;
  }
  return tap;
}
