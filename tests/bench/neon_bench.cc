// One case of neon.py, for tensord: runs the kernel twice, the second time between two marks.
//
//   neon_bench OP DTYPE AXIS INPUT OUTPUT EXTENT...      the files hold raw elements
#include "contenders.h"
#include "marks.h"

int main(int argc, char** argv) {
  using namespace tensord;
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& op = words.at(1);
  const int64_t axis = std::stoll(words.at(3));
  Shape shape;
  for (size_t i = 6; i < words.size(); ++i) shape.push_back(std::stoll(words[i]));
  TensorInfo info = TensorInfo::Dense(ParseDType(words.at(2)).value(), shape).value();
  if (SizeOf(info.dtype()) == 1) info.SetQuantization(Quantization::PerTensor(0.5, 0)).OrThrow();
  Attributes attributes = {{"axis", axis}};
  if (op == "floor") attributes.clear();
  if (op == "reorg") attributes = {{"stride", 2}, {"layout", axis == 1 ? "nchw" : "nhwc"}};

  const BenchCase bench(op, attributes, info, ReadFile(words.at(4)).value().data());
  RunBetweenMarks(KernelAlone(bench));
  const size_t size = bench.lowered.values[1].total_size();
  WriteFile(words.at(5), {{reinterpret_cast<const char*>(bench.output()), size}}).OrThrow();
}
