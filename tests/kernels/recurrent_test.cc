#include <cmath>

#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class RecurrentTest : public BackendTest {};

TEST_P(RecurrentTest, AnRnnCarriesItsStateInEachDirection) {
  const GuardedTensors inputs = {{Dense(kF32, {3, 1, 2, 1}), {1, 1, 2, 2, 4, 4}},
                                 {Dense(kF32, {2, 1, 1}), {10, 10}},
                                 {Dense(kF32, {2, 1, 1}), {0, 0}}};
  const GuardedTensors outputs = backend().RunAll(
      "rnn", {{"direction", "bidirectional"}, {"activations", "relu,relu"}}, inputs);
  EXPECT_EQ(outputs[0].Values(), (std::vector<double>{1, 421, 12, 42, 124, 4}));
  EXPECT_EQ(outputs[1].Values(), (std::vector<double>{124, 421}));
}

TEST_P(RecurrentTest, MatchesTheReference) {
  Random random(1);
  for (int i = 0; i < Scaled(90); ++i) {
    const std::string op = random.Pick<std::string>({"lstm", "gru", "rnn"});
    const int64_t gates = op == "lstm" ? 4 : op == "gru" ? 3 : 1;
    const int64_t steps = random.Int(1, 5);
    const int64_t batch = random.Pick<int64_t>({1, 1, 2, 7});
    const int64_t hidden = random.Pick<int64_t>({1, 3, 8, 20, 64, i % 15 == 0 ? 300 : 33});
    const std::string direction = random.Pick<std::string>({"forward", "reverse", "bidirectional"});
    const int64_t directions = direction == "bidirectional" ? 2 : 1;
    const auto operand = [&](const Shape& shape, double scale = 1) {
      const GuardedTensor tensor =
          RandomTensor(random, Dense(kF32, shape), Random::Values::kModerate);
      std::vector<float> values(tensor.info().num_elements());
      for (float& value : values)
        value = static_cast<float>(static_cast<double>(random.Int(-1000, 1000)) * scale / 1000);
      const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
      tensor.Write({bytes.begin(), bytes.end()});
      return tensor;
    };
    const GuardedTensor weights =
        operand({directions, gates * hidden, hidden}, 1 / std::sqrt(hidden));
    GuardedTensors inputs = {operand({steps, batch, directions, gates * hidden}),
                             random.Chance(0.7) ? weights.AsConstant() : weights,
                             operand({directions, batch, hidden})};
    Attributes attributes = {{"direction", direction}};
    if (op == "lstm") inputs.push_back(operand({directions, batch, hidden}));
    if (op == "gru") {
      inputs.push_back(operand({directions, hidden}));
      attributes["reset_after"] = random.Chance(0.5);
    }
    if (random.Chance(0.2)) attributes["clip"] = 0.5;
    if (random.Chance(0.4)) {
      std::vector<double> lengths(batch);
      for (double& length : lengths) length = static_cast<double>(random.Int(0, steps));
      inputs.emplace_back(Dense(kI32, {batch}), lengths);
      if (op == "lstm" && random.Chance(0.5)) inputs.push_back(operand({directions, 3 * hidden}));
    }
    for (const Comparison& result : RunBothAll(random, op, attributes, inputs))
      ASSERT_TRUE(AreClose(result, 2e-5, 0));
  }
}

INSTANTIATE_TEST_SUITE_P(, RecurrentTest, testing::ValuesIn(VectorBackendNames()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace tensord
