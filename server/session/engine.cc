#include "server/session/engine.h"

#include "core/errors.h"

namespace tensord {

StatusOr<std::shared_ptr<Session>> Engine::OpenSession(ClientId client) {
  std::shared_ptr<Account> account = quotas_.AccountOf(client.user);
  TD_ASSIGN_OR_RETURN(Account::Lease lease, account->Take(Resource::kSessions, 1));
  auto session = std::make_shared<Session>(client, std::move(account), std::move(lease));
  const MutexLock lock(mutex_);
  return sessions_[session->token()] = session;
}

void Engine::CloseSession(Session& session) {
  {
    const MutexLock lock(mutex_);
    sessions_.erase(session.token());
  }
  for (const std::shared_ptr<Job>& job : session.Close()) scheduler_.Cancel(*job);
}

StatusOr<Caller> Engine::CallerWithToken(const std::string& token) {
  const MutexLock lock(mutex_);
  const auto found = sessions_.find(token);
  if (found != sessions_.end()) return Caller::Of(found->second);
  return Status(StatusCode::kNotFound,
                "there is no session with this token: it has ended, or the daemon has restarted");
}

}  // namespace tensord
