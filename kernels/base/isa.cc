#include "kernels/base/isa.h"

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#else
#include <cpuid.h>
#endif

namespace tensord {

const char* IsaName(Isa isa) {
  constexpr const char* kNames[] = {"scalar", "avx2", "neon", "neon_fp16", "neon_dotprod"};
  return kNames[static_cast<int>(isa)];
}

IsaSet IsaSet::Detect() {
  IsaSet found;
#if defined(__aarch64__)
  const uint64_t features = getauxval(AT_HWCAP);
  if ((features & HWCAP_ASIMD) != 0) found.Add(Isa::kNeon);
  if ((features & HWCAP_ASIMDHP) != 0) found.Add(Isa::kNeonFp16);
  if ((features & HWCAP_ASIMDDP) != 0) found.Add(Isa::kNeonDotProd);
#else
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2") && (features & bit_F16C) != 0) {
    found.Add(Isa::kAvx2);
  }
#endif
  return found;
}

std::vector<Isa> IsaSet::members() const {
  std::vector<Isa> members;
  for (const Isa isa : {Isa::kScalar, Isa::kAvx2, Isa::kNeon, Isa::kNeonFp16, Isa::kNeonDotProd}) {
    if (Has(isa)) members.push_back(isa);
  }
  return members;
}

}  // namespace tensord
