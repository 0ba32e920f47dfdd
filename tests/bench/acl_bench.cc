// One case of neon.py, for Arm Compute Library. It takes neon_bench's arguments. neon.py builds it
// against that library's own sysroot; elsewhere it is empty.
#if __has_include("arm_compute/runtime/NEON/NEFunctions.h")
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "arm_compute/runtime/NEON/NEFunctions.h"
#include "arm_compute/runtime/Scheduler.h"
#include "arm_compute/runtime/Tensor.h"
#include "marks.h"

namespace acl = arm_compute;

template <typename Function, typename... Args>
std::unique_ptr<acl::IFunction> Configured(Args... args) {
  auto function = std::make_unique<Function>();
  function->configure(args...);
  return function;
}

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& op = words.at(1);
  const int axis = std::stoi(words.at(3));
  const int rank = argc - 6;
  acl::TensorShape shape;  // Innermost first.
  for (int i = 0; i < rank; ++i) shape.set(i, std::stoul(words[argc - 1 - i]), false);
  const std::map<std::string, acl::DataType> types = {{"f32", acl::DataType::F32},
                                                      {"u8", acl::DataType::QASYMM8},
                                                      {"i8", acl::DataType::QASYMM8_SIGNED}};
  acl::TensorInfo info(shape, 1, types.at(words.at(2)), acl::QuantizationInfo(0.5F, 0));
  if (op == "reorg" && axis != 1) info.set_data_layout(acl::DataLayout::NHWC);

  acl::Scheduler::set(acl::Scheduler::Type::ST);
  acl::Tensor input;
  acl::Tensor output;
  input.allocator()->init(info);
  const std::map<std::string, acl::ReductionOperation> reductions = {
      {"argmax", acl::ReductionOperation::ARG_IDX_MAX},
      {"sum", acl::ReductionOperation::SUM},
      {"mean", acl::ReductionOperation::MEAN_SUM},
      {"max", acl::ReductionOperation::MAX},
      {"sum_square", acl::ReductionOperation::SUM_SQUARE}};
  const std::unique_ptr<acl::IFunction> function =
      op == "floor"   ? Configured<acl::NEFloor>(&input, &output)
      : op == "reorg" ? Configured<acl::NEReorgLayer>(&input, &output, 2)
                      : Configured<acl::NEReductionOperation>(&input, &output, rank - 1 - axis,
                                                              reductions.at(op));
  input.allocator()->allocate();
  output.allocator()->allocate();
  std::ifstream(words.at(4))
      .read(reinterpret_cast<char*>(input.buffer()), input.info()->total_size());
  RunBetweenMarks([&] { function->run(); });
  std::ofstream(words.at(5))
      .write(reinterpret_cast<char*>(output.buffer()), output.info()->total_size());
}
#endif
