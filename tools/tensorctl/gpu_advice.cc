#include "tools/tensorctl/gpu_advice.h"

#include <array>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/str_format.h"

namespace tensord {
namespace {

using Version = std::pair<int, int>;

struct KernelDriver {
  const char* name;
  const char* chips;
  std::optional<Version> mesa;  // The first whose Rusticl drives it, and that the daemon accepts.
};

constexpr KernelDriver kDrivers[] = {
    {"panthor", "a Mali-G610 or later", Version{24, 2}},
    {"panfrost", "a Mali", Version{23, 0}},
    {"v3d", "a VideoCore", Version{24, 2}},
    {"lima", "a Mali-400 or 450", std::nullopt},
};

std::set<std::string> ListRenderDrivers() {
  std::set<std::string> names;
  std::error_code error;
  for (const auto& node : std::filesystem::directory_iterator("/sys/class/drm", error)) {
    if (node.path().filename().native().starts_with("renderD"))
      names.insert(std::filesystem::read_symlink(node.path() / "device/driver", error).filename());
  }
  return names;
}

std::optional<Version> InstalledMesa() {
  constexpr const char* kQuery =
      "dpkg-query -W -f='${db:Status-Status} ${source:Upstream-Version}' mesa-opencl-icd 2>&1";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  const std::unique_ptr<FILE, int (*)(FILE*)> answer(popen(kQuery, "re"), pclose);
  std::array<char, 100> line = {};
  if (answer == nullptr || std::fgets(line.data(), line.size(), answer.get()) == nullptr)
    return std::nullopt;
  std::istringstream words(line.data());
  std::string state;
  Version version;
  char dot = 0;
  words >> state >> version.first >> dot >> version.second;
  return words && state == "installed" ? std::optional(version) : std::nullopt;
}

}  // namespace

std::optional<GpuAdvice> AdviseOnGpu() {
  std::error_code error;
  if (std::filesystem::exists("/dev/mali0", error)) {
    return GpuAdvice{"the GPU has Arm's kernel driver, which Mesa cannot use",
                     "# Install the board maker's libmali, of the version that suits this kernel."};
  }
  const std::set<std::string> present = ListRenderDrivers();
  for (const auto& [name, chips, needed] : kDrivers) {
    if (!present.contains(name)) continue;
    const std::string gpu = absl::StrFormat("the GPU is %s (%s)", chips, name);
    if (!needed) return GpuAdvice{gpu + ", which has no OpenCL that tensord can use"};
    const std::optional<Version> installed = InstalledMesa();
    if (installed >= needed) continue;
    return GpuAdvice{
        absl::StrFormat(
            "%s, which needs Mesa %d.%d or later; %s", gpu, needed->first, needed->second,
            installed ? absl::StrFormat("%d.%d is installed", installed->first, installed->second)
                      : "its OpenCL driver is not installed"),
        "sudo apt install mesa-opencl-icd  # Debian 12 has 22.3; add -t bookworm-backports there."};
  }
  return std::nullopt;
}

}  // namespace tensord
