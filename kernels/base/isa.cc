#include "kernels/base/isa.h"

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#else
#include <cpuid.h>
#endif

namespace tensord {

namespace {

constexpr const char* kNames[] = {"scalar", "avx2",      "avx_vnni",     "avx512",   "avx512_vnni",
                                  "neon",   "neon_fp16", "neon_dotprod", "neon_i8mm"};

}  // namespace

const char* IsaName(Isa isa) { return kNames[static_cast<int>(isa)]; }

IsaSet IsaSet::Detect() {
  IsaSet found;
#if defined(__aarch64__)
  const uint64_t features = getauxval(AT_HWCAP);
  if ((features & HWCAP_ASIMD) != 0) found.Add(Isa::kNeon);
  if ((features & HWCAP_ASIMDHP) != 0) found.Add(Isa::kNeonFp16);
  if ((features & HWCAP_ASIMDDP) != 0) found.Add(Isa::kNeonDotProd);
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) found.Add(Isa::kNeonI8mm);
#else
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2") && (features & bit_F16C) != 0) {
    found.Add(Isa::kAvx2);
    if (__builtin_cpu_supports("avx512f")) found.Add(Isa::kAvx512);
    if (__builtin_cpu_supports("avx512vnni")) found.Add(Isa::kAvx512Vnni);
    if (__get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
        (features & bit_AVXVNNI) != 0) {
      found.Add(Isa::kAvxVnni);
    }
  }
#endif
  return found;
}

std::vector<Isa> IsaSet::members() const {
  std::vector<Isa> members;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (Has(static_cast<Isa>(i))) members.push_back(static_cast<Isa>(i));
  }
  return members;
}

}  // namespace tensord
