// The daemon's dealings with systemd: the sockets and the stored file that it inherits, and the
// readiness, status and watchdog messages that it sends. Only main.cc uses it, on the main thread.
// Without systemd, nothing is inherited and the messages go nowhere.
#ifndef TENSORD_SERVER_SERVICE_MANAGER_H_
#define TENSORD_SERVER_SERVICE_MANAGER_H_

#include <chrono>
#include <string>
#include <vector>

#include "core/files.h"

namespace tensord {

class ServiceManager {
 public:
  // Takes the descriptors and variables that were passed. Must come before any thread starts.
  ServiceManager();

  std::vector<UniqueFd> TakeSockets() { return std::move(sockets_); }
  // An open file that systemd keeps from one daemon to the next, until the unit is stopped.
  int LastingFile();

  // How often the watchdog should be fed, or zero.
  std::chrono::microseconds watchdog_period() const { return watchdog_ / 4; }
  static void FeedWatchdog();
  static void SayReady();
  static void SayStopping();
  // The line that `systemctl status` shows.
  void SetStatus(const std::string& text);

 private:
  std::vector<UniqueFd> sockets_;
  UniqueFd lasting_;
  std::chrono::microseconds watchdog_{0};
  std::string status_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SERVICE_MANAGER_H_
