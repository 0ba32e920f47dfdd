// The part of the program cache that knows who uses each program, and lets go of one when its last
// client has left.
#include <algorithm>

#include "server/program/program_cache.h"

namespace tensord {
namespace {

// How long a program is kept for a caller with no session, whose leaving cannot be seen.
constexpr Duration kIdleTime = std::chrono::minutes(5);
// Gives a call the time between preparing a program and being noted as its client.
constexpr Duration kGrace = std::chrono::milliseconds(500);

Time Now() { return std::chrono::steady_clock::now(); }

}  // namespace

ProgramCache::Record& ProgramCache::RecordOf(const CheckedProgram& program,
                                             std::shared_ptr<ProgramUsage> usage) {
  const auto [found, is_new] = records_.try_emplace(program.whole);
  Record& record = found->second;
  if (is_new) {
    record.label = program.label;
    record.usage = usage != nullptr ? std::move(usage) : std::make_shared<ProgramUsage>();
    record.usage->constant_bytes = program.CountWeightBytes();
  }
  record.kept_until = std::max(record.kept_until, Now() + kGrace);
  return record;
}

std::vector<std::shared_ptr<const FusedProgram>> ProgramCache::FusedFor(
    const CheckedProgram& program) {
  std::vector<std::shared_ptr<const FusedProgram>> alive;
  std::erase_if(RecordOf(program).fused[program.name], [&](const auto& weak) {
    if (auto fused = weak.lock()) alive.push_back(std::move(fused));
    return weak.expired();
  });
  return alive;
}

void ProgramCache::TrimSegmentPlans(const Plan& newest) {
  int64_t& untrimmed = RecordOf(*newest.program).untrimmed;
  if ((untrimmed += newest.weight) < limits_.plans / 8) return;
  untrimmed = 0;
  // Each segment keeps its latest plan, and the rest share a quarter of the cache.
  int64_t room = limits_.plans / 4;
  std::set<const CheckedProgram*> seen;
  std::set<const Plan*> doomed;
  for (auto at = plans_.entries().rbegin(); at != plans_.entries().rend(); ++at) {
    const CheckedProgram* segment = at->value->program.get();
    if (segment->whole == newest.program->whole && !seen.insert(segment).second &&
        (room -= at->weight) < 0) {
      doomed.insert(at->value.get());
    }
  }
  plans_.DropIf([&](const auto& entry) { return doomed.contains(entry.value.get()); });
}

void ProgramCache::NoteClient(const CheckedProgram& program, const std::shared_ptr<void>& token) {
  if (program.is_operator) return;
  const MutexLock lock(mutex_);
  Record& record = RecordOf(program);
  if (token == nullptr) {
    record.kept_until = Now() + kIdleTime;
    return;
  }
  std::erase_if(record.clients, [&](const std::weak_ptr<void>& other) {
    return other.expired() || other.lock() == token;
  });
  record.clients.push_back(token);
}

bool ProgramCache::DropAbandoned() {
  // All that goes is freed after the lock is released.
  std::vector<std::shared_ptr<const void>> dropped;
  const MutexLock lock(mutex_);
  std::set<std::string> abandoned;
  for (auto& [name, record] : records_) {
    std::erase_if(record.clients, [](const auto& client) { return client.expired(); });
    if (record.clients.empty() && record.kept_until < Now() && !models_.Has(name))
      abandoned.insert(name);
  }
  if (abandoned.empty()) return false;
  std::erase_if(records_, [&](const auto& entry) { return abandoned.contains(entry.first); });
  for (auto& [user, programs] : programs_) {
    programs.DropIf([&](const Programs::Entry& entry) {
      if (abandoned.contains(entry.key)) dropped.push_back(entry.value);
      return abandoned.contains(entry.key);
    });
  }
  std::erase_if(programs_, [](const auto& entry) { return entry.second.entries().empty(); });
  const auto is_doomed = [&](const Plan& plan) { return abandoned.contains(plan.program->whole); };
  for (const auto& entry : plans_.entries()) {
    if (is_doomed(*entry.value)) dropped.push_back(entry.value);
  }
  DropPlans(is_doomed);
  return true;
}

std::vector<ProgramCache::ModelRow> ProgramCache::ListModels() {
  std::vector<ModelRow> rows;
  const MutexLock lock(mutex_);
  for (const auto& [name, record] : records_) {
    if (!record.label.empty() || models_.Has(name))
      rows.push_back({NameOf(name, record.label), name, record.usage});
  }
  return rows;
}

std::string ProgramCache::NameOf(const std::string& program, const std::string& label) {
  const std::string published = models_.NameOf(program);
  return !published.empty() ? published
         : !label.empty()   ? label
                            : "program " + program.substr(0, 8);
}

}  // namespace tensord
