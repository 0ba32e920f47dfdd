#include "server/session/engine.h"

#include <malloc.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/errors.h"
#include "core/text.h"

namespace tensord {

Caller Engine::CallerOf(const Identity& identity) {
  return {identity.client, identity.may_use_realtime, quotas_.AccountOf(identity.client.user),
          monitor_.ActivityOf(identity)};
}

std::shared_ptr<Session> Engine::OpenSession(Caller owner, Account::Lease lease) {
  auto session = std::make_shared<Session>(std::move(owner), std::move(lease));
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
  if (found != sessions_.end()) return found->second->caller();
  return Status(StatusCode::kNotFound,
                "there is no session with this token: it has ended, or the daemon has restarted");
}

void Engine::NoteClient(const Caller& caller, const CheckedProgram& program) {
  if (caller.session == nullptr) return program_cache_.NoteClient(program, nullptr);
  if (const std::shared_ptr<void> presence = caller.session->presence())
    program_cache_.NoteClient(program, presence);
}

void Engine::Tidy() {
  program_cache_.RetryShortPlans();
  if (!program_cache_.DropAbandoned()) return;
  scheduler_.arenas().Clear();
  malloc_trim(0);
}

int64_t Engine::sessions() {
  const MutexLock lock(mutex_);
  return std::ssize(sessions_);
}

std::map<std::string, int64_t> Engine::limits() const {
  std::map<std::string, int64_t> limits = {
      {"max_program_nodes", options_.program_cache.programs_in_all},
      {"max_program_nodes_per_user", options_.program_cache.programs_for_user},
      {"max_weight_bytes", options_.program_cache.weights_in_all},
      {"max_weight_bytes_per_user", options_.program_cache.weights_for_user}};
  quotas_.AddLimits(limits);
  scheduler_.AddLimits(limits);
  return limits;
}

std::map<std::string, int64_t> Engine::counters() {
  std::map<std::string, int64_t> counters;
  quotas_.AddCounters(counters);
  program_cache_.AddCounters(counters);
  scheduler_.AddCounters(counters);
  const GpuExecutor::Report gpu = scheduler_.gpu().report({});
  counters["opencl_failures"] = gpu.failures;
  counters["opencl_compiled"] = gpu.worker.programs.compiled;
  counters["opencl_loaded"] = gpu.worker.programs.loaded;
  counters["opencl_damaged"] = gpu.worker.programs.damaged;
  counters["sessions"] = sessions();
  return counters;
}

// Writes no test file, since any client can have this called, and that would wear a board's flash.
Status Engine::CheckCache() const {
  const char* path = options_.cache_directory.c_str();
  struct statvfs system = {};
  if (*path == '\0') return {};
  if (access(path, W_OK) != 0 || statvfs(path, &system) != 0) {
    const int error = errno;
    return SystemError(Quoted(path), error);
  }
  return system.f_blocks != 0 && system.f_bavail == 0 ? SystemError(Quoted(path), ENOSPC)
                                                      : Status();
}

}  // namespace tensord
