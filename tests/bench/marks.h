// Marks the part of an arm64 benchmark whose cycles cycle_model.py estimates, from the instructions
// that qemu lists. neon_bench, gemm_bench and acl_bench use it, on their main thread.
#ifndef TENSORD_TESTS_BENCH_MARKS_H_
#define TENSORD_TESTS_BENCH_MARKS_H_

// Runs `work` to warm up, then again between two no-op hints that cycle_model.py looks for.
template <typename Work>
void RunBetweenMarks(const Work& work) {
  work();
#if defined(__aarch64__)
  asm volatile("hint #0x7e" ::: "memory");
  work();
  asm volatile("hint #0x7f" ::: "memory");
#endif
}

#endif  // TENSORD_TESTS_BENCH_MARKS_H_
