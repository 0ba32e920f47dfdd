#include "daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iterator>
#include <sstream>

#include "core/files.h"

namespace tensord {
namespace {

std::vector<char*> Pointers(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  return pointers;
}

}  // namespace

std::string BesideTests(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Process::Process(const Strings& arguments, const Strings& environment, const std::string& log) {
  std::vector<char*> argv = Pointers(arguments);
  argv.push_back(nullptr);
  std::vector<char*> variables = Pointers(environment);  // The first of a name counts.
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
}

Process::~Process() { End(SIGKILL); }

bool Process::Running() {
  if (int status = 0; code_ < 0 && waitpid(pid_, &status, WNOHANG) == pid_)
    code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return code_ < 0;
}

int Process::End(int signal) {
  if (Running()) kill(pid_, signal);
  Eventually([this] { return !Running(); });
  return code_;
}

Daemon::Daemon(Strings flags, Strings environment)
    : flags_(std::move(flags)), environment_(std::move(environment)) {
  if (!Start()) throw std::runtime_error("tensord did not start: " + log());
}

Daemon::~Daemon() { EXPECT_EQ(Stop(SIGTERM), 0) << log(); }

bool Daemon::Start() {
  std::istringstream emulator(TENSORD_EMULATOR);
  Strings arguments(std::istream_iterator<std::string>(emulator), {});
  arguments.insert(arguments.end(),
                   {BesideTests(TENSORD_PATH), "--socket", socket(), "--listen", address_,
                    "--cache-dir", folder_ / "cache", "--state-dir", folder_ / "state"});
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  std::filesystem::remove(folder_ / "log");
  process_ = std::make_unique<Process>(arguments, environment_, folder_ / "log");
  std::string text;
  size_t address = std::string::npos;
  Eventually([&] {
    return (address = (text = log()).find(" and 127.0.0.1:")) != std::string::npos ||
           !process_->Running();
  });
  if (address == std::string::npos) return false;
  address_ = text.substr(address + 5, text.find('\n', address) - address - 5);
  return true;
}

std::string Daemon::log() const {
  const StatusOr<std::string> text = ReadFile(folder_ / "log");
  return text.ok() ? *text : "";
}

Tensor Filled(const Client& client, const TensorInfo& info, const std::vector<double>& values) {
  Tensor tensor = client.Allocate(info).value();
  tensor.CopyFrom(Tensor::Borrow(FromDoubles(info.dtype(), values).data(), info.Packed()))
      .OrThrow();
  return tensor;
}

std::vector<double> ValuesOf(const Tensor& tensor) {
  std::vector<std::byte> dense(tensor.info().dense_size());
  Tensor::Borrow(dense.data(), tensor.info().Packed()).CopyFrom(tensor).OrThrow();
  return ToDoubles(tensor.info().dtype(), dense);
}

Tensor SlowInput(const Client& client) {
  return client.Allocate(TensorInfo::Strided(DType::kF16, {1 << 20, 2047}, {0, 2}).value()).value();
}

}  // namespace tensord
