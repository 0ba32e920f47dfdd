// Starts a real tensord as a child process, and connects clients to it. Every end-to-end test uses
// it, starting and stopping the daemon from the test's own thread.
#ifndef TENSORD_TESTS_E2E_DAEMON_H_
#define TENSORD_TESTS_E2E_DAEMON_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "client/client.h"
#include "tests/support/support.h"

namespace tensord {

using Strings = std::vector<std::string>;

// A file's path, from the folder of the test program.
std::string BesideTests(const std::string& name);

// A child process. It is killed if it is still running at the end.
class Process {
 public:
  // Its output goes to `log`.
  Process(const Strings& arguments, const Strings& environment, const std::string& log);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool Running();
  // Sends `signal` unless it is 0, and returns the exit code, or 128 plus a fatal signal.
  int End(int signal);

 private:
  pid_t pid_ = 0;
  int code_ = -1;
};

// A real tensord, on a socket of its own and a free loopback port. At the end it must drain and
// exit with 0.
class Daemon {
 public:
  explicit Daemon(Strings flags = {"--opencl-device", "none", "--threads", "2"},
                  Strings environment = {});
  ~Daemon();

  // Waits until it serves. Returns false if it exits instead.
  bool Start();
  int Stop(int signal) { return process_->End(signal); }
  pid_t pid() const { return process_->pid(); }

  const TempDir& folder() const { return folder_; }
  std::string socket() const { return folder_ / "tensord.sock"; }
  std::string log() const;
  // `way` is "ring", "grpc" (with shared memory) or "tcp".
  std::string target(const std::string& way = "ring") const {
    return way == "tcp" ? address_ : "unix:" + socket();
  }
  Client Connect(const std::string& way = "ring",
                 std::chrono::milliseconds reconnect_timeout = {}) const {
    return Client::Connect(target(way), {way == "ring", reconnect_timeout}).value();
  }
  // Asks over TCP, which opens no session.
  int64_t Counter(const std::string& name) const {
    return Connect("tcp").Info().value().counters.at(name);
  }

 private:
  TempDir folder_;
  const Strings flags_;
  const Strings environment_;
  std::string address_ = "127.0.0.1:0";
  std::unique_ptr<Process> process_;
};

Tensor Filled(const Client& client, const TensorInfo& info, const std::vector<double>& values);
std::vector<double> ValuesOf(const Tensor& tensor);

// An input that takes `prod` seconds to reduce, though with its zero strides it has only a few
// bytes.
Tensor SlowInput(const Client& client);

}  // namespace tensord

#endif  // TENSORD_TESTS_E2E_DAEMON_H_
