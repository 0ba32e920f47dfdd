#include "server/service_manager.h"

#include <sys/mman.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>

#include "core/text.h"

namespace tensord {

ServiceManager::ServiceManager() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(1, &names);
  for (int i = 0; i < count; ++i) {
    UniqueFd fd(SD_LISTEN_FDS_START + i);
    if (std::string_view(names[i]) == "lasting") {
      lasting_ = std::move(fd);
    } else {
      sockets_.push_back(std::move(fd));
    }
    std::free(names[i]);
  }
  std::free(names);
  if (uint64_t microseconds = 0; sd_watchdog_enabled(1, &microseconds) > 0)
    watchdog_ = std::chrono::microseconds(microseconds);
}

int ServiceManager::LastingFile() {
  if (!lasting_.valid()) {
    lasting_ = UniqueFd(memfd_create("tensord-lasting", MFD_CLOEXEC));
    const int fd = lasting_.get();
    sd_pid_notify_with_fds(0, 0, "FDSTORE=1\nFDNAME=lasting\nFDPOLL=0", &fd, 1);
  }
  return lasting_.get();
}

void ServiceManager::FeedWatchdog() { sd_notify(0, "WATCHDOG=1"); }
void ServiceManager::SayReady() { sd_notify(0, "READY=1"); }
void ServiceManager::SayStopping() { sd_notify(0, "STOPPING=1"); }

void ServiceManager::SetStatus(const std::string& text) {
  if (std::exchange(status_, text) != text) sd_notify(0, ("STATUS=" + Printable(text)).c_str());
}

}  // namespace tensord
