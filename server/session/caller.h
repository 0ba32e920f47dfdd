#ifndef TENSORD_SERVER_SESSION_CALLER_H_
#define TENSORD_SERVER_SESSION_CALLER_H_

#include <memory>
#include <string>

#include "server/scheduler/task.h"
#include "server/session/quotas.h"

namespace tensord {

class Activity;
class Session;

// Who a client is, by the word of the kernel or of its credentials.
struct Identity {
  bool is_remote() const { return client.user >= kAnonymousUser; }

  ClientId client;
  std::string name;  // The client's own text: of its process, certificate or token.
  bool may_use_realtime = false;
};

// A client, with what the daemon keeps for it.
struct Caller {
  ClientId client;
  bool may_use_realtime = false;
  std::shared_ptr<Account> account;
  std::shared_ptr<Activity> activity;
  std::shared_ptr<Session> session;  // Null if it has none.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_CALLER_H_
