// The reducer of argmin and argmax. reduction.cl describes what a reducer defines.

typedef struct {
  Key key;
  long index;  // Negative for no terms.
} State;

bool later_wins_tie(constant Params* params, Key key) {
  return params->last_index && !IS_NAN_KEY(key);
}

// A Run holds the key in its upper half, and in its lower half a number that settles ties, so that
// one maximum finds both. A run's indices are below 2^16.
#if BITS < 64
#if BITS <= 16
typedef uint Run;
#else
typedef ulong Run;
#endif
#define KEY_SHIFT (4 * sizeof(Run))

uint tie_flip(constant Params* params, Key key) { return later_wins_tie(params, key) ? 0 : 0xffff; }

Run begin_run(constant Params* params) { return 0; }

Run extend(constant Params* params, Run run, T x, int index) {
  const Key key = key_of(params, x);
  return max(run, (Run)key << KEY_SHIFT | (index ^ tie_flip(params, key)));
}

State end_run(constant Params* params, Run run, long first) {
  const Key key = run >> KEY_SHIFT;
  const State state = {key, first + ((run & 0xffff) ^ tie_flip(params, key))};
  return state;
}
#else
typedef State Run;

Run begin_run(constant Params* params) {
  const Run run = {0, 0};
  return run;
}

Run extend(constant Params* params, Run run, T x, int index) {
  const Key key = key_of(params, x);
  const bool wins = key > run.key || (key == run.key && later_wins_tie(params, key));
  const Run longer = {max(run.key, key), wins ? index : run.index};
  return longer;
}

State end_run(constant Params* params, Run run, long first) {
  const State state = {run.key, run.index + first};
  return state;
}
#endif

State identity(void) {
  const State state = {0, -1};
  return state;
}

State merge(constant Params* params, State a, State b) {
  // As an unsigned number, the index of no terms is the greatest.
  const bool wins_tie =
      later_wins_tie(params, a.key) ? b.index > a.index : (ulong)b.index < (ulong)a.index;
  const State state = {max(a.key, b.key),
                       b.key > a.key || (b.key == a.key && wins_tie) ? b.index : a.index};
  return state;
}

void finish(constant Params* params, State state, global uchar* to) {
  store_bits(params, state.index, to);
}
