// The fold of argmin and argmax.

typedef struct {
  Key key;
  long index;  // Negative for no terms.
} State;

State identity(void) {
  const State state = {0, -1};
  return state;
}

State term(constant Params* params, T x, long index) {
  const State state = {key_of(params, x), index};
  return state;
}

bool later_wins_tie(constant Params* params, Key key) {
  return params->last_index && !IS_NAN_KEY(key);
}

State extend(constant Params* params, State run, State next) {
  const bool wins = next.key > run.key || (next.key == run.key && later_wins_tie(params, run.key));
  const State state = {max(run.key, next.key), wins ? next.index : run.index};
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
