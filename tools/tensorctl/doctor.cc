#include "tools/tensorctl/doctor.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "proto/session_protocol.h"
#include "proto/unix_socket.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/gpu_advice.h"

namespace tensord {
namespace {

std::string GroupName(gid_t id) {
  const group* found = getgrgid(id);
  return found != nullptr ? found->gr_name : std::to_string(id);
}

// Whether the group database lists the user. The user's processes gain the group only at the next
// login.
bool IsListedIn(const std::string& user, gid_t id) {
  const group* found = getgrgid(id);
  for (char** member = found != nullptr ? found->gr_mem : nullptr;
       member != nullptr && *member != nullptr; ++member) {
    if (user == *member) return true;
  }
  return false;
}

class Doctor {
 public:
  Status Examine(const Command& command) {
    TD_ASSIGN_OR_RETURN(const internal::Target target, internal::Target::Parse(command.target));
    is_service_ = target.socket == kDefaultSocket || target.socket.empty();
    if (target.socket.empty() || ExamineSocket(target.socket)) {
      const auto channel = Dial(command);
      const StatusOr<v1::InfoReply> info =
          channel.ok() ? (*channel)->rpc().Info() : channel.status();
      info.ok() ? ExamineDaemon(*info, target) : ExamineRefusal(info.status(), target);
    }
    return problems_ == 0 ? Status()
                          : Error(StatusCode::kFailedPrecondition, "%d %s found", problems_,
                                  problems_ == 1 ? "problem was" : "problems were");
  }

 private:
  static void Fine(const std::string& finding) { PrintLine("ok       %s", finding); }

  void Problem(const std::string& finding, std::initializer_list<std::string> remedy) {
    ++problems_;
    PrintLine("problem  %s", finding);
    for (const std::string& line : remedy) PrintLine("           %s", line);
  }

  std::string Restart() const {
    return is_service_ ? "sudo systemctl restart tensord" : "# Then start tensord again.";
  }

  // Returns whether the socket accepts a connection, and reports the problem if not.
  bool ExamineSocket(const std::string& path) {
    const Status status = ConnectUnix(path, SOCK_STREAM, 2).status();
    if (status.ok()) return true;
    if (status.code() == StatusCode::kPermissionDenied) return ExaminePermission(path), false;
    const std::string finding = "no daemon: " + status.message();
    if (!is_service_) {
      Problem(finding, {"tensord --socket " + Quoted(path)});
    } else if (std::filesystem::exists("/run/systemd/system")) {
      Problem(finding, {"sudo systemctl enable --now tensord.socket tensord.service",
                        "# If there is no such unit: deploy/package.sh makes the packages."});
    } else {
      Problem(finding, {"# In a container, mount the host's folder: -v /run/tensord:/run/tensord",
                        "# Otherwise, with no systemd here:", "sudo tensord"});
    }
    return false;
  }

  void ExaminePermission(std::filesystem::path path) {
    struct stat file = {};
    // The obstacle is the socket, or else the nearest folder that can be seen.
    while (stat(path.c_str(), &file) != 0 && path.has_relative_path()) path = path.parent_path();
    const passwd* account = getpwuid(geteuid());
    const std::string user = account != nullptr ? account->pw_name : std::to_string(geteuid());
    const std::string group = GroupName(file.st_gid);
    const std::string closed = "no permission: " + Quoted(path.native());
    if ((file.st_mode & (S_ISDIR(file.st_mode) ? S_IXGRP : S_IWGRP)) == 0 || file.st_gid == 0) {
      Problem(closed + " is for its owner alone",
              {"# Run as that user, or give it to a group of yours:",
               absl::StrFormat("sudo chgrp GROUP %s && sudo chmod g+rwX %s", Quoted(path.native()),
                               Quoted(path.native()))});
    } else if (IsListedIn(user, file.st_gid)) {
      Problem(closed + " is for the group " + group + ", which you joined after this login",
              {"# Log in again, or for this shell:", "newgrp " + group});
    } else {
      Problem(closed + " is for the group " + group + ", and " + user + " is not in it",
              {"sudo usermod -aG " + group + " " + user, "# Then log in again.",
               absl::StrFormat("# For a container: --group-add %d", file.st_gid)});
    }
  }

  void ExamineRefusal(const Status& status, const internal::Target& target) {
    const std::string finding = "the daemon does not serve this client: " + status.message();
    if (status.code() == StatusCode::kResourceExhausted) {
      Problem(finding,
              {"# Close some clients, or raise that limit:", "sudoedit /etc/tensord/tensord.conf"});
    } else if (target.socket.empty()) {
      Problem(finding, {"# Give --tls-ca, with --token-file or --tls-cert and --tls-key.",
                        "# On the board, this turns TCP on and makes those files:",
                        "sudo tensord-remote HOST"});
    } else {
      Problem(finding, {"tensord --check-config", "journalctl -u tensord -n 20"});
    }
  }

  void ExamineDaemon(const v1::InfoReply& info, const internal::Target& target) {
    Fine(absl::StrFormat("tensord %s serves at %s, with %d CPU threads", info.version(),
                         target.ToString(), info.cpu().threads()));
    if (!target.socket.empty() &&
        !std::filesystem::exists(session_protocol::SocketPath(target.socket))) {
      Problem("there is no session socket beside it, so tensors are copied instead of shared",
              {"# In a container, mount the socket's whole folder."});
    }
    if (!info.cache_error().empty()) {
      Problem("kernels are compiled at each start, since the cache cannot be written: " +
                  info.cache_error(),
              {"# Make room there, or set cache-dir to a folder that the daemon may write."});
    }
    if (!info.weight_shortage().empty()) {
      Problem(
          info.weight_shortage(),
          {"# Raise that setting if the board has the memory, or use fewer or smaller models."});
    }
    for (const std::string& lost : info.lost_models())
      Problem(lost, {"tensorctl load NAME FILE  # Or: tensorctl unload NAME"});
    ExamineOpenCl(info.opencl(), !target.socket.empty());
  }

  void ExamineOpenCl(const v1::InfoReply::OpenCl& opencl, bool is_local) {
    for (const v1::InfoReply::OpenCl::ClosedNode& node : opencl.closed_nodes()) {
      const std::string finding = "the daemon cannot open " + node.path() + ": " + node.error();
      if (node.error() != std::generic_category().message(EACCES)) {
        Problem(finding, {"# Under [Service], add DeviceAllow=" + node.path() + " rw",
                          "sudo systemctl edit tensord", Restart()});
      } else if (node.group() == 0) {
        Problem(finding, {"sudo chgrp video " + node.path() + " && sudo chmod g+rw " + node.path(),
                          Restart(), "# A udev rule, such as the package's, makes that last."});
      } else {
        const std::string user = is_service_ ? "tensord" : "$USER";
        Problem(finding, {"sudo usermod -aG " + GroupName(node.group()) + " " + user,
                          "sudo chmod g+rw " + node.path(), Restart()});
      }
    }
    const auto said = [&](const char* words) {
      return std::ranges::any_of(opencl.passed_over(), [&](const auto& passed) {
        return absl::StrContains(passed.reason(), words);
      });
    };
    // A device that was listed and passed over has a reason of its own.
    const bool lacks_driver = std::ranges::all_of(opencl.passed_over(), [](const auto& passed) {
      return absl::StrContains(passed.reason(), "found no driver") ||
             absl::StrContains(passed.reason(), "lists no device");
    });
    const bool lacks_gpu = opencl.state() == "none" || opencl.type() == "cpu";
    const std::optional<GpuAdvice> advice =
        is_local && lacks_gpu && lacks_driver && opencl.closed_nodes().empty() ? AdviseOnGpu()
                                                                               : std::nullopt;
    if (advice && advice->remedy.empty()) {
      Fine(advice->cause);
    } else if (advice) {
      Problem(advice->cause, {advice->remedy, Restart()});
    } else if (opencl.state() == "ready") {
      Fine("OpenCL runs on " + opencl.device() +
           (opencl.type() == "cpu" ? ", which is the CPU: no GPU driver was found" : ""));
    } else if (said("turned off")) {
      Fine("OpenCL is turned off by the setting opencl-device");
    } else if (opencl.state() == "starting") {
      Problem("the OpenCL driver is slow to start", {"journalctl -u tensord -n 20"});
    } else if (opencl.state() == "degraded") {
      Problem("the OpenCL device has failed, and will be tried again later: " + opencl.reason(),
              {"sudo dmesg | tail  # For what the kernel's driver says.",
               "# To try it now:", Restart()});
    } else if (said("found no driver")) {
      Problem(
          "there is no OpenCL driver: /etc/OpenCL/vendors has no .icd file that names a library "
          "that loads",
          {"sudo apt install mesa-opencl-icd  # Or the board maker's driver, such as libmali.",
           Restart()});
    } else if (opencl.closed_nodes().empty()) {
      std::string reasons;
      for (const auto& passed : opencl.passed_over())
        reasons += "; " + passed.name() + ": " + passed.reason();
      Problem("no OpenCL device can be used" + reasons,
              {"# Compare the setting opencl-device with what this lists:", "clinfo -l"});
    }
  }

  bool is_service_ = false;
  int problems_ = 0;
};

}  // namespace

Status DoctorCommand(const Command& command) { return Doctor().Examine(command); }

}  // namespace tensord
