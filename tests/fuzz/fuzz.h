// The fuzz targets, and the class with which they turn a fuzzer's bytes into decisions. fuzz.cc
// calls the one that $TENSORD_FUZZ_TARGET names, once for each input, on the main thread. Each
// aborts on a finding.
#ifndef TENSORD_TESTS_FUZZ_FUZZ_H_
#define TENSORD_TESTS_FUZZ_FUZZ_H_

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tensord::fuzz {

// Decisions drawn from a fuzzer's bytes. Past their end, all are zero.
class Draw {
 public:
  explicit Draw(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  std::string Bytes(size_t most) {
    const std::string_view taken = bytes_.substr(0, most);
    bytes_.remove_prefix(taken.size());
    return std::string(taken);
  }
  template <typename T>
  T Any() {
    T value = {};
    Bytes(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  int Below(int limit) { return Any<uint8_t>() % limit; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(static_cast<int>(choices.size()))];
  }
  // Mostly small, and otherwise about a power of two, or anything.
  int64_t Number() {
    const int kind = Any<uint8_t>();
    if (kind < 160) return kind % 8;
    if (kind < 224) return Any<int8_t>();
    const uint64_t power = uint64_t{1} << Below(64);
    return kind < 248 ? static_cast<int64_t>((kind % 2 == 0 ? power : -power) + kind % 3 - 1)
                      : Any<int64_t>();
  }

 private:
  std::string_view bytes_;
};

inline void Require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "finding: %s\n", what.c_str());
  std::abort();
}

void FuzzRequest(Draw& draw);
void FuzzOperators(Draw& draw);
void FuzzSession(Draw& draw);
void FuzzCalls(Draw& draw);
void FuzzKserve(Draw& draw);
void FuzzRing(Draw& draw);
void FuzzNpy(Draw& draw);
void FuzzOnnx(Draw& draw);
void FuzzTflite(Draw& draw);
void FuzzCacheFiles(Draw& draw);

// Perhaps changes a few bytes of a model's file. It must then give a sound graph, or a printable
// error.
void DamageAndImport(Draw& draw, std::string file);

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_FUZZ_H_
