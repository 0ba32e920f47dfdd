#include "server/base/heartbeat.h"

#include <pthread.h>

#include <csignal>

namespace tensord {

bool NudgeIfStuck(Heartbeat& heartbeat, std::thread& thread) {
  if (heartbeat.Look() == 0) return true;
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGURG, &action, nullptr);
  pthread_kill(thread.native_handle(), SIGURG);
  return false;
}

}  // namespace tensord
