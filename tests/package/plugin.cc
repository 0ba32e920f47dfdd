// What a ROS component or an OpenCV plugin would be: a shared object that uses the library.
#include <tensord/tensord.h>

extern "C" float Sum() {
  const auto client = tensord::Client::Connect("", {.use_ring = false}).value();
  const auto x = client.Allocate(tensord::DType::kF32, {3}).value();
  for (float& value : x.values<float>()) value = 2;
  try {
    client.Run("no such operator", {x}).value();
  } catch (const tensord::StatusError&) {
    return client.Run("sum", {x}).value().output().values<float>()[0];
  }
  return 0;
}
