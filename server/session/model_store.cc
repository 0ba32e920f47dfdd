#include "server/session/model_store.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"
#include "server/base/log.h"
#include "server/session/model_file.h"

namespace tensord {
namespace {

constexpr const char* kTemporary = ".draft";
constexpr int kMostTries = 5;
constexpr std::chrono::milliseconds kRetryPeriod{200};

std::string Serialized(const ModelDescription& description) {
  v1::ModelDescription message;
  ToProto(description, message);
  return message.SerializeAsString();
}

// Makes changes to the directory's entries outlast a loss of power.
void SyncDirectory(const std::filesystem::path& path) {
  const UniqueFd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.valid()) fsync(directory.get());
}

Status MakePrivateDirectory(const std::filesystem::path& path) {
  std::error_code ignored;  // mkdir says what is wrong.
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (mkdir(path.c_str(), 0700) != 0)
    return errno == EEXIST ? Status() : SystemError("cannot create");
  SyncDirectory(path.parent_path());
  return {};
}

}  // namespace

ModelStore::ModelStore(std::filesystem::path directory, ProgramCache& program_cache,
                       Scheduler& scheduler)
    : directory_(std::move(directory)), program_cache_(program_cache), scheduler_(scheduler) {
  const MutexLock lock(mutex_);
  if (!directory_.empty()) Scan();
  for (const auto& [name, entry] : entries_) program_cache_.models().Reserve(entry.owner, name);
  restoring_ = !entries_.empty();
  if (restoring_) restorer_ = std::thread(&ModelStore::RestoreAll, this);
}

ModelStore::~ModelStore() {
  StopRestoring();
  if (restorer_.joinable()) restorer_.join();
}

std::filesystem::path ModelStore::PathOf(const std::string& name, uint64_t owner) const {
  return directory_ / absl::StrFormat("%s.%d.model", name, owner);
}

void ModelStore::Scan() {
  unlink((directory_ / kTemporary).c_str());
  std::error_code error;
  for (std::filesystem::directory_iterator file(directory_, error), end; !error && file != end;
       file.increment(error)) {
    const std::vector<std::string> parts = absl::StrSplit(file->path().filename().native(), '.');
    uint64_t owner = 0;
    if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &owner) ||
        PathOf(parts[0], owner) != file->path() ||
        !program_cache_.models().CheckName(owner, parts[0]).ok()) {
      Log(Severity::kWarning,
          Quoted(file->path().native()) + " is not named as a stored model is, and is left alone");
      continue;
    }
    // A name has two files if a daemon died while root was taking it over. The lower uid wins.
    const auto [entry, is_new] = entries_.try_emplace(parts[0], Entry{owner});
    if (is_new) continue;
    unlink(PathOf(parts[0], std::max(owner, entry->second.owner)).c_str());
    entry->second.owner = std::min(owner, entry->second.owner);
  }
  if (!error || error == std::errc::no_such_file_or_directory) return;
  unreadable_ = SystemError("cannot read the published models in " + Quoted(directory_.native()),
                            error.value());
  Log(Severity::kWarning, unreadable_.message());
}

void ModelStore::RestoreAll() {
  pthread_setname_np(pthread_self(), "tensord-restore");
  const MutexLock lock(mutex_);
  for (auto& [name, entry] : entries_) {
    Status status = Restore(name, entry);
    // Clients that reconnected first may hold the weight quota for a while.
    for (int tries = 1; tries < kMostTries && status.code() == StatusCode::kResourceExhausted;
         ++tries) {
      std::this_thread::sleep_for(kRetryPeriod);
      status = Restore(name, entry);
    }
    if (status.ok()) continue;
    if (!stopping_) {
      status = Error(StatusCode::kFailedPrecondition,
                     "the model %s cannot be restored from %s: %s; its owner, uid %d, can publish "
                     "or withdraw it",
                     Quoted(name), Printable(PathOf(name, entry.owner).native()), status.message(),
                     entry.owner);
      Log(Severity::kWarning, status.message());
    }
    program_cache_.models().GiveUpRestoring(name, status);
  }
  restoring_ = false;
  restored_.NotifyAll();
}

Status ModelStore::Restore(const std::string& name, Entry& entry) {
  const Scheduler::Guest guest(scheduler_, {entry.owner}, Priority::kNormal);
  const auto prepare = [&](const Graph& graph, const ProgramCache::Fill& fill) {
    return program_cache_.Prepare(
        entry.owner, graph,
        [&](std::span<std::byte> room) {
          return stopping_ ? Status(StatusCode::kUnavailable, "the daemon is shutting down")
                           : fill(room);
        },
        Priority::kRealtime);
  };
  TD_ASSIGN_OR_RETURN(RestoredModel model, ReadModelFile(PathOf(name, entry.owner), prepare));
  std::string stored = Serialized(model.description);
  model.description.name = name;
  model.description.program = model.program->name;
  TD_RETURN_IF_ERROR(program_cache_.Publish(entry.owner, model.description, model.program));
  entry.description = std::move(stored);
  return {};
}

Status ModelStore::Publish(uint64_t user, const ModelDescription& description) {
  if (directory_.empty()) return program_cache_.Publish(user, description);
  const MutexLock lock(mutex_);
  while (restoring_) restored_.Wait(mutex_);
  TD_RETURN_IF_ERROR(unreadable_);
  TD_RETURN_IF_ERROR(program_cache_.models().CheckName(user, description.name));
  return description.program.empty() ? Withdraw(user, description) : Replace(user, description);
}

Status ModelStore::Withdraw(uint64_t user, const ModelDescription& description) {
  if (const auto entry = entries_.find(description.name); entry != entries_.end()) {
    const std::filesystem::path path = PathOf(description.name, entry->second.owner);
    if (unlink(path.c_str()) != 0 && errno != ENOENT)
      return SystemError("cannot remove").In(Quoted(path.native()));
    entries_.erase(entry);
    SyncDirectory(directory_);
  }
  return program_cache_.Publish(user, description);
}

// Memory holds equal weights once, but each file has its own copy. The limit is what distinct
// weights could come to, in memory and paged out.
Status ModelStore::CheckDiskRoom(uint64_t user, const std::string& name,
                                 const CheckedProgram& program) const {
  int64_t own = 0;
  for (const CheckedProgram::Weight& weight : program.weights) own += weight.constant->size();
  int64_t all = own;
  for (const auto& [other, entry] : entries_) {
    std::error_code error;
    const auto size =
        static_cast<int64_t>(std::filesystem::file_size(PathOf(other, entry.owner), error));
    if (error || other == name) continue;
    all += size;
    if (entry.owner == user) own += size;
  }
  constexpr int64_t kShare = 1 + WeightQuota::kFileShare;
  const ProgramCache::Limits& limits = program_cache_.limits();
  const bool fits_user = own / kShare <= limits.weights_for_user;
  if (fits_user && all / kShare <= limits.weights_in_all) return {};
  return Error(StatusCode::kResourceExhausted,
               "the setting max-weight-bytes%s is %d; stored models may take %d times that, and "
               "would take %d",
               fits_user ? "" : "-per-user",
               fits_user ? limits.weights_in_all : limits.weights_for_user, kShare,
               fits_user ? all : own);
}

Status ModelStore::Replace(uint64_t user, const ModelDescription& description) {
  TD_ASSIGN_OR_RETURN(const ProgramPtr program, program_cache_.Find(user, description.program));
  const Entry wanted = {user, Serialized(description)};
  const auto old = entries_.find(description.name);
  const std::filesystem::path path = PathOf(description.name, user);
  // A unit that publishes at each boot should not wear the flash.
  if (old != entries_.end() && old->second.description == wanted.description &&
      access(path.c_str(), F_OK) == 0)
    return program_cache_.Publish(user, description, program);

  TD_RETURN_IF_ERROR(program_cache_.models().CheckRoom(user, description, *program));
  TD_RETURN_IF_ERROR(CheckDiskRoom(user, description.name, *program));
  const std::filesystem::path temporary = directory_ / kTemporary;
  Status status = MakePrivateDirectory(directory_);
  if (status.ok()) status = WriteModelFile(temporary, description, *program);
  if (status.ok() && rename(temporary.c_str(), path.c_str()) != 0)
    status = SystemError("cannot rename");
  if (!status.ok()) {
    unlink(temporary.c_str());
    return status.In("the model cannot be stored in " + Quoted(directory_.native()) +
                     ", under the setting state-dir");
  }
  SyncDirectory(directory_);
  if (old != entries_.end() && old->second.owner != user)
    unlink(PathOf(description.name, old->second.owner).c_str());
  entries_[description.name] = wanted;
  return program_cache_.Publish(user, description, program);
}

}  // namespace tensord
