#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main() {
  std::mt19937 random(0);
  for (int run = 0; run < 2000; ++run) {
    // Zeros draw the plain choices, and so get past more checks.
    const uint32_t percent_zero = random() % 100;
    std::vector<uint8_t> input(random() % 400);
    for (uint8_t& byte : input) byte = random() % 100 < percent_zero ? 0 : random();
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
