#include "fuzz.h"

#include <map>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tensord::fuzz;
  static const auto kTarget = [] {
    const std::map<std::string, void (*)(Draw&)> targets = {
        {"request", FuzzRequest}, {"session", FuzzSession}, {"ring", FuzzRing},
        {"calls", FuzzCalls},     {"kserve", FuzzKserve},   {"operators", FuzzOperators},
        {"npy", FuzzNpy},         {"onnx", FuzzOnnx},       {"tflite", FuzzTflite},
        {"cache", FuzzCacheFiles}};
    const char* name = std::getenv("TENSORD_FUZZ_TARGET");
    Require(
        name != nullptr && targets.contains(name),
        "set TENSORD_FUZZ_TARGET to request, operators, session, ring, npy, onnx, tflite or cache");
    return targets.at(name);
  }();
  Draw draw({reinterpret_cast<const char*>(data), size});
  kTarget(draw);
  return 0;
}
