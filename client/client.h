// The C++ client of tensord: a Client connects to the daemon, a Program is something to run there,
// and a PendingRun is a run in flight. Applications, the Python module and tensorctl call it.
// Client and Program may be used from any thread; a PendingRun from one at a time, except Cancel.
//
//   Client client = Client::Connect().value();
//   Tensor logits = client.Allocate(DType::kF32, {21, 513, 513}).value();
//   ... fill logits.values<float>() ...
//   Tensor mask = client.Run("argmax", {logits}, {{"axis", 0}}).value().output();
#ifndef TENSORD_CLIENT_CLIENT_H_
#define TENSORD_CLIENT_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/tensor.h"
#include "core/graph.h"
#include "core/model_description.h"
#include "core/operator_description.h"
#include "core/run_options.h"
#include "core/status.h"

namespace tensord {

namespace internal {
class Connection;
class Run;
struct ProgramSpec;
}  // namespace internal

using Tensors = std::vector<Tensor>;

struct RunResult {
  Tensor output() const { return outputs.at(0); }

  Tensors outputs;
  Device device = Device::kCpu;
  std::string kernel;  // The kernel of each node, separated by spaces.
  // In the daemon: from receipt to the start of the work, and from there to its end.
  std::chrono::nanoseconds queued{0};
  std::chrono::nanoseconds ran{0};
  int batch_size = 1;
  std::vector<LayerTime> layers = {};  // If RunOptions::profile was set.
};

// What the daemon knows of a call before it runs.
struct CallDescription {
  std::vector<TensorInfo> outputs;  // Empty if their shapes depend on the data.
  // In the daemon: what it holds for the program, and about what each run takes besides.
  int64_t weight_bytes = 0;
  int64_t run_bytes = 0;
  // Pairs of an input and an output that a run can update in place.
  std::vector<std::pair<int, int>> aliases = {};
};

// A run in flight. Its tensors must be left alone until Wait returns. Destroying it first cancels
// the run, and waits until the daemon has stopped using them.
class PendingRun {
 public:
  explicit PendingRun(std::unique_ptr<internal::Run> run);
  PendingRun(PendingRun&&) noexcept;
  PendingRun& operator=(PendingRun&&) noexcept;
  ~PendingRun();

  // Whether Wait would return at once.
  bool Ready() const;
  // The same, after waiting up to `timeout` for that.
  bool WaitFor(std::chrono::nanoseconds timeout) const;
  // May be called once.
  StatusOr<RunResult> Wait();
  // Asks the daemon to stop; Wait then says whether it was in time. Another thread may call it
  // during Wait.
  void Cancel() const;

 private:
  std::unique_ptr<internal::Run> run_;
};

// A prepared graph, or one operator with its attributes. Copyable and thread-safe.
//
// In each call, `outputs` is all of them or none; with none, they are allocated.
class Program {
 public:
  Program(std::shared_ptr<internal::Connection> connection,
          std::shared_ptr<const internal::ProgramSpec> spec)
      : connection_(std::move(connection)), spec_(std::move(spec)) {}

  StatusOr<RunResult> Run(const Tensors& inputs, const Tensors& outputs = {},
                          const RunOptions& options = {}) const;
  // Returns without waiting. Any error comes from Wait.
  PendingRun Submit(const Tensors& inputs, const Tensors& outputs = {},
                    const RunOptions& options = {}) const;
  // As Submit, for a caller that will wait at once but wants WaitFor or Cancel. As with Run, the
  // work may then take the caller's core.
  PendingRun Start(const Tensors& inputs, const Tensors& outputs = {},
                   const RunOptions& options = {}) const;
  // Checks a call without running it.
  StatusOr<CallDescription> Describe(const std::vector<TensorInfo>& inputs,
                                     Device device = Device::kAuto) const;
  // The same, for the outputs alone. FailedPrecondition if their shapes depend on the data.
  StatusOr<std::vector<TensorInfo>> Validate(const std::vector<TensorInfo>& inputs,
                                             Device device = Device::kAuto) const;

 private:
  std::shared_ptr<internal::Connection> connection_;
  std::shared_ptr<const internal::ProgramSpec> spec_;
};

struct DaemonInfo {
  std::string version;
  int threads = 0;
  std::string opencl_device;  // Empty if there is none.
  std::map<std::string, int64_t> limits;
  std::map<std::string, int64_t> counters;
};

struct ClientOptions {
  // False sends every call by gRPC, which the library otherwise uses only for a remote daemon.
  bool use_ring = true;
  // How long a call goes on trying, once the daemon has gone.
  std::chrono::milliseconds reconnect_timeout = std::chrono::seconds(10);

  // For a remote daemon: the files of the authority that signed its certificate, which turns TLS
  // on, and of this client's credentials. Each that is empty comes from $TENSORD_TLS_CA,
  // $TENSORD_TLS_CERT, $TENSORD_TLS_KEY or $TENSORD_TOKEN_FILE.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string token_file;
};

// A connection to a daemon, which reconnects if the daemon restarts. Interrupted calls are then
// repeated, except a run in place that may have begun: that fails with Aborted.
//
// Copyable and thread-safe. It closes when the last Client, Program and PendingRun that use it have
// gone. In a forked child it connects again by itself, unless it needs gRPC, which does not survive
// a fork.
class Client {
 public:
  // `target` is "unix:PATH" or "HOST:PORT". Empty means $TENSORD_TARGET, or else the system's
  // socket.
  static StatusOr<Client> Connect(const std::string& target = "",
                                  const ClientOptions& options = {});

  // Zeroed memory that a local daemon reads and writes in place. With a remote daemon it is
  // ordinary memory.
  StatusOr<Tensor> Allocate(const TensorInfo& info) const;
  StatusOr<Tensor> Allocate(DType dtype, Shape shape) const;

  // Runs one operator, into new outputs.
  StatusOr<RunResult> Run(const std::string& op, const Tensors& inputs,
                          const Attributes& attributes = {}, const RunOptions& options = {}) const {
    return Operator(op, attributes).Run(inputs, {}, options);
  }
  // One operator as a program, for given outputs, asynchronous runs and validation. It is checked
  // when it is first used.
  Program Operator(std::string op, Attributes attributes = {}) const;
  // The program shares the graph's constants, to send them again after a restart.
  StatusOr<Program> Prepare(const Graph& graph) const;

  // Lets every caller of the daemon run `graph` as the node "model:" + description.name, also after
  // a restart. Only a local client may. A name belongs to the user who published it.
  // Programs that use the name follow it to the model that it has now.
  Status Publish(const Graph& graph, const ModelDescription& description) const;
  Status Unpublish(const std::string& name) const;
  StatusOr<std::vector<ModelDescription>> ListModels() const;

  // For poll or epoll: readable when a submitted run may have become ready. Call ClearCompletions,
  // and then Ready on each run. The connection owns the descriptor.
  int completion_fd() const;
  void ClearCompletions() const;

  // Whether tensors reach the daemon through shared memory.
  bool is_local() const;
  // Unlike other calls, this is not retried while the daemon is away.
  Status Ping() const;
  StatusOr<DaemonInfo> Info() const;
  // Those of the daemon's CPU that its kernels use, such as "neon_fp16".
  StatusOr<std::vector<std::string>> ListInstructionSets() const;
  StatusOr<std::vector<OperatorDescription>> ListOperators() const;

 private:
  explicit Client(std::shared_ptr<internal::Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<internal::Connection> connection_;
};

}  // namespace tensord

#endif  // TENSORD_CLIENT_CLIENT_H_
