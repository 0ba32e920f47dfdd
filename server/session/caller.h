// Who is making a call. The transport finds an Identity for each connection or call (see Access),
// and Engine turns it into the Caller that goes with the request. Both are plain values, for any
// thread.
#ifndef TENSORD_SERVER_SESSION_CALLER_H_
#define TENSORD_SERVER_SESSION_CALLER_H_

#include <memory>
#include <string>

#include "server/scheduler/task.h"
#include "server/session/quotas.h"

namespace tensord {

class Activity;
class Session;

// Who a client is, according to the Linux kernel if it is local, or else its credentials or
// address.
struct Identity {
  bool is_remote() const { return client.user >= kAnonymousUser; }

  ClientId client;
  std::string name;  // The name of its process, certificate or token. A client can choose it.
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
