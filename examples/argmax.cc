// Turns a segmentation network's logits into a mask of classes.
#include <tensord/tensord.h>

#include <iostream>

int main() {
  using tensord::DType;
  const auto client = tensord::Client::Connect().value();  // $TENSORD_TARGET, or the system's.
  const auto logits = client.Allocate(DType::kF32, {21, 513, 513}).value();  // Shared memory.
  logits.values<float>()[7 * 513 * 513] = 1;

  const auto result = client.Run("argmax", {logits}, {{"axis", 0}}).value();
  std::cout << "class " << result.output().values<int32_t>()[0] << " by " << result.kernel << "\n";
}
