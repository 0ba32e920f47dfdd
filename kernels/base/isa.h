// The CPU instruction sets that kernels are written for, and the choice of a kernel by them. The
// daemon detects the CPU's set and passes it to each operator's `plan_cpu`; a default IsaSet
// selects the scalar reference kernels. These are plain values, for any thread.
#ifndef TENSORD_KERNELS_BASE_ISA_H_
#define TENSORD_KERNELS_BASE_ISA_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

namespace tensord {

enum class Isa : uint8_t {
  kScalar,
  kAvx2,  // With FMA, F16C and BMI2.
  kAvxVnni,
  kAvx512,
  kAvx512Vnni,
  kNeon,
  kNeonFp16,
  kNeonDotProd,
  kNeonI8mm,
};

// The vector instructions that the *_simd.cc files are built for.
#if defined(__aarch64__)
inline constexpr Isa kSimdIsa = Isa::kNeon;
#else
inline constexpr Isa kSimdIsa = Isa::kAvx2;
#endif

// For example "scalar", "avx2" or "neon_dotprod".
const char* IsaName(Isa isa);

// A set of instruction sets. It always holds kScalar.
class IsaSet {
 public:
  // What this CPU has.
  static IsaSet Detect();

  constexpr IsaSet() = default;
  constexpr IsaSet(std::initializer_list<Isa> members) {
    for (const Isa isa : members) Add(isa);
  }

  constexpr void Add(Isa isa) { bits_ |= 1U << static_cast<int>(isa); }
  constexpr bool Has(Isa isa) const { return (bits_ >> static_cast<int>(isa) & 1U) != 0; }
  std::vector<Isa> members() const;

 private:
  uint32_t bits_ = 1;
};

// The first row of `tables` that the CPU can run and that `serves` accepts, or null. Tables are
// ordered best first, and each row has a member `needs`.
template <typename Row, typename Serves>
const Row* SelectKernel(std::initializer_list<std::span<const Row>> tables, IsaSet isa,
                        Serves serves) {
  for (const std::span<const Row> table : tables) {
    for (const Row& row : table) {
      if (isa.Has(row.needs) && serves(row)) return &row;
    }
  }
  return nullptr;
}

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_ISA_H_
