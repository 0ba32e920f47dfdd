// One case of kernels.py. It takes the arguments of `tensorctl bench`, then reads commands:
//   crop A B ...    use only that much of the input
//   save FILE       run through the daemon, and write the output; answers with the kernel
//   CONTENDER       answers with its median time in microseconds over a short burst
// A contender is "daemon", "kernel", "passN" for N threads, or one of OnGpu's.
#include <iostream>
#include <iterator>
#include <sstream>

#include "contenders.h"
#include "tools/tensorctl/job.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/npy.h"

namespace tensord {
namespace {

class Session {
 public:
  explicit Session(const Command& command) : job_(LoadJob(command).value()) {}

  void Crop(const Shape& shape) {
    Tensor& input = job_.inputs[0];
    input = input.View(input.info().Crop({Shape(shape.size()), shape})).value();
  }

  std::string Save(const std::string& path) {
    const RunResult result = job_.program.Run(job_.inputs, {}, job_.command.options).value();
    outputs_ = result.outputs;
    const Tensor& output = outputs_[0];
    WriteFile(path, {NpyHeader(output.info()),
                     {output.data<char>(), static_cast<size_t>(output.info().dense_size())}})
        .OrThrow();
    const Command& command = job_.command;
    bench_.emplace(command.work, command.attributes, job_.inputs[0].info(),
                   job_.inputs[0].memory());
    return result.kernel;
  }

  double Time(const std::string& name) {
    Contender& contender = contenders_[name];
    if (!contender) contender = Make(name);
    contender();
    Latencies latencies;
    do {
      latencies.Measure(job_.command.seconds, [&] { return contender(), Status(); }).OrThrow();
    } while (latencies.count() < 3);
    return latencies.Percentile(50);
  }

 private:
  Contender Make(const std::string& name) {
    if (name == "daemon")
      return [this] { job_.program.Run(job_.inputs, outputs_, job_.command.options).value(); };
    if (name == "kernel") return KernelAlone(bench_.value());
    return name.starts_with("pass") ? PlainPass(bench_.value(), std::stoi(name.substr(4)))
                                    : OnGpu(bench_.value(), name);
  }

  LoadedJob job_;
  Tensors outputs_;
  std::optional<BenchCase> bench_;
  std::map<std::string, Contender> contenders_;
};

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  tensord::Session session(tensord::ParseCommand({argv + 1, argv + argc}, nullptr));
  for (std::string line; std::getline(std::cin, line);) {
    if (line.starts_with("crop ")) {
      std::istringstream extents(line.substr(5));
      session.Crop({std::istream_iterator<int64_t>(extents), {}});
      std::cout << std::endl;
    } else if (line.starts_with("save ")) {
      std::cout << session.Save(line.substr(5)) << std::endl;
    } else {
      std::cout << session.Time(line) << std::endl;
    }
  }
}
