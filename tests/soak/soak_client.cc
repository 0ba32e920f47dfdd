// A client of soak.py. It makes checked requests until its standard input closes, and writes a byte
// for each 10. A wrong result or an error ends it with 1.
//
//   soak_client TARGET ring|grpc SEED
#include <poll.h>
#include <unistd.h>

#include <iostream>
#include <random>

#include "client/client.h"

namespace tensord {
namespace {

class Soaker {
 public:
  Soaker(Client client, uint64_t seed)
      : client_(std::move(client)), random_(seed), energy_(Energy()) {}

  void Request() {
    // Mostly small, and now and then large enough for several windows and a buffer of its own.
    const int64_t rows = Below(50) == 0 ? 1000 + 500 * Below(3) : 1 + Below(4);
    const Tensor x = client_.Allocate(DType::kF32, {rows, kColumns}).value();
    const auto base = static_cast<float>(Below(100));
    const int64_t peak = Below(kColumns);
    for (int64_t i = 0; i < rows * kColumns; ++i)
      x.values<float>()[i] = base + (i % kColumns == peak ? 1.5F : 0.5F);
    const float energy = (kColumns - 1) * base * base + (base + 1) * (base + 1);
    switch (Below(4)) {
      case 0:
        return Expect(client_.Run("argmax", {x}, {{"axis", 1}}), static_cast<int32_t>(peak));
      case 1:
        return Expect(energy_.Run({x}), energy);
      case 2: {
        PendingRun first = energy_.Submit({x});
        const PendingRun dropped = client_.Operator("max").Submit({x});
        return Expect(first.Wait(), energy);
      }
      default:
        // The one error that a restart may cause.
        if (const Status status = client_.Operator("floor").Run({x}, {x}).status();
            status.code() != StatusCode::kAborted) {
          status.OrThrow();
          for (int64_t i = 0; i < rows * kColumns; ++i)
            Check(x.values<float>()[i] == base + (i % kColumns == peak ? 1.0F : 0.0F));
        }
    }
  }

 private:
  static constexpr int64_t kColumns = 64;

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Program Energy() const {
    Graph graph;
    graph.AddOutput(
        graph.Add("sum_square", {graph.Add("floor", {graph.AddInput()})}, {{"axis", 1}}));
    return client_.Prepare(graph).value();
  }

  static void Check(bool right) {
    if (!right) throw std::runtime_error("a result is wrong");
  }
  template <typename T>
  static void Expect(const StatusOr<RunResult>& result, T wanted) {
    for (const T value : result.value().outputs[0].values<T>()) Check(value == wanted);
  }

  const Client client_;
  std::mt19937_64 random_;
  const Program energy_;
};

// The library waits for a daemon only once it has met one.
Client Connect(const std::string& target, bool use_ring) {
  for (int attempt = 0;; ++attempt) {
    const StatusOr<Client> client = Client::Connect(target, {use_ring, std::chrono::seconds(60)});
    if (client.status().code() != StatusCode::kUnavailable || target.starts_with("unix:") ||
        attempt == 600)
      return client.value();
    usleep(100'000);
  }
}

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  try {
    tensord::Soaker soaker(tensord::Connect(argv[1], std::string(argv[2]) == "ring"),
                           std::stoull(argv[3]));
    for (pollfd input = {.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 0) == 0;) {
      for (int i = 0; i < 10; ++i) soaker.Request();
      std::cout << '.' << std::flush;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "soak_client " << argv[1] << ' ' << argv[2] << ": " << error.what() << '\n';
    return 1;
  }
}
